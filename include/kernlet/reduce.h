#pragma once

#include <span>

#include "kernlet/executor.h"
#include "kernlet/view.h"

// These take any of the four float types and any strides. The work is in f64 if `x` or `out` is, else in f32.
// A negative axis counts from the end.
namespace kernlet {

/// `out` has the shape of `x`, and may be `x`.
KERNLET_API void softmax(const ConstView& x, int axis, const View& out,
                         Executor& executor = default_executor());
KERNLET_API void log_softmax(const ConstView& x, int axis, const View& out,
                             Executor& executor = default_executor());

/// The shape of `x` without `axes`, or with 1 for each of them.
KERNLET_API Dims reduced_shape(const Dims& x, std::span<const int> axes, bool keepdims = false);

/// `out` has either reduced shape, and memory of its own.
KERNLET_API void sum(const ConstView& x, std::span<const int> axes, const View& out,
                     Executor& executor = default_executor());
KERNLET_API void mean(const ConstView& x, std::span<const int> axes, const View& out,
                      Executor& executor = default_executor());
/// NaN if any element is. An empty axis is an error.
KERNLET_API void max(const ConstView& x, std::span<const int> axes, const View& out,
                     Executor& executor = default_executor());
KERNLET_API void min(const ConstView& x, std::span<const int> axes, const View& out,
                     Executor& executor = default_executor());

/// The index of the first NaN, or else of the first maximum, as i64.
KERNLET_API void argmax(const ConstView& x, int axis, const View& out,
                        Executor& executor = default_executor());

}  // namespace kernlet
