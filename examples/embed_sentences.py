"""Ranks sentences by how near each is to the first, with all-MiniLM-L6-v2."""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import kernlet

MODEL = "Xenova/all-MiniLM-L6-v2"

sentences = sys.argv[1:] or [
    "Why is the sky blue?",
    "Bread needs yeast.",
    "Air scatters short waves of light.",
]
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.enable_padding()
encodings = tokenizer.encode_batch(sentences)
ids, mask = np.array([each.ids for each in encodings]), np.array([each.attention_mask for each in encodings])

session = kernlet.onnx.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
(hidden,) = session.run(
    None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
)

embeddings = (hidden * mask[..., None]).sum(axis=1)
embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
for cosine, sentence in sorted(zip(embeddings @ embeddings[0], sentences, strict=True), reverse=True):
    print(f"{cosine:6.3f}  {sentence}")
