#pragma once

// Exact products of bytes. Each lane multiplies its four weight codes by four int8 activations (a
// "quad") and adds them to its own sum.

#include "simd/memory.h"

namespace kernlet::KERNLET_TARGET {

// sums + a.low * b.low + a.high * b.high, for lanes of two int16.
KERNLET_INLINE I32 dot_shorts(I32 sums, I32 a, I32 b) {
  KERNLET_BY_PARTS(I32, native::dot_shorts(sums.part[p], a.part[p], b.part[p]));
}

// -a * b, wrapping: the codes of a NaN activation can be any integer.
KERNLET_INLINE uint32_t times_minus(int32_t a, int32_t b) {
  return static_cast<uint32_t>(-a) * static_cast<uint32_t>(b);
}

// A running sum has the target's own form, one int32 or two int16, until total() is taken.
template <class Native>
struct ByteDot {
  static constexpr int kPhases = 1;
  static constexpr int kStepBytes = 4;
  static constexpr bool kSumsInShorts = Native::kSumsInShorts;
  // Whether one instruction multiplies a sum's shorts and adds them up.
  static constexpr bool kScalesShorts = kSumsInShorts && native::kHasShortDot;

  struct Codes {
    typename Native::Codes part[kParts];
  };

  // How many add()s a sum can take, for codes within `magnitude` of their offset.
  KERNLET_INLINE static constexpr int max_steps(int magnitude) {
    return Native::kMaxSum / (2 * 127 * magnitude);
  }

  KERNLET_INLINE static Codes prepare(I32 codes, int /*phase*/ = 0) {
    KERNLET_BY_PARTS(Codes, Native::prepare(codes.part[p]));
  }

  KERNLET_INLINE static I32 add(I32 sums, const Codes& codes, I32 quads) {
    KERNLET_BY_PARTS(I32, Native::add(sums.part[p], codes.part[p], quads.part[p]));
  }

  // The same with one quad for every lane.
  KERNLET_INLINE static I32 add(I32 sums, const Codes& codes, const void* quad) {
    const auto factor = native::factor(load_as<uint32_t>(quad));
    KERNLET_BY_PARTS(I32, Native::add(sums.part[p], codes.part[p], factor));
  }

  // What to start a sum from so that it ends as the sum of (code - offset) * activation. Lane i of
  // `activations` is the sum of those whose index is i modulo 16.
  KERNLET_INLINE static int32_t seed(I32 activations, int offset) {
    if constexpr (kSumsInShorts) {
      // The low short sums the first two products of each quad, and the high short the others.
      const I32 placed = if_less(lane_indices() & 3, splat(2), activations, activations << 16);
      const uint32_t both = times_minus(offset, reduce_sum(placed));
      const uint32_t borrowed = (both & 0x8000) << 1;
      return static_cast<int32_t>(both + borrowed);
    }
    return static_cast<int32_t>(times_minus(offset, reduce_sum(activations)));
  }

  KERNLET_INLINE static I32 total(I32 sums) {
    if constexpr (kScalesShorts) {
      return dot_shorts(splat(0), sums, splat(0x00010001));
    } else if constexpr (kSumsInShorts) {
      KERNLET_BY_PARTS(I32, Native::total(sums.part[p]));
    } else {
      return sums;
    }
  }

  // An int16 factor, in the form that add_scaled() takes.
  KERNLET_INLINE static I32 multiplier(I32 factor) {
    if constexpr (kScalesShorts) return (factor & 0xffff) | (factor << 16);
    return factor;
  }

  // The same for signed byte `index` of each lane.
  KERNLET_INLINE static I32 byte_multiplier(I32 bytes, int index) {
    if constexpr (kScalesShorts) {
      KERNLET_BY_PARTS(I32, native::Ints(native::odd_bytes(Native::spread(bytes.part[p], index))));
    } else {
      return shift_right_signed(bytes << (24 - 8 * index), 24);
    }
  }

  // totals + total(sums) * factor.
  KERNLET_INLINE static I32 add_scaled(I32 totals, I32 sums, I32 multiplier) {
    if constexpr (kScalesShorts) return dot_shorts(totals, sums, multiplier);
    return totals + total(sums) * multiplier;
  }
};

// Codes from 0 to 63, and any activations.
using SmallDot = ByteDot<native::SmallDot>;

// Any signed codes, and activations from -127 to 127. Sums need a seed for kFullDotOffset.
using FullDot = ByteDot<native::FullDot>;
inline constexpr int kFullDotOffset = native::FullDot::kOffset;

// FullDot in int16, for activations that were widened beforehand. A step has two phases: its even columns,
// then its odd ones. One side of each product is 256 times too large, which saves a shift.
struct WideDot {
  static constexpr int kPhases = 2;
  static constexpr int kStepBytes = 4;
  static constexpr bool kSumsInShorts = false;
  using Codes = I32;

  KERNLET_INLINE static constexpr int max_steps(int magnitude) {
    return INT32_MAX / (4 * 127 * magnitude * 256);
  }

  KERNLET_INLINE static native::Ints widen(native::Ints quads, int phase) {
    return phase == 0 ? native::Ints(native::even_bytes(quads)) : quads & ~0x00ff00ff;
  }

  KERNLET_INLINE static Codes prepare(I32 codes, int phase) {
    KERNLET_BY_PARTS(I32, phase == 0 ? native::Ints(native::UnsignedShorts(codes.part[p]) << 8)
                                     : native::Ints(native::odd_bytes(codes.part[p])));
  }

  KERNLET_INLINE static I32 add(I32 sums, Codes codes, const void* pair) {
    sums = dot_shorts(sums, codes, splat(load_as<int32_t>(pair)));
    // Or GCC reassociates the additions, and spills.
    conceal(sums);
    return sums;
  }

  KERNLET_INLINE static I32 total(I32 sums) { return shift_right_signed(sums, 8); }
  KERNLET_INLINE static I32 multiplier(I32 factor) { return factor; }
  KERNLET_INLINE static I32 add_scaled(I32 totals, I32 sums, I32 multiplier) {
    return totals + total(sums) * multiplier;
  }
};

#if defined(KERNLET_HAS_PAIR_DOT)
// FullDot at twice the rate. A step is 8 columns, and a register holds them for two rows, or for two tokens.
// Lane 2 * row + token has their sum.
struct PairDot : FullDot {
  static constexpr int kStepBytes = 16;

  KERNLET_INLINE static I32 add(I32 sums, const Codes& codes, const void* tokens) {
    const auto both = load_as<native::Ints>(tokens);
    KERNLET_BY_PARTS(I32, native::dot_pairs(sums.part[p], codes.part[p], both));
  }
};
#endif

}  // namespace kernlet::KERNLET_TARGET
