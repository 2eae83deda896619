#pragma once

#include <span>

#include "kernlet/executor.h"
#include "kernlet/view.h"

// These take any of the four float types and any strides. The work is in f64 if `x` or `out` is, else in f32.
// A negative axis counts from the end.
namespace kernlet {

/// `out` has the shape of `x`, and may be `x`.
void softmax(const ConstView& x, int axis, const View& out, Executor& executor = default_executor());
void log_softmax(const ConstView& x, int axis, const View& out, Executor& executor = default_executor());

/// The shape of `x` without `axes`, or with 1 for each of them.
Dims reduced_shape(const Dims& x, std::span<const int> axes, bool keep_axes = false);

/// `out` has either reduced shape, and memory of its own.
void sum(const ConstView& x, std::span<const int> axes, const View& out,
         Executor& executor = default_executor());
void mean(const ConstView& x, std::span<const int> axes, const View& out,
          Executor& executor = default_executor());
/// NaN if any element is. An empty axis is an error.
void max(const ConstView& x, std::span<const int> axes, const View& out,
         Executor& executor = default_executor());
void min(const ConstView& x, std::span<const int> axes, const View& out,
         Executor& executor = default_executor());

/// The index of the first NaN, or else of the first maximum, as i64.
void argmax(const ConstView& x, int axis, const View& out, Executor& executor = default_executor());

}  // namespace kernlet
