#pragma once

// The register tile of every block format: kPanels x 16 rows by kTokens tokens.

#include <type_traits>
#include "kernels/linear/decoded_blocks.simd.h"

#include "simd/dot.h"

namespace kernlet::KERNLET_TARGET {

// A number of a token's in every lane, or those of a pair of tokens in turn.
KERNLET_INLINE F32 in_lanes(float value) { return splat(value); }
KERNLET_INLINE F32 in_lanes(const int32_t (&bits)[1]) { return from_bits(splat(bits[0])); }
template <class T>
KERNLET_INLINE F32 in_lanes(const T (&pair_twice)[4]) {
  const auto part = load_as<native::Floats>(pair_twice);
  KERNLET_BY_PARTS(F32, part);
}

inline constexpr bool kIsPlainAvx2 = kParts == 2 && !native::kHasByteDot;

// An integer under 2^22 that is added to this float's bits adds itself to its value.
inline constexpr float kFloatBias = 0x1.8p23F;

// Sums that start from `kBits`. A load, which the compiler cannot share, leaves the vector pipes free.
template <int32_t kBits>
KERNLET_INLINE I32 loaded_seed() {
  static constexpr int32_t kSeed[kLanes] = {kBits, kBits, kBits, kBits, kBits, kBits, kBits, kBits,
                                            kBits, kBits, kBits, kBits, kBits, kBits, kBits, kBits};
  const int32_t* seed = kSeed;
  native::conceal_address(seed);
  return load_words(seed);
}

// A stream is prefetched kAhead bytes ahead, unless that is 0.
template <class Reader, int kPanels, int kTokens, int kAhead>
struct BlockTile {
  using Block = typename Reader::Block;
  using PackedBlock = typename Reader::PackedBlock;
  using Activations = ActivationsFor<Reader>;
  using Dot = typename Reader::Dot;

  // A run is as many steps as a sum can take. A seed covers a sub-block, so a seeded one is one run.
  static constexpr int kRunSteps = Dot::max_steps(Reader::kMagnitude) >= Reader::kSubBlockSteps
                                       ? Reader::kSubBlockSteps
                                       : Reader::kSubBlockSteps / 2;
  static_assert(kRunSteps <= Dot::max_steps(Reader::kMagnitude));
  static_assert(Reader::kOffset == 0 || kRunSteps == Reader::kSubBlockSteps);

  // Neoverse cores subtract in half the time that they convert, so there a block's sum is made as a float.
  static constexpr bool kIsBiased =
      native::kHasLaneFactors && !Dot::kSumsInShorts && Reader::kSubBlocks == 1 && Reader::kOffset == 0;
  // With sub-blocks, sums and totals fill NEON's registers, and results stay in `out`.
  static constexpr bool kKeepsResultsOut = native::kHasLaneFactors && Reader::kSubBlocks > 1;

  // Unrolled whole, a block of Q4_K takes plain AVX2 over 2000 instructions at 4 tokens, and the core waits
  // for their decoding. As a loop it is a fifth faster on Zen 3.
  static constexpr bool kRunsInLaps = kIsPlainAvx2 && !Reader::kIsDecoded && Reader::kLaps > 1 && kTokens > 2;
  static constexpr int kLapSteps = Reader::kSteps / Reader::kLaps;
  static constexpr int kLapSubBlocks = Reader::kSubBlocks / Reader::kLaps;
  static_assert(!kRunsInLaps || kPanels == 1);

  // Decoding a strip waits for memory, unless the strip before has fetched it: a fifth of Q6_K's time at 8
  // tokens.
  static constexpr bool kFetchesUpcoming = kIsPlainAvx2 && Reader::kIsDecoded && Reader::kSubBlocks > 1;

  KERNLET_INLINE static I32 seed(const Activations& x, int sub) {
    if constexpr (kIsBiased) return loaded_seed<__builtin_bit_cast(int32_t, kFloatBias)>();
    if constexpr (native::kHasLaneFactors && Reader::kOffset == 0) return loaded_seed<0>();
    return splat(Reader::kOffset != 0 ? x.extras[sub] : 0);
  }

