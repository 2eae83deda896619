import ml_dtypes
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Gemma3Config, Gemma3ForConditionalGeneration

import kernlet
from checkpoints import CONFIGS, Checkpoint
from comparisons import TOKENS, logits_of, relative_error
from kernlet._hub import locate
from kernlet.cli.options import DEFAULT_MODEL


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values())
    return model.requires_grad_(False)


def their_logits(model, ids):
    return model(torch.tensor(np.array([ids]))).logits[0].numpy()


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        *((family, {}) for family in CONFIGS),
        ("llama", {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu", "num_key_value_heads": 1}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}),
        ("qwen2", {"use_sliding_window": False, "sliding_window": 20, "max_window_layers": 1}),
        ("qwen3", {"attention_bias": True}),
        ("gemma3", {"query_pre_attn_scalar": 20, "sliding_window_pattern": 2, "rope_local_base_freq": 500.0}),
        ("mixtral", {"sliding_window": 20}),
        ("qwen3-moe", {"norm_topk_prob": False, "use_sliding_window": True, "sliding_window": 20}),
        ("olmoe", {"norm_topk_prob": True, "num_key_value_heads": 2}),
        ("smollm3", {"use_sliding_window": True, "sliding_window": 20, "no_rope_layer_interval": 2}),
    ],
)
def test_random_models(family, changes, tmp_path):
    folder = Checkpoint.random(family, **changes).save(tmp_path / "ours")
    model = load(folder)
    expected = their_logits(model, TOKENS)
    # Today's transformers writes a configuration in another form than most published models have.
    model.save_pretrained(tmp_path / "theirs", max_shard_size="100KB")
    for source in (folder, tmp_path / "theirs"):
        assert abs(logits_of(source) - expected).max() < 1e-4


@pytest.mark.parametrize("original_names", [True, False])
def test_gemma_with_a_vision_model_around_it(original_names, tmp_path):
    text = load(Checkpoint.random("gemma3").save(tmp_path / "text"))
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = Gemma3Config(text_config=text.config.to_dict(), vision_config=vision, mm_tokens_per_image=4)
    whole = Gemma3ForConditionalGeneration(config).requires_grad_(False)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.save_pretrained(tmp_path / "whole", save_original_format=original_names)
    assert abs(logits_of(tmp_path / "whole") - their_logits(whole, TOKENS)).max() < 1e-4


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        (DEFAULT_MODEL, [{"role": "user", "content": "Tell me a long story about a café in Kyōto."}]),
        ("distilbert/distilgpt2", "The history of the printing press begins"),
    ],
)
def test_a_real_model(name, prompt):
    try:
        folder = locate(name)
    except kernlet.Error as error:
        # Not every mirror of the hub has the chat model. DistilGPT2 is always required.
        if name == DEFAULT_MODEL and "cannot be downloaded" in str(error):
            pytest.skip(str(error))
        raise
    theirs, tokenizer = load(folder), AutoTokenizer.from_pretrained(folder)
    if isinstance(prompt, str):
        ids = tokenizer.encode(prompt)
    else:
        ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]
    whole = theirs.generate(torch.tensor([ids]), max_new_tokens=64, do_sample=False)[0].tolist()
    assert len(whole) == len(ids) + 64

    generation = kernlet.LanguageModel(name).generate(prompt, 64, kv="f32")
    assert "".join(generation) == tokenizer.decode(whole[len(ids) :])
    assert generation.ids == whole[len(ids) :]
    assert relative_error(logits_of(folder, whole), their_logits(theirs, whole)) < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_torch_tensors_go_in_and_out(dtype):
    torch.manual_seed(0)
    x, matrix = torch.randn(40, 7).to(dtype).T, torch.randn(33, 40).to(dtype)
    weights, out = kernlet.Weights(matrix), torch.empty(33, 7).T
    kernlet.linear(x, weights, out=out)
    assert relative_error(out.numpy(), (x.double() @ matrix.double().T).numpy()) < 1e-5

    expected = out.to(dtype)
    narrow = torch.empty_like(expected)
    result = kernlet.linear(x, weights, out=narrow)
    assert torch.equal(narrow, expected)
    assert (result.dtype == ml_dtypes.bfloat16) == (dtype == torch.bfloat16)


def test_a_tensor_that_torch_will_not_export_says_why():
    with pytest.raises(kernlet.Error, match="gradient"):
        kernlet.exp(torch.ones(3, requires_grad=True))
