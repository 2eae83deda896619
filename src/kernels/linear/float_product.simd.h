#pragma once

// Products with f32, f16 and bf16 weights. Each output is one chain of FMAs along the row.

#include "kernels/common/counts.simd.h"
#include "kernels/common/row_access.simd.h"
#include "kernels/linear/epilogue.simd.h"

namespace kernlet::KERNLET_TARGET {

// AVX-512: 32 rows x 12 tokens is 24 of 32 registers. AVX2: 16 x 6 is 12 of 16. Portable: 16 x 2.
inline constexpr int kFloatTileVectors = kVectorRegisters >= 32 ? 2 : 1;
inline constexpr int kFloatTileTokens = kVectorRegisters >= 32 ? 12 : kVectorRegisters - 2;

// A band's slice of 128 columns (16 KB of f32) stays in L1 while 96 tokens pass it.
inline constexpr int64_t kFloatSliceBlocks = 128 / kFloatBlockValues;
inline constexpr int64_t kFloatSliceTokens = 96;

inline void prepare_floats(Row x, int64_t columns, void* blocks, int64_t group_width) {
  for_each_vector(columns, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    store(static_cast<FloatActivations*>(blocks)[first / kLanes * group_width].values,
          AnyAccess::read(x, first, count));
  });
}

// Continues `sums`, [token][kBandRows], over `blocks` more blocks.
template <class T, int kVectors, int kTokens>
[[gnu::noinline]] void float_tile(const T* weights, const FloatActivations* x, int64_t blocks, float* sums) {
  F32 tile[kTokens][kVectors];
  KERNLET_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    KERNLET_UNROLL
    for (int v = 0; v < kVectors; ++v) tile[t][v] = load(sums + t * kBandRows + v * kLanes);
  }
  for (int64_t block = 0; block < blocks; ++block, x += kTokens) {
#pragma GCC unroll 4
    for (int column = 0; column < kFloatBlockValues; ++column, weights += kBandRows) {
      F32 w[kVectors];
      KERNLET_UNROLL
      for (int v = 0; v < kVectors; ++v) w[v] = load(weights + v * kLanes);
      KERNLET_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const F32 value = splat(x[t].values[column]);
        KERNLET_UNROLL
        for (int v = 0; v < kVectors; ++v) tile[t][v] = fma(w[v], value, tile[t][v]);
      }
    }
  }
  KERNLET_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    KERNLET_UNROLL
    for (int v = 0; v < kVectors; ++v) store(sums + t * kBandRows + v * kLanes, tile[t][v]);
  }
}

template <class T>
KERNLET_INLINE void float_band(const T* weights, const FloatActivations* x, int64_t blocks, int64_t tokens,
                               float* sums) {
  with_constant<kFloatTileTokens>(tokens, [&]<int kTokens>() {
    // The whole band at once wherever its sums and weights fit the registers.
    constexpr int kVectors = 2 * (kTokens + 1) < kVectorRegisters ? 2 : kFloatTileVectors;
    for (int row = 0; row < kBandRows; row += kVectors * kLanes) {
      float_tile<T, kVectors, kTokens>(weights + row, x, blocks, sums + row);
    }
  });
}

template <class T>
void multiply_floats(const Product& product, Range bands, Range tokens, void* /*scratch*/) {
  constexpr int64_t kBlockElements = int64_t{kFloatBlockValues} * kBandRows;
  const auto* activations = static_cast<const FloatActivations*>(product.activations);
  alignas(64) float sums[kFloatSliceTokens * kBandRows];
  for (int64_t band = bands.begin; band < bands.end; ++band) {
    const T* weights = static_cast<const T*>(product.weights) + band * product.blocks * kBlockElements;
    for (int64_t begin = tokens.begin; begin < tokens.end; begin += kFloatSliceTokens) {
      const int64_t end = smaller(begin + kFloatSliceTokens, tokens.end);
      __builtin_memset(sums, 0, (end - begin) * kBandRows * sizeof(float));
      for (int64_t block = 0; block < product.blocks; block += kFloatSliceBlocks) {
        for (int64_t token = begin; token < end; token += kFloatTileTokens) {
          const int64_t width = smaller(kFloatTileTokens, end - token);
          float_band(weights + block * kBlockElements, activations + token * product.blocks + block * width,
                     smaller(kFloatSliceBlocks, product.blocks - block), width,
                     sums + (token - begin) * kBandRows);
        }
      }
      finish_tile(product, sums, kBandRows, band * kBandRows, {begin, end});
    }
  }
}

}  // namespace kernlet::KERNLET_TARGET
