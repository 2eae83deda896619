#pragma once

#include "backends/cuda/kernels/threads.cuh"

namespace kernlet::cuda {

// For a factor of a function that vanishes to the left, so that -infinity gives 0 and not NaN.
__device__ inline float bounded(float x) { return x < -1e4F ? -1e4F : x; }

__device__ inline float silu(float x) { return bounded(x) / (1 + expf(-x)); }

__device__ inline float softplus(float x) { return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x))); }

// tanh(softplus(x)) with one exponential. From 20 on it rounds to 1, and later its terms would overflow.
__device__ inline float mish(float x) {
  const float power = expf(x), square = power * (power + 2);
  return x > 20 ? x : bounded(x) * (square / (square + 2));
}

__device__ inline float round_to_bf16(float x) {
  const uint32_t bits = __float_as_uint(x);
  return x != x ? x : __uint_as_float((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

__device__ inline float apply(Pointwise function, float x) {
  switch (function) {
    case Pointwise::same: return x;
    case Pointwise::relu: return x < 0 ? 0 : x;
    case Pointwise::silu: return silu(x);
    case Pointwise::mish: return mish(x);
    case Pointwise::gelu: return bounded(x) / 2 * erfcf(x * -0.70710678F);
    case Pointwise::gelu_tanh: return bounded(x) / (1 + expf(x * fmaf(x * x, -0.07135482F, -1.5957691F)));
    case Pointwise::softplus: return softplus(x);
    case Pointwise::round_to_bf16: return round_to_bf16(x);
  }
  return x;
}

// An Epilogue's operands for one element. Adding -0 changes nothing, not even the sign of a zero.
struct Operands {
  float before, scale, after;

  __device__ static Operands at(const Epilogue& steps, int64_t row, int64_t column) {
    return {value_or(steps.before, row, column, -0.0F), value_or(steps.scale, row, column, 1),
            value_or(steps.after, row, column, -0.0F)};
  }
  __device__ float around(Pointwise function, float x) const {
    return fmaf(apply(function, x + before), scale, after);
  }
};

// 1 / sqrt(mean(x^2) + eps), by one warp. Every use has this order, and so the same bits.
__device__ inline float inverse_rms(const float* x, int count, float eps) {
  float sum = 0;
#pragma unroll 8
  for (int index = lane_index(); index < count; index += kWarp) sum = fmaf(x[index], x[index], sum);
  return 1 / sqrtf(across_warp(sum) / static_cast<float>(count) + eps);
}

// The row of the image that a tap of a window reads, or -1 in the padding.
__device__ inline int source_of(const Windows& windows, int place, int tap) {
  const int y = place / windows.out_width * windows.stride - windows.pad_top + tap / windows.kernel_width,
            x = place % windows.out_width * windows.stride - windows.pad_left + tap % windows.kernel_width;
  return y >= 0 && y < windows.height && x >= 0 && x < windows.width ? y * windows.width + x : -1;
}

}  // namespace kernlet::cuda
