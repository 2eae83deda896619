#pragma once

// Products with weights in a block format: which tiles run, and in what order.

#include "kernels/common/counts.simd.h"
#include "kernels/linear/block_readers.simd.h"
#include "kernels/linear/block_tile.simd.h"
#include "kernels/linear/epilogue.simd.h"

namespace kernlet::KERNLET_TARGET {

// AVX-512: 32 rows x 6 tokens keeps 12 integer and 12 float sums in 32 registers. AVX2: 16 x 6 keeps
// the 12 integer sums in 16, and the float ones, touched once a block, in L1; full bytes need two more for
// their signs, so they take 4 tokens. Portable has registers for one.
inline constexpr int kBlockTilePanels = kVectorRegisters >= 32 ? 2 : 1;
template <class Reader>
inline constexpr int kBlockTileTokens = kVectorRegisters < 8                         ? 1
                                        : kVectorRegisters >= 32 || !Reader::kIsFull ? 6
                                                                                     : 4;

// Runs a range of tokens against `panels` panels, the first of which holds `first_row`.
template <class Reader, int kPanels, int kGroupTokens, bool kPrefetches = true>
void multiply_panels(const Product& product, const typename Reader::Block* weights, int64_t panels,
                     int64_t first_row, Range tokens) {
  alignas(64) float sums[kGroupTokens * kPanels * kLanes];
  for (int64_t token = tokens.begin; token < tokens.end; token += kGroupTokens) {
    const int64_t width = smaller(kGroupTokens, tokens.end - token);
    const auto* x =
        static_cast<const typename Reader::Activations*>(product.activations) + token * product.blocks;
    for (int64_t panel = 0; panel < panels; panel += kPanels) {
      with_constant<kGroupTokens>(width, [&]<int kTokens>() {
        BlockTile<Reader, kPanels, kTokens, kPrefetches>::multiply(weights + panel * product.blocks, x,
                                                                   product.blocks, sums);
      });
      finish_tile(product, sums, kPanels * kLanes, first_row + panel * kLanes, {token, token + width});
    }
  }
}

template <class Reader>
void multiply_blocks(const Product& product, Range bands, Range tokens, void* scratch) {
  constexpr int kBandPanels = kBandRows / kLanes;
  constexpr int kGroupTokens = kBlockTileTokens<Reader>;
  const auto* packed = static_cast<const typename Reader::Block*>(product.weights) +
                       bands.begin * kBandPanels * product.blocks;
  const int64_t panels = (bands.end - bands.begin) * kBandPanels, first_row = bands.begin * kBandRows;

  if (!product.prefetches) {
    multiply_panels<Reader, 1, 1, false>(product, packed, panels, first_row, tokens);
  } else if (tokens.end - tokens.begin <= kStreamTokens) {
    multiply_panels<Reader, 1, smaller(kStreamTokens, kGroupTokens)>(product, packed, panels, first_row,
                                                                     tokens);
  } else if constexpr (Reader::kWorthDecoding) {
    using Bytes = Decoded<Reader>;
    static_assert(kBandPanels * sizeof(typename Bytes::Block) <=
                  kDecodedBandBytesPerColumn * Reader::kValues);
    auto* decoded = static_cast<typename Bytes::Block*>(scratch);
    for (int64_t block = 0; block < panels * product.blocks; ++block)
      Bytes::decode(packed[block], decoded[block]);
    multiply_panels<Bytes, kBlockTilePanels, kGroupTokens>(product, decoded, panels, first_row, tokens);
  } else {
    multiply_panels<Reader, kBlockTilePanels, kGroupTokens>(product, packed, panels, first_row, tokens);
  }
}

}  // namespace kernlet::KERNLET_TARGET
