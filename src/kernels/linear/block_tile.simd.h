#pragma once

// The register tile of every block format: kPanels x 16 rows by kTokens tokens.

#include "simd/dot.h"

namespace kernlet::KERNLET_TARGET {

// A stream is prefetched kAhead bytes ahead, unless that is 0.
template <class Reader, int kPanels, int kTokens, int kAhead>
struct BlockTile {
  using Block = typename Reader::Block;
  using Activations = typename Reader::Activations;
  using Dot = typename Reader::Dot;

  // A run is as many steps as a sum can take. A seed covers a sub-block, so a seeded one is one run.
  static constexpr int kRunSteps = Dot::max_steps(Reader::kMagnitude) >= Reader::kSubBlockSteps
                                       ? Reader::kSubBlockSteps
                                       : Reader::kSubBlockSteps / 2;
  static_assert(kRunSteps <= Dot::max_steps(Reader::kMagnitude));
  static_assert(Reader::kOffset == 0 || kRunSteps == Reader::kSubBlockSteps);

  template <class Body>
  KERNLET_INLINE static void for_each_cell(Body body) {
    KERNLET_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      KERNLET_UNROLL
      for (int p = 0; p < kPanels; ++p) body(t, p);
    }
  }

  KERNLET_INLINE static void add_run(const Block* w, int64_t stride, const Activations* x, int run,
                                     I32 (&totals)[kTokens][kPanels]) {
    const int sub = run * kRunSteps / Reader::kSubBlockSteps;
    I32 sums[kTokens][kPanels];
    for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE {
      sums[t][p] = splat(Reader::kOffset != 0 ? x[t].extras[sub] : 0);
    });
    KERNLET_UNROLL
    for (int i = 0; i < kRunSteps; ++i) {
      const int step = run * kRunSteps + i;
      if constexpr (kAhead > 0) {
        KERNLET_UNROLL
        for (int p = 0; p < kPanels; ++p) Reader::prefetch_for_step(w[p * stride], step, kAhead);
      }
      KERNLET_UNROLL
      for (int phase = 0; phase < Dot::kPhases; ++phase) {
        typename Dot::Codes codes[kPanels];
        KERNLET_UNROLL
        for (int p = 0; p < kPanels; ++p) codes[p] = Dot::prepare(Reader::codes(w[p * stride], step), phase);
        for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE {
          sums[t][p] = Dot::add(sums[t][p], codes[p], splat(load_as<int32_t>(x[t].codes[phase] + 4 * step)));
        });
      }
    }
    for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE {
      if constexpr (Reader::kSubBlocks == 1) {
        totals[t][p] = totals[t][p] + Dot::total(sums[t][p]);
      } else {
        totals[t][p] = Dot::add_scaled(totals[t][p], sums[t][p], Reader::multiplier(w[p * stride], sub));
        // Or GCC puts off the multiplications of an unrolled block, and spills their sums.
        if constexpr (kParts == 1) native::conceal(totals[t][p].part[0]);
      }
    });
  }

  // The float steps. Their order is part of each format's definition.
  KERNLET_INLINE static F32 add_block(F32 result, I32 total, const Block& w, const Activations& x) {
    result = fma(to_f32(total), Reader::scale(w) * x.scale, result);
    if constexpr (Reader::kHasMin && Reader::kSubBlocks == 1) {
      result = fma(Reader::min(w), from_bits(splat(x.extras[0])), result);
    } else if constexpr (Reader::kHasMin) {
      I32 mins = splat(0);
      KERNLET_UNROLL
      for (int pair = 0; pair < Reader::kMinPairs; ++pair) {
        mins = dot_shorts(mins, Reader::min_pair(w, pair), splat(x.extras[pair]));
      }
      result = fma(to_f32(mins), Reader::min(w) * -x.scale, result);
    }
    return result;
  }

  KERNLET_INLINE static void advance(const Block* w, int64_t stride, const Activations* x,
                                     F32 (&results)[kTokens][kPanels]) {
    constexpr int kRuns = Reader::kValues / 4 / kRunSteps;
    I32 totals[kTokens][kPanels];
    for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE { totals[t][p] = splat(0); });
    if constexpr (Reader::kIsDecoded && kRuns > 2) {
#pragma GCC unroll 1
      for (int run = 0; run < kRuns; ++run) add_run(w, stride, x, run, totals);
    } else {
      // Unrolled, so that a packed format's shifts and masks are constants.
      KERNLET_UNROLL
      for (int run = 0; run < kRuns; ++run) {
        add_run(w, stride, x, run, totals);
      }
    }
    for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE {
      results[t][p] = add_block(results[t][p], totals[t][p], w[p * stride], x[t]);
    });
  }

  // Panels are `blocks` blocks long and follow each other. `out` is [token][row].
  [[gnu::noinline]] static void multiply(const Block* w, const Activations* x, int64_t blocks, float* out) {
    F32 results[kTokens][kPanels];
    for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE { results[t][p] = splat(0.0F); });
    for (int64_t block = 0; block < blocks; ++block, ++w, x += kTokens) advance(w, blocks, x, results);
    for_each_cell([&](int t, int p)
                      KERNLET_LAMBDA_INLINE { store(out + (t * kPanels + p) * kLanes, results[t][p]); });
  }
};

}  // namespace kernlet::KERNLET_TARGET
