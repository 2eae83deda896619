#include <cmath>

#include "loaders/decoder_config.h"
#include "loaders/settings.h"

namespace kernlet {
namespace {

void read_rope(Settings& config, Checkpoint& checkpoint, Decoder& decoder) {
  config.require_unused("rope.dimension_count", decoder.head_dim);
  config.require_unused("rope.scaling.attn_factor", 1);
  const std::string type = config.text("rope.scaling.type", "linear");
  if (type != "linear" && type != "none") {
    fail("unsupported RoPE scaling '", printable(type), "'; expected none, linear, or Llama 3's rope_freqs");
  }
  // A factor of 0 means none.
  const double factor = config.number("rope.scaling.factor", config.number("rope.scale_linear", 0));
  const RopeScaling scaling =
      type == "linear" && factor != 0 ? RopeScaling{RopeScaling::Kind::linear, factor} : RopeScaling{};
  decoder.rope_frequencies = rope_for(decoder, config.number("rope.freq_base", 1e4), scaling);

  // Llama 3's scaling comes worked out, as a divisor for each frequency.
  if (!checkpoint.has("rope_freqs.weight")) return;
  const std::vector<float> divisors = checkpoint.vector("rope_freqs.weight", decoder.head_dim / 2);
  for (size_t pair = 0; pair < divisors.size(); ++pair) {
    require(divisors[pair] * kMaxRopeFrequency >= decoder.rope_frequencies[pair],
            "tensor 'rope_freqs.weight' holds ", divisors[pair], "; expected divisors of about 1 or more");
    decoder.rope_frequencies[pair] /= divisors[pair];
  }
}

void read_experts(Settings& config, const Family& family, Decoder& decoder) {
  if (family.experts == Experts::none) {
    config.require_unused("expert_count", 0);
    return config.require_unused("expert_used_count", 0);
  }
  decoder.experts = config.integer("expert_count", 1, kMaxExperts);
  decoder.experts_used = config.integer("expert_used_count", 1, decoder.experts);
  decoder.normalizes_experts = family.experts != Experts::unnormalized;
  decoder.ffn = config.integer("expert_feed_forward_length", 1, kMaxWidth, decoder.ffn);
  config.require_unused("expert_shared_feed_forward_length", 0);
}

void read_gemma_attention(Settings& config, Decoder& decoder) {
  // The file does not record this. llama.cpp knows the 27B model, whose scale differs, by its layers.
  constexpr int64_t kLayersOf27B = 62;
  if (const int64_t share = decoder.info.hidden_size / decoder.heads; decoder.info.layers == kLayersOf27B)
    decoder.attention_scale = 1 / std::sqrt(static_cast<float>(share));
  decoder.window_rope_frequencies =
      rope_for(decoder, config.number("rope.freq_base_swa", kGemmaWindowTheta), {});
  const char* key = "attention.sliding_window_pattern";
  const bool is_listed = config.value(key).is_array();
  const int64_t window = config.integer("attention.sliding_window", 0, kMaxContext, 0),
                pattern = is_listed ? 1 : config.integer(key, 1, kMaxLayers, kGemmaWindowPattern);
  for (int64_t index = 0; index < decoder.info.layers; ++index) {
    const Json slides =
        is_listed ? config.list(key, decoder.info.layers)[index] : Json((index + 1) % pattern != 0);
    if (!slides.is_boolean()) config.refuse(key, "true or false for each layer");
    if (slides.get<bool>() && window > 0) decoder.layers[index].window = window;
  }
}

}  // namespace

WeightPlan read_gguf_config(const Json& metadata, Checkpoint& checkpoint, Decoder& decoder) {
  Settings general(metadata, "general.");
  const std::string architecture = general.text("architecture");
  const Family& family = architecture == "llama" && metadata.value("llama.expert_count", Json(0)) != 0
                             ? find_family(&Family::model_type, "mixtral")
                             : find_family(&Family::architecture, architecture);
  general.require_unused("type", "model");
  Settings config(metadata, text_of(family.architecture, '.'));
  config.require_unused("attention.causal", true);
  require(checkpoint.has("token_embd.weight"),
          "tensor 'token_embd.weight' is missing; the file may hold only a vocabulary");

  ModelInfo& info = decoder.info;
  info.vocab_size = config.integer("vocab_size", 1, kMaxVocabulary, checkpoint.shape("token_embd.weight")[0]);
  info.hidden_size = config.integer("embedding_length", 1, kMaxWidth);
  info.layers = config.integer("block_count", 1, kMaxLayers);
  info.trained_context = config.integer("context_length", 1, kMaxContext);
  decoder.heads = config.integer("attention.head_count", 1, kMaxHeads);
  decoder.kv_heads = config.integer("attention.head_count_kv", 1, kMaxHeads, decoder.heads);
  decoder.head_dim = config.integer("attention.key_length", 1, kMaxHeadDim, info.hidden_size / decoder.heads);
  config.require_unused("attention.value_length", decoder.head_dim);
  decoder.ffn = config.integer("feed_forward_length", 1, kMaxWidth);
  decoder.eps = static_cast<float>(
      config.number(family.classic ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon"));
  decoder.activation = family.classic || family.gemma ? Activation::gelu_tanh : Activation::silu;
  decoder.pairing = family.gguf_pairing;
  lay_out(family, decoder);
  read_experts(config, family, decoder);
  if (!family.classic) read_rope(config, checkpoint, decoder);
  if (family.gemma) read_gemma_attention(config, decoder);

  if (family.architecture == "llama") {
    const int64_t window = config.integer("attention.sliding_window", 0, kMaxContext, 0);
    for (DecoderLayer& layer : decoder.layers)
      layer.window = window > 0 ? std::optional(window) : std::nullopt;
  }
  // Converters write these, and they have no effect on these families in llama.cpp either.
  for (const char* key : {"rope.scaling.original_context_length", "rope.scaling.finetuned",
                          "use_parallel_residual", "tensor_data_layout"}) {
    config.value(key);
  }
  config.require_all_read();

  const Presence bias = family.classic ? Presence::present : Presence::if_stored;
  return {family, kGgufNames, bias, bias, bias, true};
}

}  // namespace kernlet
