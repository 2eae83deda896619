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
  bool transposed = false;  // layers' matrices are stored [in, out]
};

extern const TensorNames kGgufNames;

// What config.json calls the sizes that families name differently.
struct ConfigKeys {
  const char *hidden, *layers, *heads, *ffn, *context, *eps, *activation;
};

enum class Windows : uint8_t { never, all_layers, by_layer };

struct Family {
  std::string_view model_type;    // in config.json
  std::string_view architecture;  // in GGUF
  const TensorNames& names;
  const ConfigKeys& keys;

  // GPT-2's shape: LayerNorm, learned positions, an ungated GELU, and biases throughout.
  bool classic = false;
  bool qkv_bias = false;
  bool head_norms = false;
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
