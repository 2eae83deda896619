"""The project's own checks can fail."""

import os
import subprocess
import sys

import pytest

import check_layers
import check_weak_symbols
import estimate_arm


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


@pytest.mark.skipif(sys.platform != "linux", reason="the check reads ELF objects")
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


def test_a_spill_counts_inside_a_loop_and_once_for_each_inner_trip():
    functions = estimate_arm.parse(
        """
0000000000000000 <void kernlet::neon_base::tile<kernlet::Pair<int> >(long)>:
       0:      \tstp\td8, d9, [sp, #-0x20]!
       4:      \tmovi\tv0.2d, #0
       8:      \tldr\tq1, [sp, #0x10]
       c:      \tfmla\tv0.4s, v1.4s, v2.4s
      10:      \tb.ne\t0x8 <void tile(long)+0x8>
      14:      \tstr\tq0, [x0]
      18:      \tcbnz\tx1, 0x4 <void tile(long)+0x4>
      1c:      \tret
"""
    )
    inner, outer = estimate_arm.traces(functions["void tile<Pair<int>>(long)"], 3)
    assert inner == ["ldr q1, [sp, #0x10]", "fmla v0.4s, v1.4s, v2.4s"]
    assert outer == ["movi v0.2d, #0", *inner * 3, "str q0, [x0]"]
    assert (estimate_arm.spills(inner), estimate_arm.spills(outer)) == (1, 3)
