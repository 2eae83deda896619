"""Each family through `session.run`: the tuned path, with the bits of the kernel called directly."""

import numpy as np
import onnx
import pytest

import kernlet
from kernlet._host import proc_field
from kernlet.onnx._report import first_run
from onnx_models import build, compare, gaussian, left, options, steps

X, W, B = gaussian(3, 40, 64), gaussian(64, 96), gaussian(96)
LARGE = gaussian(3, 700, 64)
ROW, HEADS = gaussian(64), gaussian(2, 4, 40, 32)
IMAGE, KERNEL, TAPS = gaussian(1, 8, 12, 12), gaussian(16, 8, 3, 3), gaussian(40, 40, 4)
BYTES, SIGNED = np.abs(gaussian(9, 64) * 25).astype(np.uint8), (W * 25).astype(np.int8)
OF_INPUT, OF_HIDDEN = gaussian(1, 16, 64) / 8, gaussian(1, 16, 16) / 4

# A node, its input x, its constants, and the same by the kernel.
FAMILIES = [
    ("MatMul(x, w)", X, {"w": W}, lambda: kernlet.matmul(X, kernlet.PackedMatrix(W))),
    (
        'Gemm(x, w, b) {"transB": 1, "alpha": 0.5}',
        X[0],
        {"w": W.T, "b": B},
        lambda: kernlet.gemm(X[0], kernlet.PackedMatrix(W), B, 0.5),
    ),
    (
        "MatMulInteger(x, w, z)",
        BYTES,
        {"w": SIGNED, "z": np.uint8(3)},
        lambda: kernlet.matmul_integer(BYTES, kernlet.PackedMatrix(SIGNED), 3),
    ),
    (
        'Attention(x, x, x) {"is_causal": 1}',
        HEADS,
        {},
        lambda: kernlet.attention(HEADS, HEADS, HEADS, causal=True),
    ),
    ("Softmax(x)", X, {}, lambda: kernlet.softmax(X)),
    ('LogSoftmax(x) {"axis": 1}', X, {}, lambda: kernlet.log_softmax(X, 1)),
    (
        "LayerNormalization(x, w, w)",
        X,
        {"w": ROW},
        lambda: kernlet.layer_norm(X, ROW, ROW, float(np.float32(1e-5))),
    ),
    ('RMSNormalization(x, w) {"epsilon": 0.25}', X, {"w": ROW}, lambda: kernlet.rms_norm(X, ROW, 0.25)),
    (
        'GroupNormalization(x, w, w) {"num_groups": 4, "epsilon": 0.25}',
        X,
        {"w": B[:40]},
        lambda: kernlet.group_norm(X, 4, B[:40], B[:40], 0.25),
    ),
    ("Gelu(x)", LARGE, {}, lambda: kernlet.gelu(LARGE)),
    ("com.microsoft.BiasGelu(x, b)", X, {"b": ROW}, lambda: kernlet.bias_gelu(X, ROW)),
    ("Sigmoid(x)", LARGE.astype(float), {}, lambda: kernlet.sigmoid(LARGE.astype(float))),
    ("Exp(x)", LARGE, {}, lambda: kernlet.exp(LARGE)),
    ("Div(b, x)", LARGE, {"b": ROW[0]}, lambda: kernlet.divide(ROW[:1], LARGE)),
    ("Mul(x, b)", LARGE, {"b": ROW}, lambda: kernlet.multiply(LARGE, ROW)),
    ("Greater(x, b)", LARGE, {"b": ROW}, lambda: kernlet.greater(LARGE, ROW)),
    ('Cast(x) {"to": 10}', X, {}, lambda: kernlet.cast(X, np.float16)),
    ('ReduceSum(x, [2]) {"keepdims": 0}', X, {}, lambda: kernlet.sum(X, 2)),
    ('Transpose(x) {"perm": [0, 2, 1]}', X, {}, lambda: kernlet.contiguous(X.swapaxes(1, 2))),
    ('Concat(x, x) {"axis": 1}', X, {}, lambda: kernlet.concat([X, X], 1)),
    (
        'Conv(x, w) {"pads": [1, 1, 1, 1]}',
        IMAGE,
        {"w": KERNEL},
        lambda: kernlet.conv2d(IMAGE, KERNEL, padding=1),
    ),
    (
        'ConvTranspose(x, w) {"strides": [2]}',
        X,
        {"w": TAPS},
        lambda: kernlet.conv_transpose1d(X, TAPS, stride=2),
    ),
    (
        'MaxPool(x) {"kernel_shape": [2, 2], "strides": [2, 2]}',
        IMAGE,
        {},
        lambda: kernlet.max_pool2d(IMAGE, 2),
    ),
    (
        'RNN(x, w, r) {"hidden_size": 16}',
        X,
        {"w": OF_INPUT, "r": OF_HIDDEN},
        lambda: kernlet.rnn(X, kernlet.RecurrentWeights("tanh", OF_INPUT[0], OF_HIDDEN[0]))[0][:, None],
    ),
]


