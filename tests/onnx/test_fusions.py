"""What exporters write becomes one step, and what only looks like it does not."""

import numpy as np
import pytest

import kernlet
from kernlet.onnx._report import first_run
from onnx_models import assert_same, build, compare, gaussian, left, options, steps, stock

X = gaussian(2, 9, 48) + 3
ROWS = {"w": gaussian(48), "b": gaussian(48, seed=1)}
LAYER_NORM = """
    mean = ReduceMean(x, [-1])
    centered = Sub(x, mean)
    square = Pow(centered, 2)
    variance = ReduceMean(square, [2])
    safe = Add(variance, 1e-5)
    deviation = Sqrt(safe)
    normal = Div(centered, deviation)
    scaled = Mul(w, normal)
    y = Add(scaled, b)
"""
RMS_NORM = """
    square = Mul(x, x)
    variance = ReduceMean(square, [-1;-2])
    safe = Add(1e-6, variance)
    deviation = Sqrt(safe)
    inverse = Div(1, deviation)
    normal = Mul(x, inverse)
    y = Mul(normal, w)
"""
GELU = """
    scaled = Div(x, 1.4142135)
    curve = Erf(scaled)
    gate = Add(curve, 1)
    gated = Mul(x, gate)
    y = Mul(gated, 0.5)
"""
TANH_GELU = """
    half = Mul(x, 0.5)
    cube = Pow(x, 3)
    term = Mul(cube, 0.044715)
    cubic = Add(x, term)
    scaled = Mul(cubic, 0.7978845608)
    curve = Tanh(scaled)
    gate = Add(curve, 1)
    y = Mul(half, gate)
"""
ATTENTION = """
    keys = Transpose(k) {"perm": [0, 1, 3, 2]}
    scores = MatMul(q, keys)
    scaled = Div(scores, 4)
    masked = Add(mask, scaled)
    weights = Softmax(masked)
    mixed = MatMul(weights, v)
    y = Transpose(mixed) {"perm": [0, 2, 1, 3]}
"""


@pytest.mark.parametrize(
    ("text", "kernel"),
    [(LAYER_NORM, "layer_norm"), (RMS_NORM, "rms_norm"), (GELU, "gelu"), (TANH_GELU, "gelu_tanh")],
    ids=lambda text: text[:10].strip(),
)
def test_a_decomposed_function_is_one_kernel(text, kernel):
    (step,) = compare(text, {"x": X}, ROWS).steps
    assert step["fuses"] == len(text.strip().splitlines())
    assert step["paths"][0].startswith(f"{kernel}/f32/")


@pytest.mark.parametrize(
    ("text", "outputs", "kernel"),
    [
        (LAYER_NORM.replace("[2]", "[1]"), ["y"], "layer_norm"),
        (LAYER_NORM.replace("[2]", "[1;2]"), ["y"], "layer_norm"),
        (LAYER_NORM.replace("centered, 2", "centered, 4"), ["y"], "layer_norm"),
        (LAYER_NORM, ["y", "mean"], "layer_norm"),
        (RMS_NORM.replace("Div(1,", "Div(2,"), ["y"], "rms_norm"),
        (GELU.replace("1.4142135", "1.414"), ["y"], "gelu"),
        (GELU, ["y", "gate"], "gelu"),
    ],
    ids=range(7),
)
def test_a_near_miss_is_not_fused(text, outputs, kernel):
    report = compare(text, {"x": X}, ROWS, outputs=outputs)
    assert not left(report)
    assert not any(path.startswith(kernel) for step in report.steps for path in step["paths"])


def test_a_weight_that_widens_the_result_stays_outside_the_norm():
    report = compare(LAYER_NORM, {"x": X}, ROWS | {"w": gaussian(3, 1, 1, 48)})
    assert steps(report) == [("LayerNormalization", 7), ("Chain", 2)]


@pytest.mark.parametrize("outputs", [["y"], ["y", "x"]])
@pytest.mark.parametrize("terms", ["a, r", "r, a"])
def test_a_residual_joins_its_norm(terms, outputs):
    report = compare(f"x = Add({terms})" + LAYER_NORM, {"a": X, "r": gaussian(9, 1)}, ROWS, outputs=outputs)
    assert steps(report) == [("SkipLayerNormalization", 10)]


@pytest.mark.parametrize(
    ("q", "k", "mask"),
    [
        ((2, 3, 20, 16), (2, 3, 33, 16), (2, 1, 1, 33)),
        ((2, 3, 1, 16), (2, 1, 33, 16), (33,)),
        ((1, 1, 1, 16), (1, 3, 33, 16), (2, 1, 5, 33)),
        ((2, 3, 0, 16), (2, 3, 33, 16), ()),
    ],
)
def test_attention_keeps_the_broadcasting_of_its_nodes(q, k, mask):
    inputs = {"q": gaussian(*q), "k": gaussian(*k), "v": gaussian(*k[:3], 24), "mask": gaussian(*mask)}
    assert steps(compare(ATTENTION, inputs)) == [("Transpose", 1), ("Attention", 5), ("Transpose", 1)]


