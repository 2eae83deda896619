"""Programs in C and C++, built outside the checkout against static and shared copies."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest

import kernlet
from command import ROOT, output_of

CONSUMER = Path(__file__).with_name("consumer")
EXPECTED = f"{kernlet.__version__} 0.25 missing.gguf: cannot open the file: No such file or directory\n"
HEADERS = sorted((ROOT / "include/kernlet").glob("*.h"))


def build_consumer(folder, language, *options):
    output_of("cmake", "-G", "Ninja", "-S", CONSUMER, "-B", folder, f"-DLANGUAGE={language}", *options)
    output_of("cmake", "--build", folder)
    return output_of(folder / "consumer")


@pytest.fixture(scope="module")
def static_prefix(tmp_path_factory):
    """An installed copy of the checkout's build, which has been moved since."""
    folder = tmp_path_factory.mktemp("static")
    output_of("cmake", "--install", ROOT / "build/dev", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def shared_prefix(tmp_path_factory):
    """From a parent project that adds the checkout as a subdirectory. One target keeps that quick."""
    folder = tmp_path_factory.mktemp("shared")
    options = {"KERNLET_CHECKOUT": ROOT, "BUILD_SHARED_LIBS": "ON", "KERNLET_INSTALL": "ON"}
    options |= {
        "KERNLET_MAX_ISA": "portable",
        "Python_EXECUTABLE": sys.executable,
        "CMAKE_CXX_FLAGS": "-ffast-math",
    }
    assert (
        build_consumer(folder / "build", "CXX", *(f"-D{name}={value}" for name, value in options.items()))
        == EXPECTED
    )
    output_of("cmake", "--install", folder / "build", "--prefix", folder / "prefix")
    return folder / "prefix"


@pytest.fixture(params=["static", "shared"])
def prefix(request):
    return request.getfixturevalue(f"{request.param}_prefix")


@pytest.mark.parametrize("language", ["C", "CXX"])
def test_find_package(prefix, language, tmp_path):
    assert build_consumer(tmp_path, language, f"-DCMAKE_PREFIX_PATH={prefix}") == EXPECTED


@pytest.mark.parametrize(("compiler", "source"), [("cc -std=c99", "main.c"), ("c++ -std=c++20", "main.cc")])
def test_pkg_config(prefix, compiler, source, tmp_path):
    (description,) = prefix.rglob("kernlet.pc")
    paths = {"PKG_CONFIG_PATH": str(description.parent), "LD_LIBRARY_PATH": str(description.parents[1])}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "kernlet", env=os.environ | paths))
    output_of(*compiler.split(), CONSUMER / source, "-o", tmp_path / "consumer", *flags)
    assert output_of(tmp_path / "consumer", env=os.environ | paths) == EXPECTED


def test_each_installed_header_stands_alone(static_prefix):
    installed = sorted((static_prefix / "include/kernlet").iterdir())
    assert [path.name for path in installed] == [path.name for path in HEADERS]
    output_of(
        "c++", "-std=c++20", "-fsyntax-only", "-w", f"-I{static_prefix}/include", "-x", "c++", *installed
    )


def test_the_shared_library_exports_the_public_names_and_no_others(shared_prefix):
    text = re.sub(r"//.*|/\*(?s:.*?)\*/|#.*", "", "".join(path.read_text() for path in HEADERS))
    functions = re.findall(
        r"^(?!.*\b(?:constexpr|typedef|using)\b)\w.*?(\w+|operator<<)\(", text, re.MULTILINE
    )
    # Executor is all inline.
    declared = {*functions, *re.findall(r"^class KERNLET_API (\w+)", text, re.MULTILINE)} - {"Executor"}
    (library,) = shared_prefix.rglob("libkernlet.so")
    symbols = [
        line.split(" ", 2)[2] for line in output_of("nm", "-DC", "--defined-only", library).splitlines()
    ]
    scope = r"(?:\w+ (?:name )?for )?(?:kernlet::(?:cuda::)?)?"
    assert {re.match(scope + r"(operator<<|\w+)", symbol)[1] for symbol in symbols} - {"Executor"} == declared
