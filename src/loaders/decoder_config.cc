#include "loaders/decoder_config.h"

#include <cmath>

namespace kernlet {

void lay_out(const Family& family, Decoder& decoder) {
  require(decoder.heads % decoder.kv_heads == 0, decoder.heads,
          " attention heads; expected a multiple of the ", decoder.kv_heads, " key and value heads");
  require(decoder.head_dim >= 1 && decoder.head_dim <= kMaxHeadDim, "a head size of ", decoder.head_dim,
          "; expected 1 to ", kMaxHeadDim);
  decoder.info.family = family.model_type;
  decoder.norm = family.classic ? NormKind::layer : NormKind::rms;
  if (family.gemma) decoder.embedding_scale = std::sqrt(static_cast<float>(decoder.info.hidden_size));
  decoder.layers.resize(decoder.info.layers);
  for (int64_t index = 0; index < decoder.info.layers; ++index) {
    const bool skipped = family.unrotated_interval > 0 && (index + 1) % family.unrotated_interval == 0;
    decoder.layers[index].rotates = !family.classic && !skipped;
  }
}

std::vector<double> rope_for(const Decoder& decoder, double theta, const RopeScaling& scaling) {
  require(decoder.head_dim % 2 == 0, "a head size of ", decoder.head_dim, "; RoPE needs an even one");
  std::vector<double> frequencies(decoder.head_dim / 2);
  rope_frequencies(theta, scaling, frequencies);
  return frequencies;
}

}  // namespace kernlet
