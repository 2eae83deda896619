#pragma once

// Block formats on smmla, which multiplies two rows by two tokens. The tile is the usual one, with 8 rows for
// a panel and a pair for a token.

#include "kernels/linear/block_product.simd.h"
#include "kernels/linear/round_activations.simd.h"

#if defined(KERNLET_HAS_PAIR_DOT)

namespace kernlet::KERNLET_TARGET {

inline constexpr int kPairedTokens = 2 * kBlockTileTokens;

// A format counted in steps of 8 columns.
template <class Packed>
struct InLongSteps : Packed {
  static constexpr int kSteps = Packed::kSteps / 2;
  static constexpr int kSubBlockSteps = Packed::kSubBlockSteps / 2;
  static constexpr int kMinWords = Packed::kMinWords / 2;
  static constexpr bool kIsPaired = true;
  using Dot = PairDot;
};

// Half a panel, decoded. Each row has two lanes: for two words of its codes, or for a factor twice.
template <class Packed>
struct Paired : Decoded<InLongSteps<Packed>> {
  using Base = Decoded<InLongSteps<Packed>>;
  using Block = typename Base::Block;

  KERNLET_INLINE static void decode(const typename Packed::Block& from, Block& first_half,
                                    Block& second_half) {
    int64_t offset = 0;
    // In the order of a Block's vectors.
    const auto append = [&](I32 even, I32 odd) KERNLET_LAMBDA_INLINE {
      KERNLET_UNROLL
      for (int p = 0; p < kParts; ++p) {
        auto* to = reinterpret_cast<std::byte*>(p < 2 ? &first_half : &second_half) + offset + p % 2 * 32;
        store_as(to, native::zip<4, 0>(even.part[p], odd.part[p]));
        store_as(to + 16, native::zip<4, 1>(even.part[p], odd.part[p]));
      }
      offset += sizeof(I32);
    };
    const auto append_twice = [&](I32 factors) KERNLET_LAMBDA_INLINE { append(factors, factors); };
    append_twice(bits_of(Packed::scale(from)));
    if constexpr (Packed::kHasMin) append_twice(bits_of(Packed::min(from)));
    if constexpr (Base::kMultipliers > 0) {
      KERNLET_UNROLL
      for (int sub = 0; sub < Base::kMultipliers; ++sub) append_twice(Packed::multiplier(from, sub));
    }
    KERNLET_UNROLL
    for (int sub = 0; sub < Packed::kSubBlocks; ++sub) {
      KERNLET_UNROLL
      for (int i = 0; i < Packed::kSubBlockSteps; i += 2) {
        const int step = sub * Packed::kSubBlockSteps + i;
        Packed::prefetch_for_step(from, step, kPrefetchBytes);
        Packed::prefetch_for_step(from, step + 1, kPrefetchBytes);
        append(Base::decoded_codes(from, step), Base::decoded_codes(from, step + 1));
      }
    }
    if constexpr (Base::kMinWords > 0) {
      KERNLET_UNROLL
      for (int i = 0; i < Packed::kMinWords; i += 2)
        append(Packed::min_word(from, i), Packed::min_word(from, i + 1));
    }
  }
};

template <class Reader>
KERNLET_INLINE void join_pair(const ActivationsFor<Reader>& block, PairedActivations<Reader::kValues>& pair,
                              int64_t place) {
  const auto interleave_runs = [&](const void* from, void* to, int bytes) KERNLET_LAMBDA_INLINE {
    for (int64_t at = 0; at < bytes; at += 8)
      __builtin_memcpy(static_cast<char*>(to) + 2 * at + 8 * place, static_cast<const char*>(from) + at, 8);
  };
  interleave_runs(block.codes, pair.codes, Reader::kValues);
  pair.scale[place] = pair.scale[place + 2] = block.scale;
  if constexpr (Reader::kHasMin && Reader::kSubBlocks == 1) {
    pair.extras[place] = pair.extras[place + 2] = block.extras[0];
  } else if constexpr (Reader::kHasMin) {
    interleave_runs(block.extras, pair.extras, 2 * Reader::kSubBlocks);
  }
}

// Pairs lie in groups as tokens do. A last token that has no partner stands in for it.
template <class Reader>
void round_paired_activations(Row x, int64_t columns, void* activations, int64_t token, int64_t tokens) {
  const int64_t blocks = columns / Reader::kValues, group_start = token - token % kPairedTokens;
  const int64_t group_pairs = ceil_div(smaller(kPairedTokens, tokens - group_start), 2);
  auto* pair = static_cast<PairedActivations<Reader::kValues>*>(activations) + group_start / 2 * blocks +
               (token - group_start) / 2;
  constexpr int64_t kAtOnce = 256 / Reader::kValues;
  for (int64_t first = 0; first < blocks; first += kAtOnce) {
    ActivationsFor<Reader> rounded[kAtOnce];
    const int64_t count = smaller(kAtOnce, blocks - first);
    round_activations<Reader>(tail_of(x, first * Reader::kValues), count * Reader::kValues, rounded, 1);
    for (int64_t block = 0; block < count; ++block, pair += group_pairs) {
      join_pair<Reader>(rounded[block], *pair, token % 2);
      if (token % 2 == 0 && token + 1 == tokens) join_pair<Reader>(rounded[block], *pair, 1);
    }
  }
}

// From a tile's [pair][row][token] to [token][row], where rows lie kLanes apart.
KERNLET_INLINE void unpair(const float* paired, int64_t pairs, float* sums) {
  constexpr std::make_integer_sequence<int, native::kWidth> kAll;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const F32 both = load(paired + pair * kLanes);
    KERNLET_UNROLL
    for (int p = 0; p < kParts; p += 2) {
      float* to = sums + 2 * pair * kLanes + p / 2 * native::kWidth;
      store_register(to, every_other<0>(both.part[p], both.part[p + 1], kAll));
      store_register(to + kLanes, every_other<1>(both.part[p], both.part[p + 1], kAll));
    }
  }
}

