"""Views, reused buffers and the cutting into groups, on random graphs beside the stock runtime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernlet
from kernlet.onnx._report import first_run
from onnx_models import assert_same, build, compare, gaussian, left, options, stock

# Each takes values of shape [4, 4, 4] and gives one. Softsign is the runtime's.
PIECES = [
    "{y} = Tanh({a})",
    "{y} = Add({a}, {b})",
    "{y} = Sub({a}, {b})",
    "{y} = Mul({a}, 0.5)",
    "{y} = Softsign({a})",
    "{y} = Identity({a})",
    "{y} = MatMul({a}, w)",
    "{y}m = MatMul({a}, {b})\n{y} = Sin({y}m)",
    '{y} = Softmax({a}) {{"axis": 1}}',
    '{y} = LayerNormalization({a}, row) {{"epsilon": 0.5}}',
    '{y} = RMSNormalization({a}, {b}) {{"epsilon": 0.5}}',
    '{y} = Transpose({a}) {{"perm": [1, 0, 2]}}',
    '{y} = Transpose({a}) {{"perm": [2, 0, 1]}}',
    '{y}r = Reshape({a}, [2;8;-1])\n{y}t = Transpose({y}r) {{"perm": [1, 0, 2]}}\n'
    "{y}s = Shape({b})\n{y} = Reshape({y}t, {y}s)",
    "{y} = Slice({a}, [-1], [-9], [1], [-1])",
    "{y}s = Slice({a}, [2], [3], [2])\n{y} = Expand({y}s, [4;1;4])",
    '{y}p, {y}q = Split({a}, [1;3]) {{"axis": 1}}\n{y} = Concat({y}q, {y}p) {{"axis": 1}}',
    '{y}p, {y}q = Split({a}, [1;3]) {{"axis": 2}}\n{y} = Add({y}p, {b})',
    '{y} = Gather({a}, [3;0;-1;1]) {{"axis": 1}}',
    '{y}m = ReduceMax({a}, [1]) {{"keepdims": 0}}\n{y}u = Unsqueeze({y}m, [0])\n{y} = Add({y}u, {b})',
]


@settings(max_examples=400)
@given(st.data(), st.sampled_from(["all", "faster"]))
def test_a_random_graph_gives_the_runtimes_results(data, claim):
    names, lines = ["x"], []
    for index in range(data.draw(st.integers(2, 12))):
        a, b = data.draw(st.sampled_from(names[:-4:-1])), data.draw(st.sampled_from(names))
        names.append(f"v{index}")
        lines.append(data.draw(st.sampled_from(PIECES)).format(y=names[-1], a=a, b=b))
    outputs = sorted({names[-1], *data.draw(st.lists(st.sampled_from(names[1:]), max_size=2))})
    inputs = {"x": gaussian(4, 4, 4)}
    model = build("\n".join(lines), inputs, {"w": gaussian(4, 4) / 2, "row": gaussian(4)}, outputs=outputs)
    session = kernlet.onnx.InferenceSession(model, options(), claim)
    for x in (inputs["x"], gaussian(4, 4, 4, seed=1)):
        for own, other in zip(session.run(None, {"x": x}), stock(model).run(None, {"x": x}), strict=True):
            np.testing.assert_allclose(own, other, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("outputs", [["y"], ["y", "scores"], ["y", "small"]])
def test_half_types_are_not_rounded_between_steps(outputs):
    text = """
        small = Mul(x, 0.001)
        near = Add(small, 1)
        scores = MatMul(near, k)
        shifted = Sub(scores, 64)
        y = MatMul(shifted, w)
    """
    inputs = {"x": gaussian(8, 64, dtype=np.float16), "k": np.ones((64, 64), np.float16)}
    weights = {"w": np.eye(64, dtype=np.float16)}
    own = first_run(build(text, inputs, weights, outputs=outputs), inputs, options()).outputs[0]
    exact = inputs["x"].astype(float).sum(axis=1, keepdims=True) / 1000
    # Only what leaves the group is rounded. Near 64, that loses all of the sum.
    assert (np.abs(own - exact).max() < 1e-4) == ("scores" not in outputs)


# The runtime's node is exact, so its own threads change no bit.
LAYER = """
    product = MatMul(x, w)
    active = Tanh(product)
    cut = ThresholdedRelu(active) {"alpha": -2.0}
    sum = Add(cut, active)
    y = Softmax(sum)
"""


def test_a_node_of_the_runtimes_cuts_a_group_in_two():
    report = compare(LAYER, {"x": gaussian(5, 64)}, {"w": gaussian(64, 64)})
    assert (report.groups, list(left(report))) == ([2, 2], ["cut"])


@pytest.mark.parametrize("threads", [1, 3])
def test_runs_of_any_size_may_overlap(threads):
    model = build(LAYER, {"x": gaussian(1, 256)}, {"w": gaussian(256, 256) / 16}, shapes={"x": ["rows", 256]})
    feeds = [{"x": gaussian(rows, 256)} for rows in (1, 700, 0, 33, 2500, 5)]
    alone = [kernlet.onnx.InferenceSession(model, options(1)).run(None, feed) for feed in feeds]
    for feed, outputs in zip(feeds, alone, strict=True):
        assert_same(outputs, stock(model).run(None, feed))
    session = kernlet.onnx.InferenceSession(model, options(threads))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda feed: session.run(None, feed), feeds * 8))
    assert [each[0].tobytes() for each in together] == [each[0].tobytes() for each in alone * 8]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("c = Conv(x, w)\ny = Relu(c)", "fuses it with its convolutions"),
        ("y = Reshape(x, [-1])", "gain nothing"),
        ("s = Shape(x)\ny = Mul(s, [2])", "gain nothing"),
        ("q = QuantizeLinear(x, 0.1)\nd = DequantizeLinear(q, 0.1)\ny = MatMul(d, d)", "quantized values"),
    ],
)
def test_the_default_claim_leaves_what_would_not_pay(text, reason):
    arguments = text, {"x": gaussian(1, 8, 6, 6)}, {"w": gaussian(8, 8, 3, 3)}
    assert reason in left(compare(*arguments, claim="faster"))["y"]
    assert "y" not in left(compare(*arguments, claim="all"))
