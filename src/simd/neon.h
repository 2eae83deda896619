#pragma once

// NEON on 64-bit Arm. The products of bytes, in which its variants differ, are in neon_dot.h.

#include <arm_neon.h>

#include "simd/native.h"

namespace kernlet::KERNLET_TARGET::native {

inline constexpr int kRegisters = 32;
inline constexpr bool kFusesFma = true;
inline constexpr bool kHasShortDot = false;

KERNLET_INLINE Floats splat(float value) { return vdupq_n_f32(value); }
KERNLET_INLINE Doubles splat(double value) { return vdupq_n_f64(value); }
KERNLET_INLINE Ints splat(int32_t value) { return vdupq_n_s32(value); }
KERNLET_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
KERNLET_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }

// In assembly, or the compiler moves a tile's sums about, and broadcasts a factor on the pipes that multiply.
KERNLET_INLINE Floats add_product(Floats sum, Floats a, Floats b, int /*slot*/ = 0) {
  __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}
KERNLET_INLINE Doubles add_product(Doubles sum, Doubles a, Doubles b, int /*slot*/ = 0) {
  __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}
KERNLET_INLINE Floats add_product(Floats sum, float a, Floats b, int /*slot*/ = 0) {
  __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(b), "w"(a));
  return sum;
}
KERNLET_INLINE Doubles add_product(Doubles sum, double a, Doubles b, int /*slot*/ = 0) {
  __asm__("fmla %0.2d, %1.2d, %2.d[0]" : "+w"(sum) : "w"(b), "w"(a));
  return sum;
}

#define KERNLET_HAS_LANE_FACTORS
KERNLET_INLINE float factor(float value) { return value; }
KERNLET_INLINE double factor(double value) { return value; }

// Not fmin and fmax, which treat NaN and the zeros otherwise than x86 does.
KERNLET_INLINE Floats min(Floats a, Floats b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
KERNLET_INLINE Floats max(Floats a, Floats b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
KERNLET_INLINE Doubles min(Doubles a, Doubles b) { return vbslq_f64(vcltq_f64(a, b), a, b); }
KERNLET_INLINE Doubles max(Doubles a, Doubles b) { return vbslq_f64(vcgtq_f64(a, b), a, b); }

#define KERNLET_HAS_MIN_OR_NAN
KERNLET_INLINE Floats min_or_nan(Floats a, Floats b) { return vminq_f32(a, b); }
KERNLET_INLINE Floats max_or_nan(Floats a, Floats b) { return vmaxq_f32(a, b); }
KERNLET_INLINE Doubles min_or_nan(Doubles a, Doubles b) { return vminq_f64(a, b); }
KERNLET_INLINE Doubles max_or_nan(Doubles a, Doubles b) { return vmaxq_f64(a, b); }

KERNLET_INLINE Floats sqrt(Floats value) { return vsqrtq_f32(value); }
KERNLET_INLINE Doubles sqrt(Doubles value) { return vsqrtq_f64(value); }
KERNLET_INLINE Ints round_to_int(Floats value) { return vcvtnq_s32_f32(value); }

template <Rounding kMode>
KERNLET_INLINE Floats round(Floats value) {
  if constexpr (kMode == Rounding::nearest) return vrndnq_f32(value);
  return kMode == Rounding::down ? vrndmq_f32(value) : vrndpq_f32(value);
}
template <Rounding kMode>
KERNLET_INLINE Doubles round(Doubles value) {
  if constexpr (kMode == Rounding::nearest) return vrndnq_f64(value);
  return kMode == Rounding::down ? vrndmq_f64(value) : vrndpq_f64(value);
}

// Arm's cores notice a run of whole lines being written, and pass the caches by themselves.
KERNLET_INLINE void stream(void* to, Ints values) { store_as(to, values); }
KERNLET_INLINE void finish_streaming() {}

KERNLET_INLINE bool any(Ints mask) { return UnsignedLongs(vpmaxq_u32(Words(mask), Words(mask)))[0] != 0; }

template <int kDistance>
KERNLET_INLINE Ints swap_lanes(Ints v) {
  return kDistance == 2 ? vextq_s32(v, v, 2) : vrev64q_s32(v);
}

template <int kSize, int kHalf>
KERNLET_INLINE Ints zip(Ints a, Ints b) {
  if constexpr (kSize == 1)
    return Ints(kHalf == 0 ? vzip1q_s8(int8x16_t(a), int8x16_t(b)) : vzip2q_s8(int8x16_t(a), int8x16_t(b)));
  if constexpr (kSize == 2)
    return Ints(kHalf == 0 ? vzip1q_s16(Shorts(a), Shorts(b)) : vzip2q_s16(Shorts(a), Shorts(b)));
  if constexpr (kSize == 4) return kHalf == 0 ? vzip1q_s32(a, b) : vzip2q_s32(a, b);
  return Ints(kHalf == 0 ? vzip1q_s64(int64x2_t(a), int64x2_t(b)) : vzip2q_s64(int64x2_t(a), int64x2_t(b)));
}

KERNLET_INLINE Ints look_up(const int8_t* table, Ints indices) {
  return Ints(vqtbl1q_s8(load_as<int8x16_t>(table), uint8x16_t(indices)));
}

#define KERNLET_HAS_BYTE_SHIFT

KERNLET_INLINE Ints load_i8(const void* from) {
  const auto bytes = int8x8_t(vdup_n_f32(load_as<float>(from)));
  return vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}
KERNLET_INLINE Ints load_u16(const void* from) { return Ints(vmovl_u16(load_as<uint16x4_t>(from))); }
KERNLET_INLINE Floats load_f16(const void* from) { return vcvt_f32_f16(load_as<float16x4_t>(from)); }
KERNLET_INLINE Floats load_bf16(const void* from) {
  return Floats(vshll_n_u16(load_as<uint16x4_t>(from), 16));
}
KERNLET_INLINE Ints load_pieces(const void* const* pieces) { return load_as<Ints>(pieces[0]); }

KERNLET_INLINE Ints load_first(const void* from, int count) { return load_under_sixteen(from, count); }
KERNLET_INLINE void store_first(void* to, Ints values, int count) { store_by_halving(to, values, count); }

KERNLET_INLINE void store_i8(void* to, Ints values) {
  const auto shorts = vuzp1q_s16(Shorts(values), Shorts(values));
  store_as(to, int32x2_t(vmovn_s16(shorts))[0]);
}
KERNLET_INLINE void store_u16(void* to, Ints values) { store_as(to, vmovn_s32(values)); }
KERNLET_INLINE void store_f16(void* to, Floats values) { store_as(to, vcvt_f16_f32(values)); }

KERNLET_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  const Ints low = vmull_s16(vget_low_s16(Shorts(a)), vget_low_s16(Shorts(b)));
  return Ints(Words(sums) + Words(vpaddq_s32(low, vmull_high_s16(Shorts(a), Shorts(b)))));
}

}  // namespace kernlet::KERNLET_TARGET::native

#include "simd/neon_dot.h"
