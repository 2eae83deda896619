"""Finds the plugin and the runtime, or says how to get them."""

import threading
from pathlib import Path
from typing import Any

from kernlet import _core
from kernlet._core import Error

PROVIDER = "KernletExecutionProvider"
# The first that takes a plugin by its name. Before it, the caller's session options would have to be changed.
_OLDEST_RUNTIME = (1, 25)

_registration = threading.Lock()


def library_path() -> str:
    """The plugin, for `onnxruntime.register_execution_provider_library`."""
    path = Path(_core.__file__).with_name("libkernlet_onnx.so")
    if not path.exists():
        raise Error(
            "this Kernlet was built without its ONNX Runtime plugin. Run `make onnx` in a checkout, or"
            " install it again with ONNXRUNTIME_ROOT set to a conda prefix that has onnxruntime-cpp, or to"
            " an unpacked release of ONNX Runtime, 1.24 or later"
        )
    return str(path)


def runtime() -> Any:
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise Error("kernlet.onnx needs ONNX Runtime: pip install 'kernlet[onnx]'") from None
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST_RUNTIME:
        needed = ".".join(map(str, _OLDEST_RUNTIME))
        raise Error(
            f"kernlet.onnx needs ONNX Runtime {needed} or later, and this is {onnxruntime.__version__}"
        )
    return onnxruntime


def register() -> None:
    with _registration:
        if all(device.ep_name != PROVIDER for device in runtime().get_ep_devices()):
            runtime().register_execution_provider_library(PROVIDER, library_path())
