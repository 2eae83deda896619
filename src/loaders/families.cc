#include "loaders/families.h"

#include <set>

#include "formats/stored_tensor.h"

namespace kernlet {

const TensorNames kGgufNames{.prefix = "",
                             .embedding = "token_embd",
                             .positions = "position_embd",
                             .final_norm = "output_norm",
                             .head = "output",
                             .layer = "blk.",
                             .attention_norm = "attn_norm",
                             .qkv = "attn_qkv",
                             .query = "attn_q",
                             .key = "attn_k",
                             .value = "attn_v",
                             .query_norm = "attn_q_norm",
                             .key_norm = "attn_k_norm",
                             .output = "attn_output",
                             .ffn_norm = "ffn_norm",
                             .gate = "ffn_gate",
                             .up = "ffn_up",
                             .down = "ffn_down"};

namespace {

constexpr TensorNames kLlamaNames{.prefix = "model.",
                                  .embedding = "embed_tokens",
                                  .positions = "",
                                  .final_norm = "norm",
                                  .head = "lm_head",
                                  .layer = "layers.",
                                  .attention_norm = "input_layernorm",
                                  .qkv = "",
                                  .query = "self_attn.q_proj",
                                  .key = "self_attn.k_proj",
                                  .value = "self_attn.v_proj",
                                  .query_norm = "self_attn.q_norm",
                                  .key_norm = "self_attn.k_norm",
                                  .output = "self_attn.o_proj",
                                  .ffn_norm = "post_attention_layernorm",
                                  .gate = "mlp.gate_proj",
                                  .up = "mlp.up_proj",
                                  .down = "mlp.down_proj"};

constexpr TensorNames kGpt2Names{.prefix = "transformer.",
                                 .embedding = "wte",
                                 .positions = "wpe",
                                 .final_norm = "ln_f",
                                 .head = "lm_head",
                                 .layer = "h.",
                                 .attention_norm = "ln_1",
                                 .qkv = "attn.c_attn",
                                 .query = "",
                                 .key = "",
                                 .value = "",
                                 .query_norm = "",
                                 .key_norm = "",
                                 .output = "attn.c_proj",
                                 .ffn_norm = "ln_2",
                                 .gate = "",
                                 .up = "mlp.c_fc",
                                 .down = "mlp.c_proj",
                                 .transposed = true};

constexpr ConfigKeys kLlamaKeys{"hidden_size",       "num_hidden_layers",       "num_attention_heads",
                                "intermediate_size", "max_position_embeddings", "rms_norm_eps",
                                "hidden_act"};
constexpr ConfigKeys kGpt2Keys{
    "n_embd", "n_layer", "n_head", "n_inner", "n_positions", "layer_norm_epsilon", "activation_function"};

// SmolLM and SmolLM2 are "llama" in both kinds of file, and Mistral is in GGUF.
constexpr Family kFamilies[] = {
    {.model_type = "llama",
     .architecture = "llama",
     .names = kLlamaNames,
     .keys = kLlamaKeys,
     .gguf_pairing = RopePairing::interleaved},
    {.model_type = "mistral",
     .architecture = "llama",
     .names = kLlamaNames,
     .keys = kLlamaKeys,
     .windows = Windows::all_layers},
    {.model_type = "smollm3",
     .architecture = "smollm3",
     .names = kLlamaNames,
     .keys = kLlamaKeys,
     .windows = Windows::by_layer,
     .unrotated_interval = 4,
     .gguf_pairing = RopePairing::interleaved},
    {.model_type = "qwen2",
     .architecture = "qwen2",
     .names = kLlamaNames,
     .keys = kLlamaKeys,
     .qkv_bias = true,
     .windows = Windows::by_layer},
    {.model_type = "qwen3",
     .architecture = "qwen3",
     .names = kLlamaNames,
     .keys = kLlamaKeys,
     .head_norms = true,
     .windows = Windows::by_layer},
    {.model_type = "gpt2", .architecture = "gpt2", .names = kGpt2Names, .keys = kGpt2Keys, .classic = true},
};

}  // namespace

const Family& find_family(std::string_view Family::*field, std::string_view name) {
  std::set<std::string_view> known{kMambaFamily};
  for (const Family& family : kFamilies) {
    if (family.*field == name) return family;
    known.insert(family.*field);
  }
  fail("unsupported architecture '", printable(name), "'; expected one of ",
       join(known, [](auto text) { return text; }));
}

}  // namespace kernlet