@pytest.mark.parametrize(
    ("node", "x", "constants", "direct"), FAMILIES, ids=[row[0].partition("(")[0] for row in FAMILIES]
)
def test_a_node_takes_the_path_of_its_kernel(node, x, constants, direct):
    report = compare(f"y = {node}", {"x": x}, constants)
    assert report.outputs[0].tobytes() == direct().tobytes()
    assert [step["paths"] for step in report.steps] == [[kernlet.last_path()]]


def test_a_short_row_by_a_small_matrix_skips_the_plan():
    x, w = gaussian(1, 64), gaussian(64, 64)
    report = compare("y = MatMul(x, w)", {"x": x, "w": w}, {})
    assert report.outputs[0].tobytes() == kernlet.matmul(x, w).tobytes()
    assert report.steps[0]["paths"][0].endswith("/direct")


@pytest.mark.parametrize("size", [2, 37, 4096, 4097, 9001, 200_001])
@pytest.mark.parametrize(
    ("node", "direct"),
    [
        ("Exp(x)", kernlet.exp),
        ("Div(b, x)", lambda x: kernlet.divide(ROW[:1], x)),
        ("Less(x, b)", lambda x: kernlet.less(x, ROW[:1])),
    ],
)
def test_a_small_function_skips_the_plan_and_keeps_the_bits(node, direct, size):
    x = gaussian(size)
    report = compare(f"y = {node}", {"x": x}, {"b": ROW[0]})
    assert report.outputs[0].tobytes() == direct(x).tobytes()
    (path,) = report.steps[0]["paths"]
    # Two threads share the largest.
    assert path.split("/")[-1] == ("direct" if size < 10_000 else kernlet.last_path().split("/")[-1])


# Input and output take 0.8 MB, and 4 MB.
@pytest.mark.parametrize(("size", "is_direct"), [(100_000, True), (1 << 19, False)])
def test_one_thread_skips_the_plan_until_prefetches_pay(size, is_direct):
    inputs = {"x": gaussian(size)}
    report = first_run(build("y = Exp(x)", inputs), inputs, options(1), "all")
    assert report.outputs[0].tobytes() == kernlet.exp(inputs["x"]).tobytes()
    (path,) = report.steps[0]["paths"]
    assert path.endswith("/direct") == is_direct


@pytest.mark.parametrize(
    ("text", "x", "is_lone_and_light"),
    [
        ("y = Max(x, b)", gaussian(64, 64), True),
        ("y = Greater(x, b)", gaussian(128, 64), True),
        ("y = Greater(x, b)", gaussian(129, 64), False),
        ("y = Div(x, b)", gaussian(2048, 64), True),
        ("y = Div(x, b)", gaussian(2049, 64), False),
        ("y = Max(x, b)", gaussian(64, 64, dtype=np.float16), False),
        ("y = Exp(x)", gaussian(64, 64), False),
        ("s = Softmax(x)\ny = Max(s, b)", gaussian(64, 64), False),
    ],
)
def test_a_lone_light_node_does_not_lower_the_clock(text, x, is_lone_and_light):
    flags = (proc_field("cpuinfo", "flags") or "").split()
    is_narrow = is_lone_and_light and "avx512vl" in flags and "avx512vbmi" not in flags
    report = compare(text, {"x": x}, {"b": ROW.astype(x.dtype)})
    assert report.steps[-1]["paths"][0].split("/")[2] == ("portable" if is_narrow else kernlet.isa())


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("node", "outputs"),
    [
        ("y = com.microsoft.FastGelu(x, b)", "y"),
        ("y = com.microsoft.QuickGelu(x)", "y"),
        ("y, _, _, s = com.microsoft.SkipLayerNormalization(x, r, b, b, b)", "ys"),
        ("y, _, _, s = com.microsoft.SkipSimplifiedLayerNormalization(x, r, b)", "ys"),
        ("y, s = SimplifiedLayerNormalization(x, b)", "ys"),
        ('y, s = Split(x) {"axis": 2, "num_outputs": 2}', "ys"),
    ],
)
def test_operators_agree_with_the_runtime(node, outputs, dtype):
    inputs = {"x": X.astype(dtype), "r": gaussian(1, 40, 64, dtype=dtype)}
    tolerance = 1e-5 if dtype is np.float32 else 2e-3
    assert not left(
        compare(node, inputs, {"b": ROW.astype(dtype)}, outputs=outputs, opset=21, tolerance=tolerance)
    )


@pytest.mark.parametrize(
    ("node", "x"),
    [
        (f"Slice(x, [-1], [{2**63 - 1}], [0], [-1])", X),
        ('MaxPool(x) {"kernel_shape": [4], "strides": [2]}', X[..., :3].copy()),
        ('AveragePool(x) {"kernel_shape": [4], "strides": [4]}', X[..., :2].copy()),
        ("Clip(x, 0)", np.float32([np.inf, -np.inf, np.nan, 1])),
        ("Clip(x, _, 0)", np.float32([np.inf, -np.inf, np.nan, 1])),
        ("Clip(x)", np.float32([np.inf, -np.inf, np.nan, 1])),
        ("Clip(x, 0)", np.float16([np.inf, -np.inf, np.nan, 1])),
        ("ReduceMax(x, [0])", X[:0]),
    ],
)
def test_edges_are_the_runtimes(node, x):
    assert not left(compare(f"y = {node}", {"x": x}, shapes={"x": [None] * x.ndim}, tolerance=0))


