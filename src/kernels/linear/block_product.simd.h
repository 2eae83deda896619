#pragma once

// Products with weights in a block format: which tiles run, and in what order.

#include "kernels/common/counts.simd.h"
#include "kernels/linear/block_tile.simd.h"
#include "kernels/linear/decoded_blocks.simd.h"
#include "kernels/linear/epilogue.simd.h"

namespace kernlet::KERNLET_TARGET {

inline constexpr int kBandPanels = kBandRows / kLanes;

// AVX-512: 32 rows x 6 tokens keeps 12 integer and 12 float sums in 32 registers, as 16 x 3 does on NEON.
// AVX2: 16 x 6 keeps the 12 integer sums in 16, and the float ones, touched once a block, in L1. Portable has
// registers for one.
inline constexpr int kBlockTilePanels = kParts == 1 ? 2 : 1;
inline constexpr int kBlockTileTokens = kParts <= 2 ? 6 : native::kRegisters >= 32 ? 3 : 1;

// A streamed group's sums, totals and results take 24 of AVX-512's registers at 8 tokens.
inline constexpr int kStreamGroupTokens = kParts == 1 ? 8 : smaller(kStreamTokens, kBlockTileTokens);

// Up to this many groups stream, and all but the first find the weights in a cache. At 8 tokens that is
// 20-40% faster than decoding on Zen 3, and more on Zen 5. What is dear to unpack is sooner worth decoding.
// On NEON, decoding takes about as many instructions as two groups save by it.
template <class Reader>
constexpr int most_streamed_groups() {
  if (kParts == 1) return Reader::kWorthDecoding && Reader::kIsDearToUnpack ? 2 : 3;
  if (kParts == 2) return Reader::kWorthDecoding && !Reader::kIsDearToUnpack ? 3 : 1;
  return 2;
}

// Runs a range of tokens against `panels` panels, the first of which holds `first_row`. The first
// group of tokens may fetch as many `upcoming` panels.
template <class Reader, int kPanels, int kGroupTokens, int kAhead>
void multiply_panels(const Product& product, const typename Reader::Block* weights, int64_t panels,
                     int64_t first_row, Range tokens,
                     const typename Reader::PackedBlock* upcoming = nullptr) {
  alignas(64) float sums[kGroupTokens * kPanels * kLanes];
  for (int64_t token = tokens.begin; token < tokens.end; token += kGroupTokens) {
    const int64_t width = smaller(kGroupTokens, tokens.end - token);
    const auto* x = static_cast<const ActivationsFor<Reader>*>(product.activations) + token * product.blocks;
    for (int64_t panel = 0; panel < panels; panel += kPanels) {
      const auto* next =
          upcoming != nullptr && token == tokens.begin ? upcoming + panel * product.blocks : nullptr;
      with_constant<kGroupTokens>(width, [&]<int kTokens>() {
        BlockTile<Reader, kPanels, kTokens, kAhead>::multiply(weights + panel * product.blocks, x,
                                                              product.blocks, sums, next);
      });
      finish_tile(product, sums, kPanels * kLanes, first_row + panel * kLanes, {token, token + width});
    }
  }
}

// One token by several runs of panels, each read as one stream from end to end. Up to three take turns block
// by block; a K format's blocks are too long for that, so two go step by step. One Zen 3 core then reads
// 10-35% faster than from one stream. Gives how many panels it took.
template <class Reader>
int64_t stagger_panels(const Product& product, const typename Reader::Block* weights, int64_t panels,
                       int64_t first_row) {
  constexpr int kMostTurns = Reader::kSubBlocks == 1 ? 3 : 1, kTogether = Reader::kSubBlocks == 1 ? 1 : 2;
  // Together they have a little less in flight than one stream does.
  using Tile = BlockTile<Reader, kTogether, 1, kPrefetchBytes * 3 / 4 / (kMostTurns * kTogether)>;
  // Two streams are within 3% of three, and leave no panel over.
  const int64_t turns = smaller(kMostTurns, panels % 3 == 0 || panels > 24 ? 3 : 2),
                streams = turns * kTogether;
  const auto* x = static_cast<const ActivationsFor<Reader>*>(product.activations);
  const int64_t run = panels / streams, blocks = product.blocks;
  for (int64_t panel = 0; panel < run; ++panel) {
    F32 results[kMostTurns][1][kTogether] = {};
    for (int64_t block = 0; block < blocks; ++block) {
#pragma GCC unroll 1
      for (int64_t turn = 0; turn < turns; ++turn)
        Tile::advance(weights + (turn * run + panel) * blocks + block, run * blocks, x + block,
                      results[turn]);
    }
    for (int64_t stream = 0; stream < streams; ++stream) {
      alignas(64) float sums[kLanes];
      store(sums, results[stream / kTogether][0][stream % kTogether]);
      finish_tile(product, sums, kLanes, first_row + (stream * run + panel) * kLanes, {0, 1});
    }
  }
  return streams * run;
}

template <class Reader>
KERNLET_INLINE const typename Reader::Block* first_block(const Product& product, Range bands) {
  return static_cast<const typename Reader::Block*>(product.weights) +
         bands.begin * kBandPanels * product.blocks;
}

// A few tokens, by weights that are unpacked in registers.
template <class Reader>
KERNLET_INLINE void stream_blocks(const Product& product, Range bands, Range tokens) {
  const auto* packed = first_block<Reader>(product, bands);
  int64_t panels = (bands.end - bands.begin) * kBandPanels, first_row = bands.begin * kBandRows;
  // AVX2's count: no other target is asked to stagger.
  if constexpr (kParts == 2) {
    const int64_t taken = product.staggers ? stagger_panels<Reader>(product, packed, panels, first_row) : 0;
    packed += taken * product.blocks, panels -= taken, first_row += taken * kLanes;
  }
  if (!product.prefetches)
    return multiply_panels<Reader, 1, 1, 0>(product, packed, panels, first_row, tokens);
  multiply_panels<Reader, 1, kStreamGroupTokens, kPrefetchBytes>(product, packed, panels, first_row, tokens);
}

template <class Reader>
void multiply_blocks(const Product& product, Range bands, Range tokens, void* scratch) {
  if (product.streams || tokens.end - tokens.begin <= kStreamTokens)
    return stream_blocks<Reader>(product, bands, tokens);
  const auto* packed = first_block<Reader>(product, bands);
  const int64_t panels = (bands.end - bands.begin) * kBandPanels, first_row = bands.begin * kBandRows;
  if constexpr (Reader::kWorthDecoding) {
    using Bytes = Decoded<Reader>;
    static_assert(kBandPanels * sizeof(typename Bytes::Block) <=
                  kDecodedBandBytesPerColumn * Reader::kValues);
    auto* decoded = static_cast<typename Bytes::Block*>(scratch);
    for (int64_t block = 0; block < panels * product.blocks; ++block)
      Bytes::decode(packed[block], decoded[block]);
    const bool fetches_next_strip =
        BlockTile<Bytes, kBlockTilePanels, kBlockTileTokens, 0>::kFetchesUpcoming &&
        first_row + 2 * panels * kLanes <= product.rows;
    multiply_panels<Bytes, kBlockTilePanels, kBlockTileTokens, 0>(
        product, decoded, panels, first_row, tokens,
        fetches_next_strip ? packed + panels * product.blocks : nullptr);
  } else {
    multiply_panels<Reader, kBlockTilePanels, kBlockTileTokens, kBlockTilePanels == 1 ? kPrefetchBytes : 0>(
        product, packed, panels, first_row, tokens);
  }
}

}  // namespace kernlet::KERNLET_TARGET
