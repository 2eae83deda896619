#include "support/random_decoder.h"

namespace kernlet {

std::shared_ptr<Decoder> random_decoder(DecoderKind kind, const std::vector<Format>& formats) {
  const bool classic = kind == DecoderKind::classic;
  constexpr int64_t kHidden = 256, kVocabulary = 100;
  auto decoder = std::make_shared<Decoder>();
  decoder->info = {"test", kVocabulary, kHidden, 2, 600, 0};
  decoder->heads = 8;
  decoder->kv_heads = classic ? 8 : 2;
  decoder->head_dim = 32;
  decoder->ffn = 512;
  decoder->norm = classic ? NormKind::layer : NormKind::rms;
  decoder->eps = 1e-5F;
  decoder->activation = classic ? Activation::gelu_tanh : Activation::silu;
  decoder->rope_frequencies.resize(classic ? 0 : 16);
  rope_frequencies(1e4, {}, decoder->rope_frequencies);

  if (kind == DecoderKind::post_norms) {
    decoder->embedding_scale = 16;
    decoder->attention_scale = 0.1F;
    decoder->window_rope_frequencies.resize(16);
    rope_frequencies(100, {}, decoder->window_rope_frequencies);
  } else if (kind == DecoderKind::experts) {
    decoder->ffn = 256;
    decoder->experts = 5;
    decoder->experts_used = 3;
  }

  uint64_t seed = 0;
  const auto norm = [&](int64_t length) {
    // Random blocks are large, so small norms keep the activations finite.
    Norm made{gaussian_floats(length, ++seed, 0.01F), {}};
    if (classic) made.bias = gaussian_floats(length, ++seed, 0.01F);
    return made;
  };
  size_t turn = 0;
  const auto dense = [&](int64_t rows, int64_t columns) {
    seed += 2;
    return Dense{random_weights(formats[turn++ % formats.size()], rows, columns, seed),
                 gaussian_floats(rows, seed - 1)};
  };
  decoder->embedding = decoder->head = dense(kVocabulary, kHidden).weights;
  if (classic) decoder->positions = dense(600, kHidden).weights;
  decoder->final_norm = norm(kHidden);
  decoder->layers.resize(2);
  for (DecoderLayer& layer : decoder->layers) {
    layer.attention_norm = norm(kHidden);
    layer.query = dense(kHidden, kHidden);
    layer.key = dense(decoder->kv_heads * 32, kHidden);
    layer.value = dense(decoder->kv_heads * 32, kHidden);
    layer.output = dense(kHidden, kHidden);
    layer.ffn_norm = norm(kHidden);
    layer.experts.resize(decoder->experts);
    if (decoder->experts > 0) layer.router = random_weights(Format::f32, decoder->experts, kHidden, ++seed);
    for (FeedForward& ffn : layer.experts.empty() ? std::span(&layer.ffn, 1) : std::span(layer.experts)) {
      ffn.up = dense(decoder->ffn, kHidden);
      ffn.down = dense(kHidden, decoder->ffn);
      if (!classic) ffn.gate = dense(decoder->ffn, kHidden);
    }
    layer.rotates = !classic;
    if (classic) continue;
    layer.query_norm.weight = gaussian_floats(decoder->experts > 0 ? kHidden : 32, ++seed);
    layer.key_norm.weight = gaussian_floats(decoder->experts > 0 ? decoder->kv_heads * 32 : 32, ++seed);
    if (kind != DecoderKind::post_norms) continue;
    layer.attention_post_norm = norm(kHidden);
    layer.ffn_post_norm = norm(kHidden);
  }
  decoder->layers[0].window = 20;
  return decoder;
}

std::vector<int32_t> random_ids(const Decoder& decoder, int64_t count) {
  Inputs inputs(0);
  std::vector<int32_t> ids(count);
  for (int32_t& id : ids) id = static_cast<int32_t>(inputs.between(0, decoder.info.vocab_size - 1));
  return ids;
}

Floats feed(DecoderState& state, const Decoder& decoder, std::span<const int32_t> ids) {
  Floats logits(ids.size() * decoder.info.vocab_size);
  state.run({ids}, DecoderState::Output::logits, logits, {});
  return logits;
}

}  // namespace kernlet
