#pragma once

// AVX-512 F, DQ, BW and VL, with or without VNNI.

// GCC 12 mistakes the deliberately undefined operand of its own intrinsics for a bug.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "simd/x86.h"

namespace kernlet::KERNLET_TARGET::native {

inline constexpr int kRegisters = 32;

KERNLET_INLINE Floats splat(float value) { return _mm512_set1_ps(value); }
KERNLET_INLINE Doubles splat(double value) { return _mm512_set1_pd(value); }
KERNLET_INLINE Ints splat(int32_t value) { return Ints(_mm512_set1_epi32(value)); }
KERNLET_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
KERNLET_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }

KERNLET_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
KERNLET_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
KERNLET_INLINE Doubles min(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
KERNLET_INLINE Doubles max(Doubles a, Doubles b) { return _mm512_max_pd(a, b); }
KERNLET_INLINE Floats sqrt(Floats value) { return _mm512_sqrt_ps(value); }
KERNLET_INLINE Doubles sqrt(Doubles value) { return _mm512_sqrt_pd(value); }
KERNLET_INLINE Ints round_to_int(Floats value) { return Ints(_mm512_cvtps_epi32(value)); }

template <Rounding kMode>
KERNLET_INLINE Floats round(Floats value) {
  return _mm512_maskz_roundscale_ps(0xffff, value, static_cast<int>(kMode) | _MM_FROUND_NO_EXC);
}
template <Rounding kMode>
KERNLET_INLINE Doubles round(Doubles value) {
  return _mm512_maskz_roundscale_pd(0xff, value, static_cast<int>(kMode) | _MM_FROUND_NO_EXC);
}

KERNLET_INLINE void stream(void* to, Ints values) {
  _mm512_stream_si512(static_cast<__m512i*>(to), __m512i(values));
}
KERNLET_INLINE void finish_streaming() { _mm_sfence(); }

KERNLET_INLINE bool any(Ints mask) { return _mm512_movepi32_mask(__m512i(mask)) != 0; }

#define KERNLET_HAS_SCALE
KERNLET_INLINE Floats scale(Floats value, Floats exponent) { return _mm512_scalef_ps(value, exponent); }
KERNLET_INLINE Doubles scale(Doubles value, Doubles exponent) { return _mm512_scalef_pd(value, exponent); }

template <int kDistance>
KERNLET_INLINE Ints swap_lanes(Ints v) {
  if constexpr (kDistance >= 4)
    return Ints(_mm512_shuffle_i32x4(__m512i(v), __m512i(v), kDistance == 8 ? 0x4e : 0xb1));
  return Ints(_mm512_shuffle_epi32(__m512i(v), kDistance == 2 ? _MM_PERM_BADC : _MM_PERM_CDAB));
}

template <int kSize, int kHalf>
KERNLET_INLINE Ints zip(Ints first, Ints second) {
  const auto a = __m512i(first), b = __m512i(second);
  if constexpr (kSize == 1) return Ints(kHalf == 0 ? _mm512_unpacklo_epi8(a, b) : _mm512_unpackhi_epi8(a, b));
  if constexpr (kSize == 2)
    return Ints(kHalf == 0 ? _mm512_unpacklo_epi16(a, b) : _mm512_unpackhi_epi16(a, b));
  if constexpr (kSize == 4)
    return Ints(kHalf == 0 ? _mm512_unpacklo_epi32(a, b) : _mm512_unpackhi_epi32(a, b));
  return Ints(kHalf == 0 ? _mm512_unpacklo_epi64(a, b) : _mm512_unpackhi_epi64(a, b));
}

KERNLET_INLINE Ints look_up(const int8_t* table, Ints indices) {
  return Ints(
      _mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(0xffff, load_as<__m128i>(table)), __m512i(indices)));
}

KERNLET_INLINE Ints load_i8(const void* from) { return Ints(_mm512_cvtepi8_epi32(load_as<__m128i>(from))); }
KERNLET_INLINE Ints load_u16(const void* from) { return Ints(_mm512_cvtepu16_epi32(load_as<__m256i>(from))); }
KERNLET_INLINE Floats load_bf16(const void* from) { return Floats(Words(load_u16(from)) << 16); }
KERNLET_INLINE Floats load_f16(const void* from) { return _mm512_cvtph_ps(load_as<__m256i>(from)); }

