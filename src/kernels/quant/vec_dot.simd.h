#pragma once

// Products on GGML's own layout. A lane's integer sum is exact for any bytes, -128 included.

#include "kernels/quant/unpack.simd.h"
#include "simd/dot.h"

namespace kernlet::KERNLET_TARGET {

KERNLET_INLINE I32 dot_quads(I32 sums, I32 codes, I32 activations) {
  return SmallDot::add(sums, SmallDot::prepare(codes), activations);
}

KERNLET_INLINE I32 dot_blocks(const FourBlocks& codes, const FourBlocks& activations) {
  return SmallDot::total(
      dot_quads(dot_quads(splat(0), codes.first, activations.first), codes.second, activations.second));
}

// A signed byte is 16 * this + its low nibble - 128.
KERNLET_INLINE I32 raised_high_nibbles(I32 bytes) {
  return (((bytes >> 4) & kLowNibbles) + 8 * kLowBits) & kLowNibbles;
}

// Adds four blocks' products to `sums`, four lanes to a block. Only the first `count` are distinct.
template <class Block>
KERNLET_INLINE F32 add_four_blocks(F32 sums, const Block* w, const BlockQ8_0* x, int count) {
  const int b = count > 1 ? 1 : 0, c = count > 2 ? 2 : 0, d = count > 3 ? 3 : 0;
  const FourBlocks codes = codes_of(w[0], w[b], w[c], w[d]), activations = codes_of(x[0], x[b], x[c], x[d]);
  const I32 ones = splat(kLowBits);
  const I32 activation_sums = dot_blocks({ones, ones}, activations);
  I32 products;
  if constexpr (kHasFullCodes<Block>) {
    products = (dot_blocks({raised_high_nibbles(codes.first), raised_high_nibbles(codes.second)}, activations)
                << 4) +
               dot_blocks({codes.first & kLowNibbles, codes.second & kLowNibbles}, activations) -
               (activation_sums << 7);
  } else {
    products = dot_blocks(codes, activations) - activation_sums * splat(kCodeOffset<Block>);
  }
  F32 terms = to_f32(products) * scales_of(w[0], w[b], w[c], w[d]);
  if constexpr (requires { w->min; }) {
    terms = fma(to_f32(activation_sums), splat_f16_quarters(w[0].min, w[b].min, w[c].min, w[d].min), terms);
  }
  if (count < 4) terms = keep_first(4 * count, terms, 0);
  return fma(terms, splat_f16_quarters(x[0].scale, x[b].scale, x[c].scale, x[d].scale), sums);
}

template <class Block>
float vec_dot_small_blocks(const void* weights, const void* activations, int64_t blocks) {
  const auto* w = static_cast<const Block*>(weights);
  const auto* x = static_cast<const BlockQ8_0*>(activations);
  F32 sums = splat(0.0F);
  int64_t first = 0;
  for (; first + 4 <= blocks; first += 4) sums = add_four_blocks(sums, w + first, x + first, 4);
  if (first < blocks) sums = add_four_blocks(sums, w + first, x + first, static_cast<int>(blocks - first));
  return reduce_sum(sums);
}

template <class Block>
float vec_dot_super_blocks(const void* weights, const void* activations, int64_t blocks) {
  F32 sums = splat(0.0F);
  for (int64_t index = 0; index < blocks; ++index) {
    const Block& w = static_cast<const Block*>(weights)[index];
    const BlockQ8K& x = static_cast<const BlockQ8K*>(activations)[index];
    const RunFactors factors = factors_of(w);
    int32_t multipliers[kLanes];
    store_words(multipliers, SmallDot::multiplier(factors.scales));

    I32 products = splat(0);
    KERNLET_UNROLL
    for (int group = 0; group < 4; ++group) {
      const int32_t* four = multipliers + 4 * group;
      const auto add_to = [&](I32 totals, I32 codes) KERNLET_LAMBDA_INLINE {
        return SmallDot::add_scaled(totals, dot_quads(splat(0), codes, load_words(x.codes + 64 * group)),
                                    splat_quarters(four[0], four[1], four[2], four[3]));
      };
      const I32 codes = codes_of(w, group);
      if constexpr (kHasFullCodes<Block>) {
        products =
            add_to(products, codes & kLowNibbles) + (add_to(splat(0), raised_high_nibbles(codes)) << 4);
      } else {
        products = add_to(products, codes);
      }
    }
    const I32 run_sums = load_u16(reinterpret_cast<const char*>(&x) + __builtin_offsetof(BlockQ8K, sums));
    if constexpr (requires { w.min; }) {
      sums = fma(to_f32(products), splat_f16(w.scale) * x.scale, sums);
      sums = fma(to_f32(dot_shorts(splat(0), run_sums, factors.mins)), splat_f16(w.min) * -x.scale, sums);
    } else {
      const I32 taken = dot_shorts(splat(0), run_sums, factors.scales) *
                        splat(kHasFullCodes<Block> ? 128 : kCodeOffset<Block>);
      sums = fma(to_f32(products - taken), splat_f16(w.scale) * x.scale, sums);
    }
  }
  return reduce_sum(sums);
}

}  // namespace kernlet::KERNLET_TARGET
