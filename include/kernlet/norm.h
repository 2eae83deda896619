#pragma once

#include "kernlet/executor.h"
#include "kernlet/view.h"

// `x` and `out` have one shape, in any types and strides, and may be the same array.
namespace kernlet {

/// out = x / sqrt(mean(x^2) + eps) * weight, over the last axis.
void rms_norm(const ConstView& x, const ConstView& weight, float eps, const View& out,
              Executor& executor = default_executor());

/// out = (x - mean) / sqrt(variance + eps) * weight + bias, over the last axis. `bias` may be {}.
void layer_norm(const ConstView& x, const ConstView& weight, const ConstView& bias, float eps,
                const View& out, Executor& executor = default_executor());

/// A negative axis counts from the end.
void softmax(const ConstView& x, int axis, const View& out, Executor& executor = default_executor());

}  // namespace kernlet
