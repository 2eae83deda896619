"""The CUDA back end from Python. Most of these need a GPU; tests/cuda/ runs the same kernels without one."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16

import kernlet
from command import run
from comparisons import TOKENS, gaussian, logits_of, relative_error
from kernlet import DiffusionPolicy, Error, FlowHead, LanguageModel
from kernlet.bench.workloads.random_heads import flow_tensors, save_tensors
from mambas import small_mamba
from policy_checkpoints import CAMERA, STATE, PolicyCheckpoint
from text_models import save_with_tokenizer

HIDDEN = {"CUDA_VISIBLE_DEVICES": ""}
REASONS = "this build of Kernlet has no CUDA|no NVIDIA driver is installed|the driver finds no device"

X, IMAGE, ROWS = gaussian(2, 12, 9), gaussian(2, 3, 9, 11), gaussian(5, 12)
Q, KEYS = gaussian(2, 4, 3, 16), gaussian(2, 2, 7, 16)
# Each is a function that both devices have, then its arguments.
CALLS = [
    ("conv1d", X, gaussian(5, 12, 3), gaussian(5), 2, 1),
    ("conv_transpose1d", X, gaussian(12, 5, 4).astype(bfloat16), None, 2, 1),
    ("conv2d", IMAGE, gaussian(6, 3, 3, 2), gaussian(6), 2, 1),
    ("max_pool2d", IMAGE, 3, 2, 1),
    ("max_pool2d", IMAGE, 2),
    ("causal_conv1d", X, gaussian(9, 4), gaussian(9)),
    (
        "selective_scan",
        ROWS,
        abs(ROWS),
        -abs(gaussian(4, 12)),
        gaussian(5, 4),
        gaussian(5, 4, seed=1),
        ROWS[0],
    ),
    ("rms_norm", X, gaussian(9), 0.1),
    ("layer_norm", X, gaussian(9), gaussian(9, seed=1), 0.1),
    ("group_norm", IMAGE, 3, gaussian(3), gaussian(3, seed=1), 0.1),
    ("softmax", X[:, ::-1], 1),
    *((name, X) for name in ("silu", "mish", "softplus", "gelu")),
    ("gelu", X, "tanh"),
    ("gated_activation", X, X[::-1], "gelu"),
    ("film", X, gaussian(2, 12), gaussian(12)),
    ("rope", KEYS[0], kernlet.rope_frequencies(16), 1000),
    ("attention", Q, KEYS, KEYS[::-1], gaussian(3, 7) > -1, True, 2, 0.3, 5.0, 4),
]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    save_tensors(
        flow_tensors(action=7, condition=96, hidden=64, time=32, layers=2), folder / "head.safetensors"
    )
    return {
        FlowHead: folder / "head.safetensors",
        LanguageModel: save_with_tokenizer(small_mamba(), folder / "mamba"),
        DiffusionPolicy: PolicyCheckpoint.random(camera=True).save(folder / "policy"),
    }


def test_an_unknown_device_is_refused_with_the_valid_names(sources):
    for kind, source in sources.items():
        for device in ("metal", "cuda:1", None):
            with pytest.raises(Error, match=f"device is {device!r}; expected one of cpu, cuda"):
                kind(source, device=device)


def test_without_a_gpu_nothing_falls_back_to_the_cpu(sources):
    if "unavailable" not in json.loads(run("info", "--json")[0])["cuda"]:
        pytest.skip("there is a GPU")
    for kind, source in sources.items():
        with pytest.raises(Error, match=REASONS):
            kind(source, device="cuda")
    for name, *arguments in CALLS:
        with pytest.raises(Error, match=REASONS):
            getattr(kernlet.cuda, name)(*arguments)


def test_the_commands_say_why_there_is_no_gpu(sources):
    reason = json.loads(run("info", "--json", environment=HIDDEN)[0])["cuda"]["unavailable"]
    assert reason.startswith(tuple(REASONS.split("|")))
    for command in (["check"], ["bench", "policy"], ["run", sources[LanguageModel], "-p", "Hi"]):
        assert reason in " ".join(run(*command, "--device", "cuda", status=1, environment=HIDDEN)[1].split())


def test_the_commands_cover_the_gpu(gpu, sources):
    info = json.loads(run("info", "--json")[0])
    assert info["cuda"] == kernlet.cuda.device_info() and set(info["cuda_kernels"].values()) == {"cuda"}
    rows = run("check", "--device", "cuda")[0].splitlines()[1:]
    assert [row.split()[0] for row in rows if row.endswith(" ok")] == list(info["cuda_kernels"])
    command = ["run", sources[LanguageModel], "-p", "Hi", "-n", 20, "--raw", "--device"]
    assert run(*command, "cuda")[0] == run(*command, "cpu")[0]


@pytest.mark.parametrize("call", CALLS, ids=[call[0] for call in CALLS])
def test_a_kernel_agrees_with_the_cpus(gpu, call):
    name, *arguments = call
    expected, result = (getattr(module, name)(*arguments) for module in (kernlet, kernlet.cuda))
    assert "/cuda" in kernlet.last_path()
    if isinstance(result, tuple):
        expected, result = np.concatenate(expected), np.concatenate(result)
    assert relative_error(result, expected) < 1e-5


def test_the_kernels_that_take_other_arguments_than_the_cpus(gpu):
    weight, bias, out = gaussian(7, 9), gaussian(7), np.empty((2, 12, 7), np.float32)
    assert kernlet.cuda.linear(X, weight, bias, out=out) is out
    assert relative_error(out, X @ weight.T + bias) < 1e-5
    assert (kernlet.cuda.round_to_bf16(X) == X.astype(bfloat16)).all()
    cache, queries, keys = kernlet.KvCache(2, 16, 7, "f32"), gaussian(3, 4, 16), gaussian(7, 2, 16)
    cache.append(keys, keys[::-1])
    expected = kernlet.cached_attention(queries, cache, scale=0.5, window=4)
    assert (
        relative_error(
            kernlet.cuda.cached_attention(queries, keys, keys[::-1], scale=0.5, window=4), expected
        )
        < 1e-5
    )


@pytest.mark.parametrize("weights", ["f32", "bf16"])
def test_the_models_agree_with_the_cpu(gpu, sources, weights):
    frame = np.random.default_rng(0).integers(0, 256, (40, 36, 3), np.uint8)

    def results(device):
        policy = DiffusionPolicy(sources[DiffusionPolicy], weights, device)
        policy.reset(0)
        return (
            logits_of(sources[LanguageModel], weights=weights, device=device),
            FlowHead(sources[FlowHead], weights, device).sample(gaussian(96), gaussian(7), 10, "rk4"),
            policy.sample(gaussian(policy.condition_size), seed=1),
            [policy.act({STATE: [1, 200, tick], CAMERA: frame + tick}) for tick in range(6)],
        )

    for own, expected in zip(results("cuda"), results("cpu"), strict=True):
        assert relative_error(own, expected) < 1e-4


def test_threads_share_a_model(gpu, sources):
    model = LanguageModel(sources[LanguageModel], device="cuda")

    def last_logits(chunk):
        session = model.session()
        return [session.feed(TOKENS[first : first + chunk]) for first in range(0, len(TOKENS), chunk)][-1]

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(last_logits, [1, 1, 2, 7, 150, 1])
    assert all((other == first).all() for other in others)
