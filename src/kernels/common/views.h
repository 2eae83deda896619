#pragma once

// What drivers do with views: check them, and walk them row by row.

#include <cstdlib>

#include "core/parallel.h"
#include "core/require.h"
#include "kernels/common/row.h"

namespace kernlet {

inline const char* type_name(DType dtype) { return name(dtype).data(); }

using Types = std::initializer_list<DType>;
// What kernels that compute in f32 take.
inline constexpr Types kFloatTypes = {DType::f32, DType::f16, DType::bf16};

template <class Void>
void require_valid(const char* operation, const char* argument, const BasicView<Void>& view,
                   Types types = kFloatTypes) {
  if (std::find(types.begin(), types.end(), view.dtype) == types.end()) {
    fail(operation, ": ", argument, " has type ", name(view.dtype), "; expected ",
         types.size() > 1 ? "one of " : "", join(types, type_name));
  }
  dense_strides(view.shape);
  require(view.strides.rank() == view.rank(), operation, ": ", argument, " has shape ", view.shape,
          " but strides ", view.strides);
  require(view.data != nullptr || view.shape.product() == 0, operation, ": ", argument, " has no data");
}

template <class Void>
void require_shape(const char* operation, const char* argument, const BasicView<Void>& view,
                   const Dims& expected, Types types = kFloatTypes) {
  require(view.shape == expected, operation, ": ", argument, " has shape ", view.shape, "; expected ",
          expected);
  require_valid(operation, argument, view, types);
}

inline void require_output(const char* operation, const View& out, const Dims& expected,
                           Types types = kFloatTypes) {
  require_shape(operation, "out", out, expected, types);
  // Each stride has to clear all that the smaller ones reach, as in any slice of an array.
  for (int axis = 0; axis < out.rank(); ++axis) {
    const int64_t stride = std::abs(out.strides[axis]);
    int64_t reach = 0;
    for (int other = 0; other < out.rank(); ++other) {
      const int64_t step = std::abs(out.strides[other]);
      if (other != axis && step <= stride) reach += step * (out.shape[other] - 1);
    }
    require(stride > reach || out.shape[axis] <= 1 || expected.product() == 0, operation,
            ": out has strides ", out.strides, "; expected a place of its own for each element");
  }
}

// Rows run along the last axis, and are numbered in row-major order.
inline int64_t row_count(const Dims& shape) { return shape.last() == 0 ? 0 : shape.product() / shape.last(); }

template <class Void>
Row row_at(const BasicView<Void>& view, int64_t index = 0) {
  int64_t offset = 0;
  for (int axis = view.rank() - 2; axis > 0; --axis) {
    offset += index % view.shape[axis] * view.strides[axis];
    index /= view.shape[axis];
  }
  if (view.rank() > 1) offset += index * view.strides[0];
  return advanced({const_cast<void*>(static_cast<const void*>(view.data)), view.strides.last(), view.dtype},
                  offset);
}

// Calls body(row index) for every row of `shape`, on as many threads as the work deserves.
template <class Body>
void for_each_row(Executor& executor, const Dims& shape, int64_t cycles_per_element, const Body& body) {
  const int team = team_size(executor, shape.product() * cycles_per_element);
  parallel_for(executor, team, row_count(shape), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

}  // namespace kernlet
