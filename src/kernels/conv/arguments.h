#pragma once

// What the convolutions share with the back ends and the front ends.

#include "kernlet/conv.h"

namespace kernlet {

// Of a kernel, a stride, a dilation or a padding. Products of them are then far from overflow.
inline constexpr int64_t kMaxWindowSetting = int64_t{1} << 24;

constexpr const char* conv_name(bool is_2d, bool transposed) {
  return is_2d ? "conv2d" : transposed ? "conv_transpose1d" : "conv1d";
}

void require_window(const char* operation, int64_t taps, const WindowAxis& axis, bool transposed);
void check_causal_conv1d(const ConstView& x, const ConstView& weight, const ConstView& bias,
                         const View& state, const View& out);

}  // namespace kernlet
