"""Models that come with a tokenizer: one token for each byte, and ChatML's two."""

import json

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from checkpoints import Checkpoint

START, END = "<|im_start|>", "<|im_end|>"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_TOKENS = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "zz", START, END]


def byte_tokenizer():
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(_TOKENS)}, [("z", "z")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([START, END])
    return tokenizer


def save_with_tokenizer(checkpoint, folder, template=TEMPLATE):
    byte_tokenizer().save(str(checkpoint.save(folder) / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": END, "chat_template": template}))
    return folder


GGUF_VOCABULARY = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.tokens": _TOKENS,
    "tokenizer.ggml.token_type": [3 if token in (START, END) else 1 for token in _TOKENS],
    "tokenizer.ggml.merges": ["z z"],
    "tokenizer.ggml.eos_token_id": _TOKENS.index(END),
    "tokenizer.chat_template": TEMPLATE,
}


def babbler(**changes):
    """Random text that depends on all the context. It never ends, since its end token copies the first."""
    checkpoint = Checkpoint.random("llama", vocab_size=len(_TOKENS), **changes)
    checkpoint.tensors["lm_head.weight"][-1] = checkpoint.tensors["lm_head.weight"][0]
    return checkpoint


def reciter(text):
    """Answers any other token with `text`, whose bytes must all differ, and then ends its turn."""
    size = 288
    checkpoint = Checkpoint.random("llama", vocab_size=len(_TOKENS), hidden_size=size, num_hidden_layers=1)
    script = [*byte_tokenizer().encode(text).ids, _TOKENS.index(END)]
    assert len(set(script)) == len(script)
    following = np.full(len(_TOKENS), script[0])
    following[script[:-1]] = script[1:]
    tensors = {name: np.full_like(old, old.ndim == 1) for name, old in checkpoint.tensors.items()}
    tensors["model.embed_tokens.weight"] = np.eye(len(_TOKENS), size, dtype=np.float32)
    tensors["lm_head.weight"][following, np.arange(len(_TOKENS))] = 1
    return Checkpoint(checkpoint.config, tensors)
