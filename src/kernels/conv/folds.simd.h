#pragma once

// Windows within one channel: pooling and depthwise convolution.

#include "kernels/common/row_access.simd.h"
#include "kernels/conv/loops.h"
#include "simd/real.h"

namespace kernlet::KERNLET_TARGET {

template <class Body>
KERNLET_INLINE void with_format(DType format, Body body) {
  if (format == DType::f32) return body.template operator()<float>();
  return format == DType::bf16 ? body.template operator()<BFloat16>() : body.template operator()<int8_t>();
}

// Calls step(total, values, weight offset) for each tap, and finish(total, window). Several windows go
// together, to hide the latency of each one's chain.
template <class Step, class Finish>
KERNLET_INLINE void fold_windows(const Windows& given, const ChannelWindows& shape, float neutral, Step step,
                                 Finish finish) {
  constexpr int kTogether = 4;
  const Windows windows = given;
  const ChannelWindows channels = shape;
  for (int64_t first = 0; first < windows.count; first += kTogether) {
    int64_t indices[kTogether];
    const float* starts[kTogether];
    F32 totals[kTogether];
    KERNLET_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      indices[i] = smaller(first + i, windows.count - 1);
      starts[i] = windows.input + windows.starts[indices[i]];
      totals[i] = splat(neutral);
    }
    for (int64_t y = 0; y < channels.taps[0]; ++y) {
      for (int64_t x = 0; x < channels.taps[1]; ++x) {
        const int64_t offset = y * channels.tap_offsets[0] + x * channels.tap_offsets[1];
        KERNLET_UNROLL
        for (int i = 0; i < kTogether; ++i)
          totals[i] = step(totals[i], load(starts[i] + offset),
                           y * channels.weight_offsets[0] + x * channels.weight_offsets[1]);
      }
    }
    KERNLET_UNROLL
    for (int i = 0; i < kTogether; ++i)
      store(windows.sums + indices[i] * kLanes, finish(totals[i], indices[i]));
  }
}

KERNLET_INLINE F32 max_keeping_nan(F32 total, F32 values) {
  KERNLET_BY_PARTS(F32, is_nan(values.part[p]) ? values.part[p] : native::max(values.part[p], total.part[p]));
}

inline void fold(const Windows& windows, const ChannelWindows& channels) {
  if (channels.fold == WindowFold::max) {
    return fold_windows(
        windows, channels, -kInfinity,
        [](F32 total, F32 values, int64_t) KERNLET_LAMBDA_INLINE { return max_keeping_nan(total, values); },
        [](F32 total, int64_t) KERNLET_LAMBDA_INLINE { return total; });
  }
  if (channels.fold == WindowFold::average) {
    return fold_windows(
        windows, channels, 0,
        [](F32 total, F32 values, int64_t) KERNLET_LAMBDA_INLINE { return total + values; },
        [&](F32 total, int64_t window) KERNLET_LAMBDA_INLINE { return total * channels.scales[window]; });
  }
  with_format(channels.format, [&]<class T>() {
    fold_windows(
        windows, channels, 0,
        [weights = channels.weights](F32 total, F32 values, int64_t offset) KERNLET_LAMBDA_INLINE {
          return fma(values, load(reinterpret_cast<const T*>(weights + offset)), total);
        },
        [&](F32 total, int64_t)
            KERNLET_LAMBDA_INLINE { return fma(total, load(channels.scales), load(channels.biases)); });
  });
}

// Lanes run along a row, so nothing is transposed: first down each column of a window, then across. Every
// window is taken as three by three, since repeating a tap changes no maximum. False if it may have met a
// NaN.
template <int kStride>
bool max_of_plane_by(const PlaneWindows& given) {
  constexpr std::make_integer_sequence<int, native::kWidth> kAllLanes;
  const PlaneWindows plane = given;
  const Sweep &down = plane.down, &across = plane.across;
  // Two rows take turns, so that one's stores have landed before they are read at other offsets.
  alignas(64) float padded[2][kMaxPlaneWidth + 4 * kLanes];
  const int64_t filled = larger(plane.width - across.first, across.span(across.outputs)) + 2 * kLanes;
  for (int64_t at = 0; at < filled; at += kLanes) {
    store(padded[0] + at, splat(-kInfinity));
    store(padded[1] + at, splat(-kInfinity));
  }
  const int64_t second = smaller(1, across.taps - 1), third = across.taps - 1;
  F32 total{};
  for (int64_t row = 0; row <= down.outputs; ++row) {
    const auto input_row = [&](int64_t tap) KERNLET_LAMBDA_INLINE {
      return plane.input + smaller(larger(row * down.stride + down.first + smaller(tap, down.taps - 1), 0),
                                   plane.height - 1) *
                               plane.input_stride;
    };
    const float *top = input_row(0), *middle = input_row(1), *bottom = input_row(2);
    float* columns = padded[row % 2] - across.first;
    for_each_vector(
        row < down.outputs ? plane.width : 0, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
          prefetch(middle + first, 2048);
          prefetch(bottom + first, 2048);
          const F32 a = load(top + first, count), b = load(middle + first, count),
                    c = load(bottom + first, count), highest = max(max(a, b), c);
          total = total + (a + b + c);
          store(columns + first, count == kLanes ? highest : keep_first(count, highest, -kInfinity));
        });
    if (row == 0) continue;
    float* out = plane.out + (row - 1) * plane.out_stride;
    for_each_vector(across.outputs, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
      const auto tap = [&](int64_t offset) KERNLET_LAMBDA_INLINE {
        const float* from = padded[(row - 1) % 2] + first * kStride + offset;
        if constexpr (kStride == 1) return load(from);
        KERNLET_BY_PARTS(F32, every_other<0>(load_register(from + 2 * p * native::kWidth),
                                             load_register(from + (2 * p + 1) * native::kWidth), kAllLanes));
      };
      prefetch(out + first, 1024);
      store(out + first, max(max(tap(0), tap(second)), tap(third)), count);
    });
  }
  return !any_nan(total);
}

inline bool max_of_plane(const PlaneWindows& plane) {
  return plane.across.stride == 1 ? max_of_plane_by<1>(plane) : max_of_plane_by<2>(plane);
}

}  // namespace kernlet::KERNLET_TARGET
