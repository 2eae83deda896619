#pragma once

// AVX2 with FMA and F16C, with or without AVX-VNNI.

#include <immintrin.h>

#include "simd/x86.h"

namespace kernlet::KERNLET_TARGET::native {

inline constexpr int kRegisters = 16;

KERNLET_INLINE Floats splat(float value) { return _mm256_set1_ps(value); }
KERNLET_INLINE Doubles splat(double value) { return _mm256_set1_pd(value); }
KERNLET_INLINE Ints splat(int32_t value) { return Ints(_mm256_set1_epi32(value)); }
KERNLET_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
KERNLET_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }

KERNLET_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
KERNLET_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
KERNLET_INLINE Doubles min(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
KERNLET_INLINE Doubles max(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
KERNLET_INLINE Floats sqrt(Floats value) { return _mm256_sqrt_ps(value); }
KERNLET_INLINE Doubles sqrt(Doubles value) { return _mm256_sqrt_pd(value); }
KERNLET_INLINE Ints round_to_int(Floats value) { return Ints(_mm256_cvtps_epi32(value)); }

template <Rounding kMode>
KERNLET_INLINE Floats round(Floats value) {
  return _mm256_round_ps(value, static_cast<int>(kMode) | _MM_FROUND_NO_EXC);
}
template <Rounding kMode>
KERNLET_INLINE Doubles round(Doubles value) {
  return _mm256_round_pd(value, static_cast<int>(kMode) | _MM_FROUND_NO_EXC);
}

KERNLET_INLINE void stream(void* to, Ints values) {
  _mm256_stream_si256(static_cast<__m256i*>(to), __m256i(values));
}
KERNLET_INLINE void finish_streaming() { _mm_sfence(); }

KERNLET_INLINE bool any(Ints mask) { return _mm256_movemask_ps(__m256(mask)) != 0; }

template <int kDistance>
KERNLET_INLINE Ints swap_lanes(Ints v) {
  if constexpr (kDistance == 4) return Ints(_mm256_permute4x64_epi64(__m256i(v), 0x4e));
  return Ints(_mm256_shuffle_epi32(__m256i(v), kDistance == 2 ? 0x4e : 0xb1));
}

template <int kSize, int kHalf>
KERNLET_INLINE Ints zip(Ints first, Ints second) {
  const auto a = __m256i(first), b = __m256i(second);
  if constexpr (kSize == 1) return Ints(kHalf == 0 ? _mm256_unpacklo_epi8(a, b) : _mm256_unpackhi_epi8(a, b));
  if constexpr (kSize == 2)
    return Ints(kHalf == 0 ? _mm256_unpacklo_epi16(a, b) : _mm256_unpackhi_epi16(a, b));
  if constexpr (kSize == 4)
    return Ints(kHalf == 0 ? _mm256_unpacklo_epi32(a, b) : _mm256_unpackhi_epi32(a, b));
  return Ints(kHalf == 0 ? _mm256_unpacklo_epi64(a, b) : _mm256_unpackhi_epi64(a, b));
}

KERNLET_INLINE Ints look_up(const int8_t* table, Ints indices) {
  return Ints(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_as<__m128i>(table)), __m256i(indices)));
}

KERNLET_INLINE Ints load_i8(const void* from) { return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(from))); }
KERNLET_INLINE Ints load_u16(const void* from) { return Ints(_mm256_cvtepu16_epi32(load_as<__m128i>(from))); }
KERNLET_INLINE Floats load_f16(const void* from) { return _mm256_cvtph_ps(load_as<__m128i>(from)); }

// The load fills both halves for free, which leaves one shuffle where widening and shifting are two.
KERNLET_INLINE Floats load_bf16(const void* from) {
  const __m256i places = _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, -1, -1, 8,
                                          9, -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15);
  return Floats(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_as<__m128i>(from)), places));
}

KERNLET_INLINE Ints load_pieces(const void* const* pieces) {
  return Ints(_mm256_set_m128i(load_as<__m128i>(pieces[1]), load_as<__m128i>(pieces[0])));
}

