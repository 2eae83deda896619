#include "loaders/decoder_config.h"

namespace kernlet {

void lay_out(const Family& family, Decoder& decoder) {
  require(decoder.heads % decoder.kv_heads == 0, decoder.heads,
          " attention heads; expected a multiple of the ", decoder.kv_heads, " key and value heads");
  require(decoder.head_dim >= 1 && decoder.head_dim <= kMaxHeadDim, "a head size of ", decoder.head_dim,
          "; expected 1 to ", kMaxHeadDim);
  decoder.info.family = family.model_type;
  decoder.norm = family.classic ? NormKind::layer : NormKind::rms;
  decoder.layers.resize(decoder.info.layers);
  for (int64_t index = 0; index < decoder.info.layers; ++index) {
    const bool skipped = family.unrotated_interval > 0 && (index + 1) % family.unrotated_interval == 0;
    decoder.layers[index].rotates = !family.classic && !skipped;
  }
}

void set_rope(double theta, const RopeScaling& scaling, Decoder& decoder) {
  require(decoder.head_dim % 2 == 0, "a head size of ", decoder.head_dim, "; RoPE needs an even one");
  decoder.rope_frequencies.resize(decoder.head_dim / 2);
  rope_frequencies(theta, scaling, decoder.rope_frequencies);
}

}  // namespace kernlet