def test_a_sequence_that_is_all_padding_weighs_its_keys_evenly():
    heads, mask = gaussian(2, 3, 20, 16), np.zeros((2, 1, 1, 20), np.float32)
    mask[0, ..., 5:] = mask[1] = np.finfo(np.float32).min
    assert ("Attention", 5) in steps(compare(ATTENTION, {"q": heads, "k": heads, "v": heads, "mask": mask}))


def test_heads_are_joined_without_a_copy():
    text = ATTENTION + "joined = Reshape(y, [0;0;-1])\nz = Neg(joined)"
    heads = gaussian(2, 3, 20, 16)
    report = compare(text, {"q": heads, "k": heads, "v": heads, "mask": gaussian(20)}, outputs="z")
    assert [step["step"] for step in report.steps if step["paths"]] == ["weights", "z"]


@pytest.mark.parametrize("choice", ["shown, scaled, -3.4e38", "shown, -3.4e38, scaled"])
@pytest.mark.parametrize("adds", [False, True])
def test_attention_masked_by_where(choice, adds):
    masked = f"seen = Where({choice})\nmasked = Add(seen, mask)" if adds else f"masked = Where({choice})"
    heads, shown = gaussian(2, 3, 20, 16), np.tri(20, k=-1, dtype=bool)
    inputs = {"q": heads, "k": heads, "v": heads, "mask": gaussian(2, 1, 1, 20), "shown": shown}
    assert ("Attention", 5 + adds) in steps(
        compare(ATTENTION.replace("masked = Add(mask, scaled)", masked), inputs)
    )


