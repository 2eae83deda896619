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
inline constexpr Types kRealTypes = {DType::f32, DType::f64, DType::f16, DType::bf16};
inline constexpr Types kNumberTypes = {DType::f32, DType::f16, DType::bf16,
                                       DType::f64, DType::i32, DType::i64};
inline constexpr Types kAllTypes = {DType::f32, DType::f16, DType::bf16, DType::f64,    DType::i8,
                                    DType::u8,  DType::i32, DType::i64,  DType::boolean};

constexpr bool is_real(DType dtype) { return dtype <= DType::f64; }

inline void require_type(const char* operation, const char* argument, DType dtype, Types types) {
  if (std::find(types.begin(), types.end(), dtype) != types.end()) return;
  fail(operation, ": ", argument, " has type ", name(dtype), "; expected ", types.size() > 1 ? "one of " : "",
       join(types, type_name));
}

template <class Void>
void require_valid(const char* operation, const char* argument, const BasicView<Void>& view,
                   Types types = kFloatTypes) {
  require_type(operation, argument, view.dtype, types);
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
                           Types types = kFloatTypes, const char* argument = "out") {
  require_shape(operation, argument, out, expected, types);
  // Each stride has to clear all that the smaller ones reach, as in any slice of an array.
  for (int axis = 0; axis < out.rank(); ++axis) {
    const int64_t stride = std::abs(out.strides[axis]);
    int64_t reach = 0;
    for (int other = 0; other < out.rank(); ++other) {
      const int64_t step = std::abs(out.strides[other]);
      if (other != axis && step <= stride) reach += step * (out.shape[other] - 1);
    }
    require(stride > reach || out.shape[axis] <= 1 || expected.product() == 0, operation, ": ", argument,
            " has strides ", out.strides, "; expected a place of its own for each element");
  }
}

// The shape that both broadcast to, by NumPy's rules.
Dims broadcast_shape(const char* operation, const Dims& a, const Dims& b);

bool broadcasts(const Dims& shape, const Dims& to);

// The stride of a view along an axis of the shape of `rank` axes that it is broadcast to.
inline int64_t broadcast_stride(const ConstView& view, int axis, int rank) {
  const int own = axis + view.rank() - rank;
  return own < 0 || view.shape[own] == 1 ? 0 : view.strides[own];
}

inline ConstView broadcast_view(const ConstView& view, const Dims& shape) {
  ConstView whole(view.data, view.dtype, shape, shape);
  for (int axis = 0; axis < shape.rank(); ++axis)
    whole.strides[axis] = broadcast_stride(view, axis, shape.rank());
  return whole;
}

// For an input that must broadcast to `shape`.
void require_broadcasts(const char* operation, const char* argument, const ConstView& view, const Dims& shape,
                        Types types);

inline int64_t bytes_in(const ConstView& view) { return view.shape.product() * element_bytes(view.dtype); }

// Whether it is row-major, without gaps.
bool is_dense(const ConstView& view);

// Whether each element of `out` is in the place of the same element of `input`.
bool is_in_place(const ConstView& input, const ConstView& out);

// The first refuses any overlap, and the second all but in-place use. Either view may be absent.
void require_apart(const char* operation, const char* argument, const ConstView& input, const ConstView& out,
                   const char* output = "out");
void require_apart_or_in_place(const char* operation, const char* argument, const ConstView& input,
                               const ConstView& out, const char* output = "out");

inline void require_threads(const char* operation, int threads) {
  require(threads >= 1, operation, ": ", threads, " threads; expected at least 1");
}

inline void require_workspace(const char* operation, Workspace workspace, int64_t least) {
  require(std::ssize(workspace) >= least, operation, ": a workspace of ", workspace.size(),
          " bytes; expected at least ", least);
}

// For a kernel whose tasks call others, which would refuse this where nothing can catch it.
inline void require_apart_from_workspace(const char* operation, const ConstView& view, Workspace workspace) {
  require_apart(operation, "an array", view, {workspace.data(), DType::u8, {std::ssize(workspace)}, {1}},
                "the workspace");
}

// An axis counted from the start.
int checked_axis(const char* operation, int axis, const Dims& shape);

// A set of axes, one to a bit.
using Axes = uint32_t;
inline constexpr Axes kAllAxes = ~Axes{0};

Axes axis_set(const char* operation, const Dims& shape, std::span<const int> axes);

// The same view with `count` more axes of size 1 at its end. An absent one stays absent.
ConstView with_trailing_axes(const ConstView& view, int count);

// The part of a view from `first` on along an axis, `count` long.
template <class Void>
BasicView<Void> slice(BasicView<Void> view, int axis, int64_t first, int64_t count) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  if (view.data != nullptr && count > 0)
    view.data = static_cast<Byte*>(view.data) + first * view.strides[axis] * element_bytes(view.dtype);
  view.shape[axis] = count;
  return view;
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
  return advanced({as_operand(view.data), view.strides.last(), view.dtype}, offset);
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
