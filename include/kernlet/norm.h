#pragma once

#include "kernlet/executor.h"
#include "kernlet/view.h"

// `x` and `out` have one shape, in any of the four float types and any strides, and may be the same array.
// The work is in f64 if any view is, else in f32, and only the result is rounded.
namespace kernlet {

struct NormOptions {
  double eps = 1e-5;
  /// The norm is over this axis and all after it.
  int axis = -1;
  /// f64 has all the work done in it.
  DType statistics = DType::f32;
  /// Is added to x first, and broadcasts to it.
  ConstView residual = {};
  /// Optional outputs. The first takes x + residual, and may be either of them. The others take each row's
  /// mean and 1 / sqrt(variance + eps), and have the shape of x with 1 for each normalized axis.
  View sum_out = {};
  View mean_out = {};
  View inverse_out = {};
};

/// out = x / sqrt(mean(x^2) + eps) * weight. `weight` broadcasts to x, or is {}. The mean is taken as 0.
KERNLET_API void rms_norm(const ConstView& x, const ConstView& weight, const NormOptions& options,
                          const View& out, Executor& executor = default_executor());

/// out = (x - mean) / sqrt(variance + eps) * weight + bias. Each of those two broadcasts to x, or is {}.
KERNLET_API void layer_norm(const ConstView& x, const ConstView& weight, const ConstView& bias,
                            const NormOptions& options, const View& out,
                            Executor& executor = default_executor());

/// The same over each group of channels of x [batch, channels, ...]. `weight` and `bias` are [channels], or
/// {}.
KERNLET_API void group_norm(const ConstView& x, int64_t groups, const ConstView& weight,
                            const ConstView& bias, double eps, const View& out,
                            Executor& executor = default_executor());

/// The same with a given mean and variance, each [channels].
KERNLET_API void batch_norm(const ConstView& x, const ConstView& mean, const ConstView& variance,
                            const ConstView& weight, const ConstView& bias, double eps, const View& out,
                            Executor& executor = default_executor());

}  // namespace kernlet
