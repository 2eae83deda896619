#pragma once

// How threads find their work, wait for their inputs, and sum across a warp or a block.

#include <cuda_runtime.h>

#include <cmath>

#include "backends/cuda/kernels/kernels.h"
#include "core/arithmetic.h"

namespace kernlet::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = ~0U;
inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / kWarp;

// For a kernel with a thread for each element.
inline int64_t blocks_for(int64_t elements) { return ceil_div(elements, kThreads); }
__device__ inline int64_t element_index() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarp); }
__device__ inline int warp_index() { return static_cast<int>(threadIdx.x / kWarp); }

__device__ inline float& at(const Rows& rows, int64_t row, int64_t column) {
  return rows.data[row * rows.stride + column];
}
__device__ inline float value_or(const float* values, int64_t index, float absent) {
  return values == nullptr ? absent : values[index];
}
__device__ inline float value_or(const Rows& rows, int64_t row, int64_t column, float absent) {
  return value_or(rows.data, row * rows.stride + column, absent);
}

// From compute capability 9.0 on, a kernel starts while those before it still run. Every thread calls this
// before it reads or writes anything but packed weights, which it can fetch in the meantime.
__device__ inline void await_inputs() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Both are only hints, and so may come before await_inputs(). The second takes multiples of 16 bytes.
__device__ inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}
__device__ inline void prefetch([[maybe_unused]] const void* first, [[maybe_unused]] int bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#endif
}

struct Sum {
  __device__ static float of(float a, float b) { return a + b; }
  static constexpr float kNothing = 0;
};
struct Maximum {
  __device__ static float of(float a, float b) { return fmaxf(a, b); }
  static constexpr float kNothing = -INFINITY;
};

template <class Fold = Sum>
__device__ inline float across_warp(float value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value = Fold::of(value, __shfl_xor_sync(kWholeWarp, value, distance));
  return value;
}

template <class Fold = Sum>
__device__ inline float across_block(float value) {
  __shared__ float of_warps[kWarp];
  value = across_warp<Fold>(value);
  if (lane_index() == 0) of_warps[warp_index()] = value;
  __syncthreads();
  value = Fold::kNothing;
  if (lane_index() < static_cast<int>(blockDim.x / kWarp)) value = of_warps[lane_index()];
  __syncthreads();
  return across_warp<Fold>(value);
}

// Sums each of kCount values over 2 * kDistance lanes, with the bits of across_warp(). At each step a lane
// gives half of its values away, so all the sums take about as many shuffles as there are values. They end up
// in order along the lanes, at the front of `values`.
template <int kCount, int kDistance>
__device__ inline void spread_sums(float* values) {
  if constexpr (kCount == 1) {
    values[0] += __shfl_xor_sync(kWholeWarp, values[0], kDistance);
  } else {
    const bool keeps_upper = (lane_index() & kDistance) != 0;
#pragma unroll
    for (int index = 0; index < kCount / 2; ++index) {
      const float lower = values[index], upper = values[index + kCount / 2];
      values[index] =
          (keeps_upper ? upper : lower) + __shfl_xor_sync(kWholeWarp, keeps_upper ? lower : upper, kDistance);
    }
  }
  if constexpr (kDistance > 1) spread_sums<(kCount + 1) / 2, kDistance / 2>(values);
}

}  // namespace kernlet::cuda