// Not vmaskmov: it has no bytes or halves, its stores are microcoded on AMD, and QEMU 7 faults on the
// lanes that it masks.
KERNLET_INLINE Ints load_first(const void* from, int count) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  if (count < 8)
    return Ints(_mm256_zextsi128_si256(_mm_cvtsi64_si128(int64_t(load_under_eight(bytes, count)))));
  // The rest is loaded backwards from the end, and shifted down into place. Index -1 gives a zero.
  static constexpr int8_t kShifts[32] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                         -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
  const auto shift = load_as<__m128i>(kShifts + 16 - count % 16);
  if (count >= 16) {
    const __m128i rest = _mm_shuffle_epi8(load_as<__m128i>(bytes + count - 16), shift);
    return Ints(_mm256_set_m128i(rest, load_as<__m128i>(bytes)));
  }
  const __m128i rest = _mm_shuffle_epi8(_mm_loadu_si64(bytes + count - 8), shift);
  return Ints(_mm256_zextsi128_si256(_mm_unpacklo_epi64(_mm_loadu_si64(bytes), rest)));
}

KERNLET_INLINE void store_first(void* to, Ints values, int count) { store_by_halving(to, values, count); }

KERNLET_INLINE void store_i8(void* to, Ints values) {
  const auto v = __m256i(values);
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
  store_as(to, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
}

KERNLET_INLINE void store_u16(void* to, Ints values) {
  const auto v = __m256i(values);
  store_as(to, _mm_packus_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1)));
}

KERNLET_INLINE void store_f16(void* to, Floats values) {
  store_as(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

// Without this g++ 12 reassociates a tile's additions and spills its accumulators.
KERNLET_INLINE Ints keep_in_register(__m256i value) {
  __asm__("" : "+x"(value));
  return Ints(value);
}

KERNLET_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  return Ints(_mm256_add_epi32(__m256i(sums), _mm256_madd_epi16(__m256i(a), __m256i(b))));
}

#if defined(__AVXVNNI__)

#define KERNLET_HAS_BYTE_DOT

struct SmallDot {
  static constexpr int kMaxSum = INT32_MAX;
  static constexpr bool kSumsInShorts = false;
  using Codes = Ints;

  KERNLET_INLINE static Codes prepare(Ints codes) { return codes; }
  KERNLET_INLINE static Ints add(Ints sums, Codes codes, Ints quads) {
    // Without the prefix, the assembler picks AVX-512's encoding.
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(quads));
    return sums;
  }
};

using FullDot = RaisedDot<SmallDot>;

KERNLET_INLINE Ints dot_bytes(Ints sums, Ints a, Ints b) { return SmallDot::add(sums, a, b); }

#else

// Sums stay in int16, at two instructions for 32 products rather than three.
struct SmallDot {
  static constexpr int kMaxSum = INT16_MAX;
  static constexpr bool kSumsInShorts = true;
  using Codes = Ints;

  // Byte `index` of each lane, in all four of its places.
  KERNLET_INLINE static Ints spread(Ints bytes, int index) {
    const Ints places = (Ints{0, 4, 8, 12, 0, 4, 8, 12} + index) * 0x01010101;
    return Ints(_mm256_shuffle_epi8(__m256i(bytes), __m256i(places)));
  }

  KERNLET_INLINE static Codes prepare(Ints codes) { return codes; }
  KERNLET_INLINE static Ints add(Ints sums, Codes codes, Ints quads) {
    return keep_in_register(
        _mm256_add_epi16(__m256i(sums), _mm256_maddubs_epi16(__m256i(codes), __m256i(quads))));
  }
};

// maddubs saturates on full bytes, so the code's sign moves to the activation: 2 x 128 x 127 fits.
struct FullDot {
  static constexpr int kOffset = 0;
  static constexpr int kMaxSum = INT32_MAX;
  static constexpr bool kSumsInShorts = false;
  struct Codes {
    __m256i magnitudes;
    __m256i signs;
  };

  KERNLET_INLINE static Codes prepare(Ints codes) {
    return {_mm256_abs_epi8(__m256i(codes)), __m256i(codes)};
  }
  KERNLET_INLINE static Ints add(Ints sums, const Codes& codes, Ints quads) {
    const __m256i pairs =
        _mm256_maddubs_epi16(codes.magnitudes, _mm256_sign_epi8(__m256i(quads), codes.signs));
    return keep_in_register(__m256i(dot_shorts(sums, Ints(pairs), splat(0x00010001))));
  }
};

#endif

}  // namespace kernlet::KERNLET_TARGET::native
