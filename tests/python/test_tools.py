"""The project's own checks can fail."""

import os
import subprocess

import pytest

import check_layers
import check_weak_symbols


@pytest.mark.parametrize(
    ("name", "included", "allowed"),
    [
        ("loaders/a.cc", "formats/gguf.h", True),
        ("kernels/a/loops.simd.cc", "simd/math.h", True),
        ("core/a.cc", "kernlet/linear.h", False),
        ("kernels/a/driver.cc", "models/decoder.h", False),
        ("models/a.cc", "formats/gguf.h", False),
        ("models/a.cc", "simd/math.h", False),
        ("kernels/a/loops.simd.cc", "immintrin.h", False),
        ("backends/cuda/a.cc", "cuda_runtime.h", True),
        ("backends/cuda/host/a.cc", "cuda_runtime.h", False),
        ("formats/a.cc", "sys/mman.h", False),
        ("kernels/a/driver.cc", "nlohmann/json.hpp", False),
        ("kernlet/linear.h", "core/arena.h", False),
    ],
)
def test_layers(name, included, allowed):
    assert any(check_layers.faults(name, f'#include "{included}"\n')) != allowed


@pytest.mark.parametrize(
    ("source", "allowed"),
    [
        ("namespace kernlet::avx2_base { inline int one() { return 1; } int f() { return one(); } }", True),
        ("inline int one() { return 1; } namespace kernlet::avx2_base { int f() { return one(); } }", False),
        ("namespace kernlet::avx2_base { int f(); int early = f(); }", False),
    ],
)
def test_weak_symbols(source, allowed, tmp_path):
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-c", "-x", "c++", "-", "-o", tmp_path / "a.o"]
    subprocess.run(command, input=source, text=True, check=True)
    assert any(check_weak_symbols.faults(tmp_path / "a.o", "avx2_base")) != allowed
