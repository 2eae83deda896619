import numpy as np
import pytest
import torch
from transformers import MambaForCausalLM

import kernlet
import llama_cpp_oracle
from comparisons import TOKENS, gaussian, logits_of, relative_error
from kernlet.bench import suite
from kernlet.bench.workloads import policy
from kernlet.bench.workloads.policy_flow import torch_head
from kernlet.bench.workloads.random_heads import flow_tensors, save_tensors, write_mamba_gguf
from mambas import CONFIG, small_mamba


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"use_bias": True, "use_conv_bias": False, "tie_word_embeddings": False},
        {"expand": 3, "hidden_size": 50, "state_size": 5, "conv_kernel": 2, "layer_norm_epsilon": 0.01},
        {"hidden_size": 768, "time_step_rank": 48, "num_hidden_layers": 6},
    ],
)
def test_mamba_agrees_with_transformers(changes, device, tmp_path):
    folder = small_mamba(**changes).save(tmp_path / "ours")
    model, report = MambaForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values())
    model.requires_grad_(False).save_pretrained(tmp_path / "theirs")
    expected = model(torch.tensor(TOKENS[None])).logits[0].numpy()
    for source in (folder, tmp_path / "theirs"):
        assert abs(logits_of(source, device=device) - expected).max() < 1e-4

    embeddings = gaussian(20, model.config.hidden_size)
    states = model.backbone(inputs_embeds=torch.tensor(embeddings)[None]).last_hidden_state[0].numpy()
    assert (
        abs(kernlet.LanguageModel(folder, device=device).session().hidden(embeddings) - states).max() < 1e-4
    )


def test_mamba_agrees_with_llama_cpp(tmp_path):
    write_mamba_gguf(tmp_path / "f32.gguf", CONFIG)
    assert (
        abs(logits_of(tmp_path / "f32.gguf") - llama_cpp_oracle.logits(tmp_path / "f32.gguf", TOKENS)).max()
        < 1e-3
    )
    quantized = llama_cpp_oracle.quantize(tmp_path / "f32.gguf", tmp_path / "q8_0.gguf", "q8_0")
    assert relative_error(logits_of(quantized), llama_cpp_oracle.logits(quantized, TOKENS)) < 0.02


@pytest.mark.parametrize("solver", ["euler", "heun", "rk4"])
def test_the_flow_head_agrees_with_its_definition_in_pytorch(solver, device, tmp_path):
    tensors = flow_tensors(action=32, condition=768, hidden=256, time=128, layers=4)
    save_tensors(tensors, tmp_path / "head.safetensors")
    condition, noise, h = gaussian(768), gaussian(32), 0.1
    velocity, x = (
        torch_head(torch, tensors, torch.float64)(torch.tensor(condition).double()),
        torch.tensor(noise).double(),
    )
    for t in np.arange(10) * h:
        k1 = velocity(x, t)
        k2 = velocity(x + h / 2 * k1, t + h / 2)
        k3 = velocity(x + h / 2 * k2, t + h / 2)
        slopes = {
            "euler": k1,
            "heun": (k1 + velocity(x + h * k1, t + h)) / 2,
            "rk4": (k1 + 2 * k2 + 2 * k3 + velocity(x + h * k3, t + h)) / 6,
        }
        x = x + h * slopes[solver]
    action = kernlet.FlowHead(tmp_path / "head.safetensors", device=device).sample(
        condition, noise, 10, solver
    )
    assert abs(action - x.numpy()).max() < 1e-5


def test_the_benchmark_gives_both_sides_the_same_flow_head(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (case,) = (case for case in suite.load("policy", [1]).cases if case.name.startswith("policy/flow-head"))
    policy.stage(case)
    ours, theirs = (policy.prepare(case, contestant).output() for contestant in ("kernlet", *case.peers))
    assert relative_error(ours, theirs) < 1e-5
