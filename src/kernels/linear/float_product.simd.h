#pragma once

// Products with f32, f16 and bf16 weights, on the micro-kernel of `matmul`. Each output is one chain
// of FMAs along the row.

#include "kernels/common/row_access.simd.h"
#include "kernels/linear/epilogue.simd.h"
#include "kernels/matmul/floats.simd.h"

namespace kernlet::KERNLET_TARGET {

static_assert(kBandRows == kConstantPanelColumns);

// The tallest tile of any target, and a multiple of the others.
inline constexpr int kFloatGroupTokens = 12;

// Their sums take 12 KB of L1, beside a block of the band.
inline constexpr int64_t kFloatSliceTokens = 96;

inline void prepare_floats(Row x, int64_t columns, void* blocks, int64_t group_width) {
  for_each_vector(columns, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    FloatActivations& block = static_cast<FloatActivations*>(blocks)[first / kFloatBlockValues * group_width];
    store(block.values + first % kFloatBlockValues, AnyAccess::read(x, first, count));
  });
}

// A few tokens wait for memory, and take this many bands at once so as to read several streams.
inline constexpr int64_t kFloatStreamBands = 12;
static_assert(kStreamTokens * kFloatStreamBands <= kFloatSliceTokens);

// Sums [token][tiles.columns] of `weights`, for some bands and a slice of the tokens.
template <DType kType>
void sum_floats(const Product& product, Panels weights, Range tokens, Tiles tiles) {
  const auto* activations = static_cast<const FloatActivations*>(product.activations);
  std::byte* const sums = tiles.sums;
  // A half type is widened once, if several groups would each do it in registers.
  const bool widens = kType != DType::f32 && tokens.end - tokens.begin > kFloatGroupTokens;
  alignas(64) float widened[kFloatBlockValues * kBandRows];
  // A lone token's blocks are one row. Its bands are then unbroken streams, which memory serves 10% faster.
  const int64_t at_once = tokens.end - tokens.begin == 1 ? product.blocks : 1;
  for (int64_t block = 0; block < product.blocks; block += at_once) {
    tiles.depth = smaller(at_once * kFloatBlockValues, product.columns - block * kFloatBlockValues);
    tiles.accumulate = block == 0 ? Accumulate::store : Accumulate::resume;
    tiles.b = weights;
    tiles.b.data += block * kFloatBlockValues * weights.step_bytes;
    tiles.b_ahead = widens                      ? 0
                    : tiles.columns > kBandRows ? weights.panel_bytes
                                                : kFloatBlockValues * weights.step_bytes;
    if (widens) {
      widen(kType, tiles.b.data, tiles.depth * kBandRows, widened);
      tiles.b = {reinterpret_cast<std::byte*>(widened), kBandRows * sizeof(float), kBandRows, 0, true};
    }
    for (int64_t token = tokens.begin; token < tokens.end; token += kFloatGroupTokens) {
      tiles.rows = smaller(kFloatGroupTokens, tokens.end - token);
      tiles.a = reinterpret_cast<const std::byte*>(activations + token * product.blocks + block * tiles.rows);
      tiles.sums = sums + (token - tokens.begin) * tiles.sums_stride;
      multiply_float_tiles(widens ? DType::f32 : kType, tiles);
      tiles.b_ahead = 0;
    }
  }
}

// One token by three runs of bands, each read as one stream from end to end. They start a third of a page
// apart, so that they never wait for a new page together. Gives the first band that it leaves.
template <class T>
int64_t multiply_staggered(const Product& product, Range bands) {
  constexpr int kStreams = 3, kPanels = kBandRows / kLanes;
  constexpr int64_t kLag = 1408 / (kBandRows * sizeof(T));
  const int64_t run = (bands.end - bands.begin) / kStreams, columns = product.columns;
  const auto* x = static_cast<const float*>(product.activations);
  for (int64_t band = bands.begin; band < bands.begin + run; ++band) {
    const T* first = static_cast<const T*>(product.weights) + band * columns * kBandRows;
    F32 sums[kStreams * kPanels] = {};
    const auto advance = [&](int stream, int64_t column) KERNLET_LAMBDA_INLINE {
      const T* weights = first + (stream * run * columns + column) * kBandRows;
      KERNLET_UNROLL
      for (int p = 0; p < kPanels; ++p) {
        F32& sum = sums[stream * kPanels + p];
        sum = fma(splat(x[column]), load(weights + p * kLanes), sum);
      }
    };
    for (int64_t step = 0; step < columns + (kStreams - 1) * kLag; ++step) {
      KERNLET_UNROLL
      for (int stream = 0; stream < kStreams; ++stream) {
        if (const int64_t column = step - stream * kLag; column >= 0 && column < columns) [[likely]]
          advance(stream, column);
      }
    }
    alignas(64) float results[kStreams * kBandRows];
    KERNLET_UNROLL
    for (int i = 0; i < kStreams * kPanels; ++i) store(results + i * kLanes, sums[i]);
    for (int stream = 0; stream < kStreams; ++stream)
      finish_tile(product, results + stream * kBandRows, kBandRows, (band + stream * run) * kBandRows,
                  {0, 1});
  }
  return bands.begin + kStreams * run;
}

template <DType kType, class T>
void multiply_floats(const Product& product, Range bands, Range tokens, void* /*scratch*/) {
  if (product.staggers) bands.begin = multiply_staggered<T>(product, bands);
  constexpr int64_t kStepBytes = kBandRows * element_bytes(kType);
  const int64_t band_bytes = product.columns * kStepBytes;
  const int64_t at_once = tokens.end - tokens.begin <= kStreamTokens ? kFloatStreamBands : 1;
  alignas(64) float sums[kFloatSliceTokens * kBandRows];
  Tiles tiles{};
  tiles.a_stride = sizeof(FloatActivations);
  tiles.sums = reinterpret_cast<std::byte*>(sums);
  for (int64_t band = bands.begin; band < bands.end; band += at_once) {
    std::byte* weights = as_operand(product.weights) + band * band_bytes;
    tiles.columns = smaller(at_once, bands.end - band) * kBandRows;
    tiles.sums_stride = tiles.columns * int64_t{sizeof(float)};
    for (int64_t begin = tokens.begin; begin < tokens.end; begin += kFloatSliceTokens) {
      const Range slice{begin, smaller(begin + kFloatSliceTokens, tokens.end)};
      sum_floats<kType>(product, {weights, kStepBytes, kBandRows, band_bytes, true}, slice, tiles);
      finish_tile(product, sums, static_cast<int>(tiles.columns), band * kBandRows, slice);
    }
  }
}

}  // namespace kernlet::KERNLET_TARGET