  template <class Body>
  KERNLET_INLINE static void for_each_cell(Body body) {
    KERNLET_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      KERNLET_UNROLL
      for (int p = 0; p < kPanels; ++p) body(t, p);
    }
  }

  KERNLET_INLINE static I32 read_codes(const Block& w, int step, int lap) {
    if constexpr (kRunsInLaps) {
      return Reader::codes(w, step, lap);
    } else {
      return Reader::codes(w, step);
    }
  }

  // With laps, `run` counts from the start of one, and the block's multipliers have been read.
  KERNLET_INLINE static void add_run(const Block* w, int64_t stride, const Activations* x, int run,
                                     I32 (&totals)[kTokens][kPanels], int lap = 0,
                                     const I32* multipliers = nullptr) {
    const int sub = lap * kLapSubBlocks + run * kRunSteps / Reader::kSubBlockSteps;
    I32 sums[kTokens][kPanels];
    for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE { sums[t][p] = seed(x[t], sub); });
    KERNLET_UNROLL
    for (int i = 0; i < kRunSteps; ++i) {
      const int step = run * kRunSteps + i;
      if constexpr (kAhead > 0) {
        const int ahead = kAhead + lap * int{sizeof(Block) / Reader::kLaps};
        KERNLET_UNROLL
        for (int p = 0; p < kPanels; ++p) Reader::prefetch_for_step(w[p * stride], step, ahead);
      }
      KERNLET_UNROLL
      for (int phase = 0; phase < Dot::kPhases; ++phase) {
        typename Dot::Codes codes[kPanels];
        KERNLET_UNROLL
        for (int p = 0; p < kPanels; ++p)
          codes[p] = Dot::prepare(read_codes(w[p * stride], step, lap), phase);
        for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE {
          sums[t][p] =
              Dot::add(sums[t][p], codes[p], x[t].codes[phase] + Dot::kStepBytes * (lap * kLapSteps + step));
        });
      }
    }
    for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE {
      if constexpr (Reader::kSubBlocks == 1) {
        totals[t][p] = totals[t][p] + Dot::total(sums[t][p]);
      } else if constexpr (kRunsInLaps) {
        totals[t][p] = Dot::add_scaled(totals[t][p], sums[t][p], multipliers[sub]);
      } else {
        totals[t][p] = Dot::add_scaled(totals[t][p], sums[t][p], Reader::multiplier(w[p * stride], sub));
        // Or GCC puts off the multiplications of an unrolled block, and spills their sums.
        if constexpr (native::kRegisters >= 32) conceal(totals[t][p]);
      }
    });
  }

  KERNLET_INLINE static void add_laps(const Block* w, const Activations* x, I32 (&totals)[kTokens][kPanels]) {
    I32 multipliers[Reader::kSubBlocks];
    KERNLET_UNROLL
    for (int sub = 0; sub < Reader::kSubBlocks; ++sub) multipliers[sub] = Reader::multiplier(*w, sub);
#pragma GCC unroll 1
    for (int lap = 0; lap < Reader::kLaps; ++lap) {
      KERNLET_UNROLL
      for (int run = 0; run < kLapSteps / kRunSteps; ++run) add_run(w, 0, x, run, totals, lap, multipliers);
    }
  }

  KERNLET_INLINE static void fetch_share(const PackedBlock* upcoming, int run) {
    constexpr int kBytes = sizeof(PackedBlock) * kRunSteps / Reader::kSteps;
    KERNLET_UNROLL
    for (int offset = 0; offset < kBytes; offset += 64) prefetch_to_l2(upcoming, run * kBytes + offset);
  }

  // The sum of each sub-block's min times the sum of its activations.
  KERNLET_INLINE static I32 weighted_mins(const Block& w, const Activations& x) {
    I32 mins = splat(0);
    if constexpr (native::kHasShortDot) {
      KERNLET_UNROLL
      for (int i = 0; i < Reader::kMinWords; ++i)
        mins = dot_shorts(mins, Reader::min_word(w, i), splat(x.extras[i]));
    } else {
      using Exact = std::conditional_t<Dot::kSumsInShorts, FullDot, Dot>;
      KERNLET_UNROLL
      for (int i = 0; i < 2 * Reader::kMinWords; ++i) {
        if (i == Reader::kMinWords) mins = mins << 7;
        mins = Exact::add(mins, Exact::prepare(Reader::min_word(w, i % Reader::kMinWords)),
                          x.extras + i * Exact::kStepBytes / 4);
      }
    }
    return mins;
  }

  // The first of the steps below. Compilers would make all the products of scales first, for which NEON has
  // no registers left.
  KERNLET_INLINE static F32 add_by_registers(F32 result, I32 total, F32 scale, F32 x_scale) {
    KERNLET_UNROLL
    for (int p = 0; p < kParts; ++p) {
      const native::Floats exact = kIsBiased ? native::Floats(total.part[p]) - kFloatBias
                                             : __builtin_convertvector(total.part[p], native::Floats);
      result.part[p] = native::fma(exact, scale.part[p] * x_scale.part[p], result.part[p]);
      native::conceal(result.part[p]);
    }
    return result;
  }

  // The float steps. Their order is part of each format's definition.
  KERNLET_INLINE static F32 add_block(F32 result, I32 total, const Block& w, const Activations& x) {
    if constexpr (native::kHasLaneFactors) {
      result = add_by_registers(result, total, Reader::scale(w), in_lanes(x.scale));
    } else {
      result = fma(to_f32(total), Reader::scale(w) * x.scale, result);
    }
    if constexpr (Reader::kHasMin && Reader::kSubBlocks == 1) {
      result = fma(Reader::min(w), in_lanes(x.extras), result);
    } else if constexpr (Reader::kHasMin) {
      result = fma(to_f32(weighted_mins(w, x)), Reader::min(w) * -in_lanes(x.scale), result);
    }
    return result;
  }

  KERNLET_INLINE static void advance(const Block* w, int64_t stride, const Activations* x,
                                     F32 (&results)[kTokens][kPanels],
                                     const PackedBlock* upcoming = nullptr) {
    constexpr int kRuns = Reader::kSteps / kRunSteps;
    I32 totals[kTokens][kPanels];
    for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE { totals[t][p] = splat(0); });
    if constexpr (Reader::kIsDecoded && kRuns > 2) {
#pragma GCC unroll 1
      for (int run = 0; run < kRuns; ++run) {
        if (kFetchesUpcoming && upcoming != nullptr) fetch_share(upcoming, run);
        add_run(w, stride, x, run, totals);
      }
    } else if constexpr (kRunsInLaps) {
      add_laps(w, x, totals);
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

  // Panels are `blocks` blocks long and follow each other. `out` is [token][row]. `upcoming` is null, or
  // as many blocks that are to be decoded next.
  [[gnu::noinline]] static void multiply(const Block* w, const Activations* x, int64_t blocks, float* out,
                                         const PackedBlock* upcoming = nullptr) {
    if constexpr (kKeepsResultsOut) {
      auto* results = reinterpret_cast<F32(*)[kTokens][kPanels]>(out);
      for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE { (*results)[t][p] = splat(0.0F); });
      for (int64_t block = 0; block < blocks; ++block, ++w, x += kTokens) {
        native::conceal_address(results);
        advance(w, blocks, x, *results);
      }
    } else {
      F32 results[kTokens][kPanels];
      for_each_cell([&](int t, int p) KERNLET_LAMBDA_INLINE { results[t][p] = splat(0.0F); });
      for (int64_t block = 0; block < blocks; ++block, ++w, x += kTokens)
        advance(w, blocks, x, results, upcoming != nullptr ? upcoming + block : nullptr);
      for_each_cell([&](int t, int p)
                        KERNLET_LAMBDA_INLINE { store(out + (t * kPanels + p) * kLanes, results[t][p]); });
    }
  }
};

}  // namespace kernlet::KERNLET_TARGET
