"""What llama.cpp makes of a GGUF file."""

import ctypes

import llama_cpp
import numpy as np

from kernlet.bench.peers.llama_cpp import on_the_cpu


def logits(path, ids):
    """For every position, with f32 keys and values."""
    model = llama_cpp.llama_model_load_from_file(bytes(path), on_the_cpu(llama_cpp))
    assert model
    settings = llama_cpp.llama_context_default_params()
    settings.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
    settings.type_k = settings.type_v = llama_cpp.GGML_TYPE_F32
    settings.n_threads = settings.n_threads_batch = 1
    context = llama_cpp.llama_init_from_model(model, settings)
    size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    rows = []
    for token in ids:
        held = (ctypes.c_int32 * 1)(token)
        assert llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(held, 1)) == 0
        rows.append(np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), (size,)).copy())
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return np.stack(rows)


def token_ids(path, texts):
    vocabulary = llama_cpp.Llama(str(path), vocab_only=True, verbose=False)
    return [vocabulary.tokenize(text.encode(), add_bos=True, special=True) for text in texts]


def quantize(source, destination, file_type):
    """What llama-quantize does."""
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{file_type.upper()}")
    assert llama_cpp.llama_model_quantize(bytes(source), bytes(destination), ctypes.byref(settings)) == 0
    return destination
