import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernlet
from comparisons import gaussian, relative_error
from kernlet import Error, FlowHead
from kernlet.bench.workloads.random_heads import flow_tensors, save_tensors

TENSORS = flow_tensors(action=7, condition=96, hidden=64, time=32, layers=2)
CONDITION, NOISE = gaussian(96), gaussian(7)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "model.safetensors"
    save_tensors(TENSORS, path)
    return path


def velocity(x, time):
    def weight(name):
        return TENSORS[f"flow.{name}.weight"].astype(np.float64)

    angles = time * 10000 ** (-np.arange(16) / 16)
    sinusoid = np.concatenate([np.sin(angles), np.cos(angles)])
    hidden = weight("in_proj") @ x + weight("time_proj") @ sinusoid + weight("cond_proj") @ CONDITION
    for name in ("layers.0", "layers.1", "out_proj"):
        hidden = weight(name) @ (hidden / (1 + np.exp(-hidden)))
    return hidden


@pytest.mark.parametrize(("solver", "order", "steps"), [("euler", 1, 16), ("heun", 2, 16), ("rk4", 4, 2)])
def test_each_solver_shows_its_order(path, solver, order, steps, target):
    # The midpoint rule, in double, which none of the solvers is.
    exact, fine = NOISE.astype(np.float64), 2000
    for step in range(fine):
        exact = exact + velocity(exact + velocity(exact, step / fine) / fine / 2, (step + 0.5) / fine) / fine
    head = FlowHead(path)
    coarse, finer = (
        relative_error(head.sample(CONDITION, NOISE, n, solver), exact) for n in (steps, 2 * steps)
    )
    assert abs(np.log2(coarse / finer) - order) < 0.15 * order


def test_a_sampler_gives_the_bits_of_sample(path):
    head = FlowHead(path.parent)
    expected = head.sample(CONDITION, NOISE, 10, "heun")
    sampler = head.sampler(CONDITION, -NOISE)
    assert sampler.advance(3) is None
    sampler.start(CONDITION, NOISE, 10, "heun")
    for steps, left in ((4, 6), (0, 6), (5, 1)):
        assert sampler.advance(steps) is None and sampler.steps_left == left
        head.sample(-CONDITION, NOISE)
    for _ in range(2):
        assert np.array_equal(sampler.advance(4), expected) and sampler.steps_left == 0
    with ThreadPoolExecutor(4) as pool:
        for action in pool.map(lambda _: head.sample(CONDITION, NOISE, 10, "heun"), range(200)):
            assert np.array_equal(action, expected)


@pytest.mark.parametrize(("weights", "format", "bound"), [("bf16", "bf16", 0.01), ("int8", "q8_0", 0.03)])
def test_narrow_weights_stay_near_on_the_tuned_path(path, weights, format, bound, target):
    head = FlowHead(path, weights)
    assert (
        1e-5 < relative_error(head.sample(CONDITION, NOISE), FlowHead(path).sample(CONDITION, NOISE)) < bound
    )
    head.sampler(CONDITION, NOISE).advance(1)
    assert kernlet.last_path() == f"linear/{format}/{target}/perceptron"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"condition": CONDITION[1:]}, "condition has shape [95]; expected [96]"),
        ({"noise": NOISE * np.nan}, "noise holds a value that is not finite"),
        ({"condition": np.full(96, 3e38)}, "the result is not finite"),
        ({"steps": 0}, "0 steps"),
        ({"solver": "midpoint"}, "expected one of euler, heun, rk4"),
    ],
)
def test_bad_arguments(path, arguments, words):
    with pytest.raises(Error, match=re.escape(words)):
        FlowHead(path).sample(**{"condition": CONDITION, "noise": NOISE} | arguments)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"flow.cond_proj.weight": None}, "'flow.cond_proj.weight' is missing"),
        ({"flow.layers.0.weight": None}, "unsupported tensor 'flow.layers.1.weight'"),
        ({"flow.in_proj.bias": gaussian(64)}, "unsupported tensor 'flow.in_proj.bias'"),
        ({"flow.out_proj.weight": gaussian(64, 7)}, "has shape [64, 7]; the others imply [7, 64]"),
        ({"flow.time_proj.weight": gaussian(64, 31)}, "expected an even number"),
        ({"flow.in_proj.weight": gaussian(64, 0)}, "flow.in_proj.weight"),
    ],
)
def test_bad_files(changes, words, tmp_path):
    save_tensors(
        {name: each for name, each in (TENSORS | changes).items() if each is not None}, tmp_path / "x"
    )
    with pytest.raises(Error, match=re.escape(words)):
        FlowHead(tmp_path / "x")
