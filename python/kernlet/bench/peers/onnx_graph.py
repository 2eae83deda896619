"""A small ONNX model, run by ONNX Runtime's CPU provider with its inputs and outputs bound ahead."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernlet._arguments import Array
from kernlet.bench.case import CannotRun

CONTRIB = "com.microsoft"


def libraries() -> tuple[Any, Any]:
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise CannotRun("not installed: pip install onnxruntime onnx") from None
    return onnx, onnxruntime


def session_options(threads: int) -> Any:
    settings = libraries()[1].SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 4
    return settings


def stock_session(model: Any, settings: Any) -> Any:
    runtime = libraries()[1]
    errors = runtime.capi.onnxruntime_pybind11_state
    try:
        return runtime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    except (errors.NotImplemented, errors.InvalidGraph, errors.Fail) as error:
        raise CannotRun(f"it has no kernel for this: {str(error)[-160:]}") from None


class Graph:
    def __init__(self) -> None:
        self._onnx, self._runtime = libraries()
        self._nodes: list[Any] = []
        self.opset = 21
        self.inputs: dict[str, Array] = {}
        self.outputs: dict[str, Array] = {}
        self.constants: dict[str, Array] = {}
        self._settings: list[Any] = []
        self._values: list[Any] = []

    def type_of(self, dtype: Any) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def add(self, operator: str, inputs: Sequence[str], *outputs: str, **attributes: Any) -> str:
        self._nodes.append(self._onnx.helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0]

    def setting(self, values: Any, dtype: Any = np.int64) -> str:
        """A small constant that shapes may depend on."""
        name = f"setting{len(self._settings)}"
        self._settings.append(self._onnx.numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def model(self, threads: int) -> tuple[bytes, Any]:
        """With the session options, which hold only the addresses of this graph's constants."""
        helper, runtime, settings = self._onnx.helper, self._runtime, session_options(threads)
        # Constants stay outside the model, which may hold only 2 GB.
        outside = [self._outside(name, array) for name, array in self.constants.items()]
        self._values = [
            runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, self.type_of(array.dtype))
            for array in self.constants.values()
        ]
        if self._values:
            settings.add_external_initializers(list(self.constants), self._values)
        inputs, outputs = (
            [
                helper.make_tensor_value_info(name, self.type_of(array.dtype), array.shape)
                for name, array in side.items()
            ]
            for side in (self.inputs, self.outputs)
        )
        graph = helper.make_graph(self._nodes, "case", inputs, outputs, outside + self._settings)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(CONTRIB, 1)]
        model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
        return model.SerializeToString(), settings

    def bind(self, threads: int) -> Callable[[], object]:
        session = stock_session(*self.model(threads))
        binding = session.io_binding()
        for attach, side in ((binding.bind_input, self.inputs), (binding.bind_output, self.outputs)):
            for name, array in side.items():
                attach(name, "cpu", 0, self.type_of(array.dtype), array.shape, array.ctypes.data)
        call = partial(session.run_with_iobinding, binding)
        vars(call)["graph"] = self  # the binding holds only its arrays' addresses
        return call

    def _outside(self, name: str, array: Array) -> Any:
        tensor = self._onnx.TensorProto(name=name, data_type=self.type_of(array.dtype), dims=array.shape)
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value=name)
        return tensor
