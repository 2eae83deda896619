#include <cmath>

#include "loaders/decoder_config.h"
#include "loaders/settings.h"

namespace kernlet {
namespace {

// Settings that change what transformers computes, in ways that the decoder does not have.
void refuse_unsupported_features(Settings& config) {
  config.require_unused("quantization_config");
  config.require_unused("attn_logit_softcapping");
  config.require_unused("final_logit_softcapping");
  config.require_unused("partial_rotary_factor", 1);
  config.require_unused("rope_interleaved", false);
  config.require_unused("is_causal", true);
  config.require_unused("use_bidirectional_attention", false);
  config.require_unused("add_cross_attention", false);
  config.require_unused("scale_attn_weights", true);
  config.require_unused("scale_attn_by_inverse_layer_idx", false);
  config.require_unused("pruned_heads", Json::object());
  config.require_unused("dual_chunk_attention_config");
  config.require_unused("clip_qkv");
  config.require_unused("decoder_sparse_step", 1);
  config.require_unused("mlp_only_layers", Json::array());
}

Activation read_activation(Settings& config, const Family& family) {
  const std::string name = config.text(family.keys.activation, family.classic ? "gelu_new" : "silu");
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::gelu_tanh;
  config.refuse(family.keys.activation, "silu, gelu, gelu_new or gelu_pytorch_tanh");
}

std::vector<double> read_frequencies(Settings& config, const char* key, double outer_theta,
                                     const Decoder& decoder) {
  if (config.has(key) && !config.value(key).is_object()) config.refuse(key, "an object");
  return concerning(key, [&] {
    Settings rope(config.value(key));
    const std::string type = rope.text("rope_type", rope.text("type", "default"));
    RopeScaling scaling;
    if (type == "linear") {
      scaling = {RopeScaling::Kind::linear, rope.number("factor")};
      rope.value("original_max_position_embeddings");  // sometimes written, and of no effect
    } else if (type == "llama3") {
      scaling = {RopeScaling::Kind::llama3, rope.number("factor"), rope.number("low_freq_factor"),
                 rope.number("high_freq_factor"), rope.number("original_max_position_embeddings")};
    } else if (type != "default") {
      fail("unsupported RoPE scaling '", printable(type), "'; expected default, linear or llama3");
    }
    rope.require_unused("partial_rotary_factor", 1);
    const double theta = rope.number("rope_theta", outer_theta);
    rope.require_all_read();
    return rope_for(decoder, theta, scaling);
  });
}

// Older files have rope_theta and rope_scaling; transformers 5 puts both in rope_parameters, and Gemma's once
// for each type of layer.
void read_rope(Settings& config, const Family& family, Decoder& decoder) {
  const double theta = config.number("rope_theta", 1e4);
  if (family.gemma) {
    if (config.has("rope_parameters") && !config.value("rope_parameters").is_object())
      config.refuse("rope_parameters", "an object");
    Settings by_type(config.value("rope_parameters"));
    decoder.rope_frequencies = read_frequencies(by_type, "full_attention", theta, decoder);
    decoder.window_rope_frequencies = read_frequencies(
        by_type, "sliding_attention", config.number("rope_local_base_freq", kGemmaWindowTheta), decoder);
    concerning("rope_parameters", [&] { by_type.require_all_read(); });
  }
  if (config.has("rope_scaling") || !family.gemma) {
    decoder.rope_frequencies = read_frequencies(
        config, config.has("rope_scaling") ? "rope_scaling" : "rope_parameters", theta, decoder);
  }

  const Json& rotating = config.list("no_rope_layers", decoder.info.layers);
  if (family.unrotated_interval == 0) return config.require_unused("no_rope_layers");
  const int64_t interval = config.integer("no_rope_layer_interval", 1, kMaxLayers, family.unrotated_interval);
  for (int64_t index = 0; index < decoder.info.layers; ++index) {
    if (!rotating.is_null() && rotating[index] != 0 && rotating[index] != 1)
      config.refuse("no_rope_layers", "zeros and ones");
    // Despite its name, the list holds 1 for a layer that does rotate.
    decoder.layers[index].rotates = rotating.is_null() ? (index + 1) % interval != 0 : rotating[index] == 1;
  }
}

void read_windows(const Json& values, Settings& config, const Family& family, Decoder& decoder) {
  if (family.windows == Windows::never) config.require_unused("sliding_window");
  // A missing window is transformers' default, and a null one is none.
  const bool is_smollm3 = family.unrotated_interval > 0;
  const bool has_window = config.has("sliding_window") || !values.contains("sliding_window");
  const bool enabled =
      has_window && family.windows != Windows::never &&
      (family.windows < Windows::all_layers_if_used || config.flag("use_sliding_window", false));
  const Json& types = config.list("layer_types", decoder.info.layers);
  for (int64_t index = 0; index < decoder.info.layers; ++index) {
    DecoderLayer& layer = decoder.layers[index];
    bool slides = enabled;
    if (enabled && family.windows == Windows::by_pattern) {
      slides =
          (index + 1) % config.integer("sliding_window_pattern", 1, kMaxLayers, kGemmaWindowPattern) != 0;
    } else if (enabled && family.windows == Windows::by_layer) {
      slides = is_smollm3 ? !layer.rotates : index >= config.integer("max_window_layers", 0, kMaxLayers, 28);
    }
    if (!types.is_null()) {
      slides = types[index] == "sliding_attention";
      if (slides ? !enabled : types[index] != "full_attention") {
        config.refuse("layer_types", "full_attention, or sliding_attention with a window in use");
      }
    }
    if (slides) layer.window = config.integer("sliding_window", 1, kMaxContext, 4096);
  }
}

void read_experts(Settings& config, const Family& family, Decoder& decoder) {
  decoder.experts =
      config.integer(config.has("num_experts") ? "num_experts" : "num_local_experts", 1, kMaxExperts);
  decoder.experts_used = config.integer("num_experts_per_tok", 1, decoder.experts);
  decoder.normalizes_experts =
      family.experts == Experts::always_normalized || config.flag("norm_topk_prob", false);
}

Presence present_if(bool condition) { return condition ? Presence::present : Presence::absent; }

}  // namespace

WeightPlan read_hugging_face_config(const Json& given, Decoder& decoder) {
  const Family& family = find_family(&Family::model_type, Settings(given).text("model_type"));
  Json values = Json::parse(family.defaults);
  values.update(given);
  Settings config(values);
  refuse_unsupported_features(config);

  const ConfigKeys& keys = family.keys;
  ModelInfo& info = decoder.info;
  info.vocab_size = config.integer("vocab_size", 1, kMaxVocabulary);
  info.hidden_size = config.integer(keys.hidden, 1, kMaxWidth);
  info.layers = config.integer(keys.layers, 1, kMaxLayers);
  info.trained_context = config.integer(keys.context, 1, kMaxContext);
  decoder.heads = config.integer(keys.heads, 1, kMaxHeads);
  decoder.kv_heads = config.integer("num_key_value_heads", 1, kMaxHeads, decoder.heads);
  decoder.head_dim = config.integer("head_dim", 1, kMaxHeadDim, info.hidden_size / decoder.heads);
  decoder.ffn = config.integer(keys.ffn, 1, kMaxWidth,
                               family.classic ? std::optional(4 * info.hidden_size) : std::nullopt);
  decoder.eps = static_cast<float>(config.number(keys.eps, family.classic ? 1e-5 : 1e-6));
  decoder.activation = read_activation(config, family);
  lay_out(family, decoder);
  if (!family.classic) read_rope(config, family, decoder);
  read_windows(values, config, family, decoder);
  if (family.experts != Experts::none) read_experts(config, family, decoder);
  if (family.gemma) {
    const double scalar = config.number("query_pre_attn_scalar", 256);
    if (scalar < 1) config.refuse("query_pre_attn_scalar", "1 or more");
    decoder.attention_scale = static_cast<float>(1 / std::sqrt(scalar));
  }

  const bool attention_bias = family.classic || config.flag("attention_bias", false);
  return {family,
          family.names,
          present_if(attention_bias || family.qkv_bias),
          present_if(attention_bias && !family.qkv_bias),
          present_if(family.classic || config.flag("mlp_bias", false)),
          config.flag("tie_word_embeddings", false),
          family.gemma ? 1.0F : 0.0F};
}

}  // namespace kernlet