KERNLET_INLINE Ints load_pieces(const void* const* pieces) {
  const __m256i low = _mm256_set_m128i(load_as<__m128i>(pieces[1]), load_as<__m128i>(pieces[0]));
  const __m256i high = _mm256_set_m128i(load_as<__m128i>(pieces[3]), load_as<__m128i>(pieces[2]));
  return Ints(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
}

KERNLET_INLINE Ints load_first(const void* from, int count) {
  return Ints(_mm512_maskz_loadu_epi8((uint64_t{1} << count) - 1, from));
}

KERNLET_INLINE void store_first(void* to, Ints values, int count) {
  _mm512_mask_storeu_epi8(to, (uint64_t{1} << count) - 1, __m512i(values));
}

KERNLET_INLINE void store_i8(void* to, Ints values) { store_as(to, _mm512_cvtsepi32_epi8(__m512i(values))); }
KERNLET_INLINE void store_u16(void* to, Ints values) { store_as(to, _mm512_cvtepi32_epi16(__m512i(values))); }

KERNLET_INLINE void store_f16(void* to, Floats values) {
  store_as(to, _mm512_maskz_cvtps_ph(0xffff, values, _MM_FROUND_TO_NEAREST_INT));
}

// Without this g++ 12 reassociates a tile's additions and spills its accumulators.
KERNLET_INLINE Ints keep_in_register(__m512i value) {
  __asm__("" : "+v"(value));
  return Ints(value);
}

KERNLET_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  return Ints(_mm512_add_epi32(__m512i(sums), _mm512_madd_epi16(__m512i(a), __m512i(b))));
}

#if defined(__AVX512BF16__)
#define KERNLET_HAS_BF16_DOT

// Adds each lane's two bf16 products to an f32. Denormals are read and written as zero.
KERNLET_INLINE Floats dot_bf16(Floats sums, Ints a, Ints b) {
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

// Rounds to nearest even, and denormals to zero.
KERNLET_INLINE void store_flushed_bf16(void* to, Floats values) { store_as(to, _mm512_cvtneps_pbh(values)); }
#endif

#if defined(__AVX512VNNI__)

#define KERNLET_HAS_BYTE_DOT

struct SmallDot {
  static constexpr int kMaxSum = INT32_MAX;
  static constexpr bool kSumsInShorts = false;
  using Codes = Ints;

  KERNLET_INLINE static Codes prepare(Ints codes) { return codes; }
  KERNLET_INLINE static Ints add(Ints sums, Codes codes, Ints quads) {
    // The intrinsic makes g++ 12 copy the accumulator before and after each use.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(quads));
    return sums;
  }
};

using FullDot = RaisedDot<SmallDot>;

KERNLET_INLINE Ints dot_bytes(Ints sums, Ints a, Ints b) { return SmallDot::add(sums, a, b); }

#else

// As on AVX2: see avx2.h.
struct SmallDot {
  static constexpr int kMaxSum = INT16_MAX;
  static constexpr bool kSumsInShorts = true;
  using Codes = Ints;

  KERNLET_INLINE static Ints spread(Ints bytes, int index) {
    const Ints places = (Ints{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12} + index) * 0x01010101;
    return Ints(_mm512_shuffle_epi8(__m512i(bytes), __m512i(places)));
  }

  KERNLET_INLINE static Codes prepare(Ints codes) { return codes; }
  KERNLET_INLINE static Ints add(Ints sums, Codes codes, Ints quads) {
    return keep_in_register(
        _mm512_add_epi16(__m512i(sums), _mm512_maddubs_epi16(__m512i(codes), __m512i(quads))));
  }
};

struct FullDot {
  static constexpr int kOffset = 0;
  static constexpr int kMaxSum = INT32_MAX;
  static constexpr bool kSumsInShorts = false;
  struct Codes {
    __m512i magnitudes;
    __mmask64 negative;
  };

  KERNLET_INLINE static Codes prepare(Ints codes) {
    return {_mm512_abs_epi8(__m512i(codes)), _mm512_movepi8_mask(__m512i(codes))};
  }
  KERNLET_INLINE static Ints add(Ints sums, const Codes& codes, Ints quads) {
    const __m512i flipped =
        _mm512_mask_sub_epi8(__m512i(quads), codes.negative, _mm512_setzero_si512(), __m512i(quads));
    const __m512i pairs = _mm512_maddubs_epi16(codes.magnitudes, flipped);
    return keep_in_register(__m512i(dot_shorts(sums, Ints(pairs), splat(0x00010001))));
  }
};

#endif

}  // namespace kernlet::KERNLET_TARGET::native
