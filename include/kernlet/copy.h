#pragma once

#include <span>

#include "kernlet/executor.h"
#include "kernlet/view.h"

// These move the bits of any type, between views of that one type that share no memory.
namespace kernlet {

/// out = x, broadcast to the shape of `out`. Strides make it a transpose, a slice or a fill.
KERNLET_API void copy(const ConstView& x, const View& out, Executor& executor = default_executor());

/// Cuts `x` along an axis into parts of the outputs' sizes.
KERNLET_API void split(const ConstView& x, int axis, std::span<const View> outputs,
                       Executor& executor = default_executor());

/// Joins `parts` along an axis.
KERNLET_API void concat(std::span<const ConstView> parts, int axis, const View& out,
                        Executor& executor = default_executor());

}  // namespace kernlet