template <class Reader>
void multiply_pairs(const Product& product, Range bands, Range tokens, void* scratch) {
  using Halves = Paired<Reader>;
  static_assert(2 * kBandPanels * sizeof(typename Halves::Block) <=
                kDecodedBandBytesPerColumn * Reader::kValues);
  const int64_t blocks = product.blocks, panels = (bands.end - bands.begin) * kBandPanels;
  const auto* packed = first_block<Reader>(product, bands);
  auto* halves = static_cast<typename Halves::Block*>(scratch);
  for (int64_t panel = 0; panel < panels; ++panel) {
    for (int64_t block = 0; block < blocks; ++block) {
      auto* first = halves + 2 * panel * blocks + block;
      Halves::decode(packed[panel * blocks + block], first[0], first[blocks]);
    }
  }

  alignas(64) float paired[kBlockTileTokens * kLanes], sums[kPairedTokens * kLanes];
  for (int64_t token = tokens.begin; token < tokens.end; token += kPairedTokens) {
    const int64_t width = smaller(kPairedTokens, tokens.end - token), pairs = ceil_div(width, 2);
    const auto* x = static_cast<const ActivationsFor<Halves>*>(product.activations) + token / 2 * blocks;
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t half = 0; half < 2; ++half) {
        with_constant<kBlockTileTokens>(pairs, [&]<int kPairs>() {
          BlockTile<Halves, 1, kPairs, 0>::multiply(halves + (2 * panel + half) * blocks, x, blocks, paired);
        });
        unpair(paired, pairs, sums + half * kLanes / 2);
      }
      finish_tile(product, sums, kLanes, bands.begin * kBandRows + panel * kLanes, {token, token + width});
    }
  }
}

template <class Reader>
void multiply_blocks_or_pairs(const Product& product, Range bands, Range tokens, void* scratch) {
  if (!product.streams) return multiply_pairs<Reader>(product, bands, tokens, scratch);
  stream_blocks<Reader>(product, bands, tokens);
}

}  // namespace kernlet::KERNLET_TARGET

#endif
