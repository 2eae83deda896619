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
                             .down = "ffn_down",
                             .attention_post_norm = "post_attention_norm",
                             .ffn_pre_norm = "ffn_norm",
                             .ffn_post_norm = "post_ffw_norm"};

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
                                  .down = "mlp.down_proj",
                                  .attention_post_norm = "post_attention_layernorm",
                                  .ffn_pre_norm = "pre_feedforward_layernorm",
                                  .ffn_post_norm = "post_feedforward_layernorm"};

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
constexpr ConfigKeys kGemmaKeys{"hidden_size",       "num_hidden_layers",       "num_attention_heads",
                                "intermediate_size", "max_position_embeddings", "rms_norm_eps",
                                "hidden_activation"};
constexpr ConfigKeys kQwenMoeKeys{"hidden_size",
                                  "num_hidden_layers",
                                  "num_attention_heads",
                                  "moe_intermediate_size",
                                  "max_position_embeddings",
                                  "rms_norm_eps",
                                  "hidden_act"};
constexpr ConfigKeys kGpt2Keys{
    "n_embd", "n_layer", "n_head", "n_inner", "n_positions", "layer_norm_epsilon", "activation_function"};

// SmolLM and SmolLM2 are "llama" in both kinds of file, and Mistral and Mixtral are in GGUF.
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
     .defaults = R"({"rope_theta": 2e6, "tie_word_embeddings": true, "sliding_window": null})",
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
     .defaults = R"({"head_dim": 128})",
     .query_key_norms = QueryKeyNorms::each_head,
     .windows = Windows::by_layer},
    {.model_type = "gemma3_text",
     .architecture = "gemma3",
     .names = kLlamaNames,
     .keys = kGemmaKeys,
     .defaults =
         R"({"vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
                     "max_position_embeddings": 131072, "hidden_activation": "gelu_pytorch_tanh",
                     "rope_theta": 1e6, "tie_word_embeddings": true})",
     .gemma = true,
     .query_key_norms = QueryKeyNorms::each_head,
     .windows = Windows::by_pattern},
    {.model_type = "mixtral",
     .architecture = "llama",
     .names = kLlamaNames,
     .keys = kLlamaKeys,
     .defaults = R"({"rope_theta": 1e6, "rms_norm_eps": 1e-5, "sliding_window": null})",
     .experts = Experts::always_normalized,
     .windows = Windows::all_layers,
     .gguf_pairing = RopePairing::interleaved},
    {.model_type = "qwen3_moe",
     .architecture = "qwen3moe",
     .names = kLlamaNames,
     .keys = kQwenMoeKeys,
     .query_key_norms = QueryKeyNorms::each_head,
     .experts = Experts::normalized,
     .windows = Windows::all_layers_if_used},
    {.model_type = "olmoe",
     .architecture = "olmoe",
     .names = kLlamaNames,
     .keys = kLlamaKeys,
     .defaults = R"({"rms_norm_eps": 1e-5})",
     .query_key_norms = QueryKeyNorms::all_heads,
     .experts = Experts::unnormalized},
    {.model_type = "gpt2",
     .architecture = "gpt2",
     .names = kGpt2Names,
     .keys = kGpt2Keys,
     .defaults = R"({"tie_word_embeddings": true})",
     .classic = true},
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
