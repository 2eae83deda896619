"""ONNX Runtime's CPU provider, on a model of one product, with inputs and outputs bound ahead.

"+f32" widens half types around an f32 product, and a constant once. "+u8u8" shifts B to u8, whose product
is exact without VNNI.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernlet import _core
from kernlet._arguments import Array
from kernlet.bench.case import CannotRun
from kernlet.bench.peers.product import Product, aligned_empty, is_transposed


def _libraries() -> tuple[Any, Any]:
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise CannotRun("not installed: pip install onnxruntime onnx") from None
    return onnx, onnxruntime


def describe() -> dict[str, str]:
    return {"version": _libraries()[1].__version__}


def environment(threads: int, hold: str | None) -> dict[str, str]:
    return {}


def hold(target: str) -> bool:
    """It has no setting for this, but asks CPUID when it is first used."""
    return bool(_core.hide_cpu_features_above(target))


class _Graph:
    def __init__(self) -> None:
        self._onnx, self._runtime = _libraries()
        self.nodes: list[Any] = []
        self.inputs: dict[str, Array] = {}
        self.constants: dict[str, Array] = {}

    def type_of(self, dtype: Any) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def add(self, operator: str, inputs: list[str], output: str, **attributes: int) -> str:
        self.nodes.append(self._onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def bind(self, out: Array, threads: int) -> Callable[[], object]:
        helper, runtime = self._onnx.helper, self._runtime
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = threads, 4
        # Constants stay outside the model, which may hold only 2 GB.
        outside = [self._outside(name, array) for name, array in self.constants.items()]
        values = [
            runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, self.type_of(array.dtype))
            for array in self.constants.values()
        ]
        if values:
            settings.add_external_initializers(list(self.constants), values)
        *inputs, output = (
            helper.make_tensor_value_info(name, self.type_of(array.dtype), array.shape)
            for name, array in (self.inputs | {"out": out}).items()
        )
        graph = helper.make_graph(self.nodes, "product", inputs, [output], outside)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
        try:
            session = runtime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])
        except runtime.capi.onnxruntime_pybind11_state.NotImplemented:
            raise CannotRun(f"it has no {out.dtype} product") from None
        binding = session.io_binding()
        for name, array in (self.inputs | {"out": out}).items():
            attach = binding.bind_output if array is out else binding.bind_input
            attach(name, "cpu", 0, self.type_of(array.dtype), array.shape, array.ctypes.data)
        call = partial(session.run_with_iobinding, binding)
        vars(call)["arrays"] = self.inputs, self.constants, values  # it holds only their addresses
        return call

    def _outside(self, name: str, array: Array) -> Any:
        tensor = self._onnx.TensorProto(name=name, data_type=self.type_of(array.dtype), dims=array.shape)
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value=name)
        return tensor


def _add_integer_product(graph: _Graph, p: Product, shifts_b: bool) -> None:
    b, zero_points = p.b, {"a_zero": p.a_zero_point}
    if shifts_b:
        b = np.bitwise_xor(p.b.view(np.uint8), 128, out=aligned_empty(p.b.shape, np.uint8))
        zero_points["b_zero"] = 128
    graph.inputs["a"] = p.a
    (graph.constants if p.constant_b else graph.inputs)["b"] = b
    graph.constants |= {name: np.array([value], np.uint8) for name, value in zero_points.items()}
    graph.add("MatMulInteger", ["a", "b", *zero_points], "out")


def _add_float_product(graph: _Graph, p: Product, widens: bool) -> None:
    names = []
    for name, array in {"a": p.a, "b": p.b, "bias": p.bias}.items():
        if array is None:
            continue
        stored = array.T if is_transposed(array) else array
        if name == "b" and p.constant_b:
            graph.constants[name] = stored.astype(np.float32) if widens else stored
        else:
            graph.inputs[name] = stored
            name = graph.add("Cast", [name], f"wide_{name}", to=graph.type_of(np.float32)) if widens else name
        names.append(name)
    result, flags = (
        "wide_out" if widens else "out",
        {"transA": is_transposed(p.a), "transB": is_transposed(p.b)},
    )
    if p.bias is None and not any(flags.values()):
        graph.add("MatMul", names, result)
    else:
        graph.add("Gemm", names, result, **{key: int(value) for key, value in flags.items()})
    if widens:
        graph.add("Cast", [result], "out", to=graph.type_of(p.out.dtype))


def product_call(p: Product, options: list[str], threads: int) -> Callable[[], object]:
    graph = _Graph()
    if p.is_integer:
        _add_integer_product(graph, p, "u8u8" in options)
    elif "f32" in options and p.a.itemsize != 2:
        raise CannotRun("there is nothing to widen")
    else:
        _add_float_product(graph, p, "f32" in options)
    return graph.bind(p.out, threads)
