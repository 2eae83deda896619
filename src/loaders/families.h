#pragma once

#include <string_view>

#include "kernlet/rope.h"

namespace kernlet {

// What a checkpoint calls each part of a decoder, less ".weight" or ".bias". A layer's parts follow
// `layer`, its number and a dot. An empty name is a part that such checkpoints never have.
struct TensorNames {
  std::string_view prefix;  // may be missing from all but the head
  std::string_view embedding, positions, final_norm, head, layer;
  std::string_view attention_norm, qkv, query, key, value, query_norm, key_norm, output;
  std::string_view ffn_norm, gate, up, down;
  // Where a family has norms after its blocks too, all three of these are in use, and `ffn_norm` is not.
  std::string_view attention_post_norm = {}, ffn_pre_norm = {}, ffn_post_norm = {};
  bool transposed = false;  // layers' matrices are stored [in, out]
};

extern const TensorNames kGgufNames;

// What config.json calls the sizes that families name differently.
struct ConfigKeys {
  const char *hidden, *layers, *heads, *ffn, *context, *eps, *activation;
};

// The last two hold only with use_sliding_window.
enum class Windows : uint8_t { never, all_layers, by_pattern, all_layers_if_used, by_layer };

enum class QueryKeyNorms : uint8_t { none, each_head, all_heads };

// Whether the chosen experts' weights are scaled to add up to 1. Unless they always are, config.json says for
// itself, and this is for a GGUF file.
enum class Experts : uint8_t { none, always_normalized, normalized, unnormalized };

struct Family {
  std::string_view model_type;    // in config.json
  std::string_view architecture;  // in GGUF
  const TensorNames& names;
  const ConfigKeys& keys;

  // What transformers takes for keys that config.json leaves out, where that is not as in Llama.
  const char* defaults = "{}";

  // GPT-2's shape: LayerNorm, learned positions, an ungated GELU, and biases throughout.
  bool classic = false;
  // Gemma's: scaled embeddings, norms after the blocks too, a gated GELU, and a RoPE of their own for layers
  // with a window. Hugging Face's files hold each norm's weight less 1.
  bool gemma = false;
  bool qkv_bias = false;
  QueryKeyNorms query_key_norms = QueryKeyNorms::none;
  Experts experts = Experts::none;
  Windows windows = Windows::never;
  // Every layer of this many has no RoPE, unless the configuration lists them.
  int64_t unrotated_interval = 0;
  // llama.cpp's converter permutes Q and K for some families. Hugging Face's are always in halves.
  RopePairing gguf_pairing = RopePairing::halves;
};

// The one family that is not a decoder. Both kinds of file call it this.
inline constexpr const char* kMambaFamily = "mamba";

// `field` is Family::model_type or Family::architecture. Throws, listing them, for any other name.
const Family& find_family(std::string_view Family::*field, std::string_view name);

}  // namespace kernlet
