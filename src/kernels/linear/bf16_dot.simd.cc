// Products with bf16 weights on the dot instruction, for the one target that has it. Each output is one chain
// along the row, two columns at a time, whatever the number of tokens.

#include "kernels/common/counts.simd.h"
#include "kernels/common/row_access.simd.h"
#include "kernels/linear/epilogue.simd.h"

#if defined(KERNLET_HAS_BF16_DOT)

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

using native::Floats;
using native::Ints;

static_assert(kBandRows * sizeof(BFloat16) == native::kBytes, "a column of a band is one register");

// A band by 12 tokens is 24 sums in 32 registers, and zips the weights once for 12 dots.
constexpr int kGroupTokens = 12;

// A cache line for each token, so that a group is read as one stream.
constexpr int kBlockValues = 32;
struct Rounded {
  BFloat16 values[kBlockValues];
};

void round_to_bf16(Row x, int64_t columns, void* blocks, int64_t group_width) {
  for_each_vector(columns, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    Rounded& block = static_cast<Rounded*>(blocks)[first / kBlockValues * group_width];
    store(block.values + first % kBlockValues, keep_first(count, AnyAccess::read(x, first, count), 0));
  });
}

// `out` is [token][row].
template <int kTokens, bool kPrefetches>
[[gnu::noinline]] void multiply_band(const BFloat16* band, const Rounded* x, int64_t columns, float* out) {
  Floats sums[kTokens][2];
  KERNLET_UNROLL
  for (auto& halves : sums) halves[0] = halves[1] = Floats{};
  const auto weights = [&](int64_t column) KERNLET_LAMBDA_INLINE {
    if constexpr (kPrefetches) prefetch(band + column * kBandRows, kPrefetchBytes);
    return load_as<Ints>(band + column * kBandRows);
  };
  const auto add = [&](Ints first, Ints second, int64_t place) KERNLET_LAMBDA_INLINE {
    const Ints low = native::zip<2, 0>(first, second), high = native::zip<2, 1>(first, second);
    KERNLET_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      const Ints pair = native::splat(load_as<int32_t>(x[t].values + place));
      sums[t][0] = native::dot_bf16(sums[t][0], low, pair);
      sums[t][1] = native::dot_bf16(sums[t][1], high, pair);
    }
  };
  int64_t column = 0;
  for (; column + kBlockValues <= columns; column += kBlockValues, x += kTokens) {
    for (int place = 0; place < kBlockValues; place += 2)
      add(weights(column + place), weights(column + place + 1), place);
  }
  for (; column < columns; column += 2)
    add(weights(column), column + 1 < columns ? weights(column + 1) : Ints{}, column % kBlockValues);

  // Zipping left four rows of every eight in each half.
  KERNLET_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    alignas(64) float halves[2][kLanes];
    store_as(halves[0], sums[t][0]);
    store_as(halves[1], sums[t][1]);
    KERNLET_UNROLL
    for (int64_t row = 0; row < kBandRows; row += 4)
      __builtin_memcpy(out + t * kBandRows + row, &halves[row / 4 % 2][row / 8 * 4], 4 * sizeof(float));
  }
}

void multiply(const Product& product, Range bands, Range tokens, void* /*scratch*/) {
  alignas(64) float sums[kGroupTokens * kBandRows];
  for (int64_t token = tokens.begin; token < tokens.end; token += kGroupTokens) {
    const int64_t width = smaller(kGroupTokens, tokens.end - token);
    const Rounded* x = static_cast<const Rounded*>(product.activations) + token * product.blocks;
    for (int64_t band = bands.begin; band < bands.end; ++band) {
      const auto* weights =
          static_cast<const BFloat16*>(product.weights) + band * product.columns * kBandRows;
      if (product.prefetches) {
        with_constant<kGroupTokens>(
            width, [&]<int kTokens>() { multiply_band<kTokens, true>(weights, x, product.columns, sums); });
      } else {
        multiply_band<1, false>(weights, x, product.columns, sums);
      }
      finish_tile(product, sums, kBandRows, band * kBandRows, {token, token + width});
    }
  }
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(Bf16DotLinearLoops, {kBlockValues, sizeof(Rounded), sizeof(Rounded), kGroupTokens,
                                          kStreamTokens, kStreamTokens, round_to_bf16, multiply})

}  // namespace kernlet

#endif