def test_a_fill_that_scores_could_pass_is_not_a_mask():
    heads = gaussian(2, 3, 20, 16)
    inputs = {"q": heads, "k": heads, "v": heads, "mask": np.tri(20, dtype=bool)}
    assert ("Softmax", 1) in steps(
        compare(ATTENTION.replace("Add(mask, scaled)", "Where(mask, scaled, -3)"), inputs)
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
def test_attention_wider_than_the_kernel_takes(dtype, tolerance):
    heads = gaussian(1, 2, 8, 5000, dtype=dtype) / 16
    inputs = {"q": heads, "k": heads, "v": heads, "mask": gaussian(8, dtype=dtype)}
    report = first_run(build(ATTENTION, inputs), inputs, options(), "all")
    assert ("Attention", 5) in steps(report)
    # On Arm the runtime sums f16 in f16, which rows this long cannot bear.
    wide = {name: value.astype(np.float32) for name, value in inputs.items()}
    expected = stock(build(ATTENTION, wide)).run(None, wide)
    assert_same(report.outputs, [each.astype(dtype) for each in expected], tolerance)


def test_a_residual_that_is_larger_than_its_shape_says():
    inputs, shapes = {"x": X[0, :1], "r": X[1]}, {"x": ["?", 48], "r": ["?", 48]}
    report = compare("p = MatMul(x, m)\ny = Add(p, r)", inputs, {"m": gaussian(48, 48)}, shapes=shapes)
    assert steps(report) == [("MatMulBias", 2)]


def test_pytorch_attention_with_its_guard():
    text = """
        a = Mul(q, 0.5)
        b = Mul(k, 0.5)
        scores = MatMul(a, b)
        masked = Add(scores, mask)
        weights = Softmax(masked)
        lost = IsNaN(weights)
        guarded = Where(lost, 0, weights)
        y = MatMul(guarded, v)
    """
    mask = np.triu(np.full((9, 12), -np.inf, np.float32))
    inputs = {"q": gaussian(3, 9, 16), "k": gaussian(3, 16, 12), "v": gaussian(3, 12, 16), "mask": mask}
    assert steps(compare(text, inputs)) == [("Attention", 8)]


@pytest.mark.parametrize("shape", [(48,), (5, 48), (3, 70, 48), (0, 48)])
def test_a_product_takes_its_bias_activation_and_residual(shape):
    text = """
        product = MatMul(x, m)
        shifted = Add(b, product)
        active = Gelu(shifted)
        y = Add(active, x)
    """
    x, m = gaussian(*shape), gaussian(48, 48)
    report = compare(text, {"x": x}, ROWS | {"m": m})
    assert steps(report) == [("MatMulChain", 4)]
    apart = kernlet.add(kernlet.gelu(kernlet.gemm(x, kernlet.PackedMatrix(m), ROWS["b"])), x)
    assert report.outputs[0].tobytes() == apart.tobytes()
    assert report.steps[0]["paths"][0].endswith("/prepacked-chain" if x.size else "/empty")


@pytest.mark.parametrize(
    ("text", "shape", "path"),
    [
        ('p = Gemm(x, m, row) {"transB": 1, "alpha": 0.5}\ny = Mul(p, p)', (200, 700), "prepacked-chain"),
        (
            "p = MatMul(x, m)\nq = LeakyRelu(p)\nc = Less(x, row)\ny = Where(c, row, q)",
            (2, 90, 700),
            "prepacked-chain",
        ),
        # Its rows repeat for each batch, which no stride gives.
        (
            "p = MatMul(x, m)\ny = Mul(rows, p)",
            (2, 9, 700),
            "prepacked-walk" if kernlet.isa() == "avx2" else "prepacked",
        ),
    ],
)
def test_a_chain_finds_its_terms_for_each_block_of_a_product(text, shape, path):
    constants = {"m": gaussian(700, 700), "row": gaussian(700), "rows": gaussian(9, 700)}
    report = compare(text, {"x": gaussian(*shape)}, constants)
    assert report.steps[-1]["type"] == "MatMulChain"
    assert report.steps[-1]["paths"][0].endswith(path)


def test_a_residual_may_turn_out_larger_than_its_product():
    inputs, shapes = {"x": gaussian(1, 48), "r": gaussian(6, 48)}, {"x": ["n", 48], "r": ["n", 48]}
    text = "p = MatMul(x, m)\nq = Relu(p)\ny = Add(q, r)"
    assert steps(compare(text, inputs, {"m": gaussian(48, 48)}, shapes=shapes)) == [("MatMulChain", 3)]


QUANTIZED_LAYER = """levels{i}, scale{i}, zero{i} = DynamicQuantizeLinear({x})
    sums{i} = MatMulInteger(levels{i}, m, zero{i}, zeros)
    wide{i} = Cast(sums{i}) {{"to": 1}}
    scales{i} = Mul(scale{i}, w)
    scaled{i} = Mul(wide{i}, scales{i})
    {y} = Add(b, scaled{i})
"""
# Small enough that the runtime's sums do not saturate without VNNI.
BYTE_WEIGHTS = ROWS | {"m": (gaussian(48, 48) * 12).astype(np.int8), "zeros": np.zeros(48, np.int8)}


@pytest.mark.parametrize("x", [X - 2, np.abs(gaussian(3, 900, 48)), np.zeros((2, 48), np.float32)])
def test_dynamic_quantization_around_a_product_has_the_runtimes_bits(x):
    text, outputs = QUANTIZED_LAYER.format(i="", x="x", y="y"), ["y", "levels", "scale", "zero"]
    report = compare(text, {"x": x}, BYTE_WEIGHTS, outputs=outputs, tolerance=0)
    assert steps(report) == [("DynamicQuantizeLinear", 1), ("MatMulIntegerToFloat", 5)]
    assert report.steps[0]["paths"][0].startswith("quantize_to_levels/f32/")
    assert report.steps[1]["paths"][0].startswith("matmul_scaled/u8s8/")


def test_a_nan_is_not_quantized_away():
    x = X.copy()
    x.flat[7] = np.nan
    model = build(QUANTIZED_LAYER.format(i="", x="x", y="y"), {"x": x}, BYTE_WEIGHTS)
    assert np.isnan(first_run(model, {"x": x}, options(), "all").outputs[0]).all()


def test_the_default_claim_changes_no_bit_that_quantizers_would_magnify():
    layers = (
        f"a{i} = Tanh(x{i})\n" + QUANTIZED_LAYER.format(i=i, x=f"a{i}", y=f"x{i + 1}") for i in range(3)
    )
    reasons = left(compare("".join(layers), {"x0": X}, BYTE_WEIGHTS, outputs=["x3"], claim="faster"))
    assert [name for name, reason in reasons.items() if "magnify" in reason] == ["a0", "a1"]
    kernlet.matmul_integer(BYTE_WEIGHTS["m"], BYTE_WEIGHTS["m"])
    assert ("sums0" not in reasons) == any(name in kernlet.last_path() for name in ("vnni", "neon"))


def test_a_chain_keeps_its_literals_and_flags_apart():
    text = """
        a = LeakyRelu(x) {"alpha": 0.3}
        big = Greater(x, w)
        c = com.microsoft.QuickGelu(a)
        d = Where(big, c, b)
        y = Max(d, w, b)
    """
    assert steps(compare(text, {"x": X - 3}, ROWS)) == [("Chain", 5)]


def test_a_small_operand_is_not_computed_once_for_each_row():
    assert steps(compare("e = Exp(r)\ny = Mul(x, e)", {"x": X, "r": ROWS["w"]})) == [("Exp", 1), ("Mul", 1)]


def test_a_long_run_is_cut_into_chains():
    lines = [f"v{index + 1} = Sin(v{index})" for index in range(70)]
    assert steps(compare("\n".join(lines), {"v0": X}, outputs=["v70"])) == [
        ("Chain", 6),
        ("Chain", 32),
        ("Chain", 32),
    ]
