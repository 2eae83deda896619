"""Runs ONNX models on ONNX Runtime, with Kernlet's plugin taking the nodes that it does faster."""

from typing import TYPE_CHECKING, Any

from kernlet.onnx._plugin import library_path

if TYPE_CHECKING:
    from kernlet.onnx._session import InferenceSession

__all__ = ["InferenceSession", "library_path"]


def __getattr__(name: str) -> Any:
    # Its base class is ONNX Runtime's, which is optional and slow to import.
    if name != "InferenceSession":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kernlet.onnx._session import InferenceSession

    return InferenceSession