def test_a_split_has_the_path_of_its_kernel():
    report = compare('y, s = Split(x, [8;32]) {"axis": 1}', {"x": X}, outputs="ys", tolerance=0)
    kernlet.split(X, [8, 32], 1)
    assert report.steps[0]["paths"] == [kernlet.last_path()]


@pytest.mark.parametrize("pairing", ["halves", "interleaved"])
def test_a_rotary_embedding_has_the_bits_of_its_kernel(pairing):
    # The kernel's own angles: (1, 0) turns into their cosine and sine.
    firsts, seconds = (np.s_[:16], np.s_[16:]) if pairing == "halves" else (np.s_[::2], np.s_[1::2])
    units, frequencies = np.zeros((45, 1, 32), np.float32), kernlet.rope_frequencies(32)
    units[..., firsts] = 1
    turned = kernlet.rope(units, frequencies, pairing=pairing)[:, 0]
    constants = {
        "cos": turned[:, firsts],
        "sin": turned[:, seconds],
        "ids": np.stack([np.arange(40), np.arange(5, 45)]),
    }
    text = f'y = RotaryEmbedding(x, cos, sin, ids) {{"interleaved": {int(pairing == "interleaved")}}}'
    report = compare(text, {"x": HEADS}, constants)
    direct = [
        kernlet.rope(heads.swapaxes(0, 1), frequencies, first, pairing=pairing).swapaxes(0, 1)
        for heads, first in zip(HEADS, (0, 5), strict=True)
    ]
    assert report.outputs[0].tobytes() == np.stack(direct).tobytes()
    assert report.steps[0]["paths"] == [kernlet.last_path()]


def test_an_empty_batch_keeps_its_other_sizes():
    model = build("y = Reshape(x, [0;-1])", {"x": X}, shapes={"x": [None, 40, 64]})
    assert first_run(model, {"x": X[:0]}, options(), "all").outputs[0].shape == (0, 40 * 64)


def test_an_lstm_has_the_bits_of_its_kernel():
    of_input, of_hidden = gaussian(4, 20, 64) / 8, gaussian(4, 20, 20) / 4
    constants = {
        "w": of_input[[0, 3, 1, 2]].reshape(1, 80, 64),
        "r": of_hidden[[0, 3, 1, 2]].reshape(1, 80, 20),
    }
    report = compare('y = LSTM(x, w, r) {"hidden_size": 20}', {"x": X}, constants)
    weights = kernlet.RecurrentWeights("lstm", of_input.reshape(80, 64), of_hidden.reshape(80, 20))
    assert report.outputs[0].tobytes() == kernlet.lstm(X, weights)[0].tobytes()


def test_a_node_with_an_unusual_attribute_costs_the_others_nothing():
    model = onnx.load_from_string(
        build("y = Relu(x)\nz = OptionalHasElement(nothing)", {"x": X}, outputs="yz")
    )
    kind = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [1])
    model.graph.node.insert(0, onnx.helper.make_node("Optional", [], ["nothing"], type=kind))
    assert steps(first_run(model.SerializeToString(), {"x": X}, options())) == [("Relu", 1)]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("are_constants", [False, True])
def test_an_lstm_runs_either_way(direction, are_constants):
    count = 1 + (direction == "bidirectional")
    weights = {"w": gaussian(count, 80, 64) / 8, "r": gaussian(count, 80, 20) / 4, "b": gaussian(count, 160)}
    inputs = {"x": X, "h0": gaussian(count, 40, 20), "c0": gaussian(count, 40, 20, seed=1)}
    text = f'y, h, c = LSTM(x, w, r, b, _, h0, c0) {{"hidden_size": 20, "direction": "{direction}"}}'
    report = compare(text, *((inputs, weights) if are_constants else (inputs | weights, {})), outputs="yhc")
    assert report.steps[0]["paths"][0].startswith("lstm/f32/")


@pytest.mark.parametrize(
    ("node", "x", "reason"),
    [
        ("Cosh(x)", X, "no kernel does this"),
        ("Abs(x)", X.astype(np.int16), "a type that no kernel takes"),
        ("Relu(x)", X.astype(np.int32), "input 0 has type i32"),
        ("Exp(x)", X.reshape((1,) * 6 + X.shape), "9 axes"),
        ('ArgMax(x) {"select_last_index": 1}', X, "select_last_index is 1"),
        ("Pow(x, [4])", X, "mixes floats and integers"),
        ('MaxPool(x) {"kernel_shape": [2, 2, 2]}', IMAGE[None], "its window has 3 axes"),
        ('RNN(x, w, r) {"hidden_size": 16, "clip": 0.5}', X, "the attribute clip is not taken"),
    ],
)
def test_what_is_not_supported_is_left_whole(node, x, reason):
    report = compare(f"y = {node}", {"x": x}, {"w": OF_INPUT, "r": OF_HIDDEN}, tolerance=0)
    assert reason in left(report)["y"]
    assert not report.steps
