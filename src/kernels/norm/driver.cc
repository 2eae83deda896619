#include <cmath>
#include <utility>

#include "kernels/common/views.h"
#include "kernels/norm/loops.h"
#include "kernlet/norm.h"

namespace kernlet {
namespace {

void normalize(const char* operation, NormKind kind, const ConstView& x, const ConstView& weight,
               const ConstView& bias, float eps, const View& out, Executor& executor) {
  require_valid(operation, "x", x);
  require(x.rank() >= 1, operation, ": x is a scalar; expected at least one axis");
  const int64_t length = x.shape.last();
  require_shape(operation, "weight", weight, {length});
  if (!bias.absent()) require_shape(operation, "bias", bias, {length});
  require_output(operation, out, x.shape);
  require(std::isfinite(eps) && eps >= 0, operation, ": eps is ", eps,
          "; expected a finite number of 0 or more");

  const auto& loops = active_loops<NormLoops>();
  record_path(operation, type_name(x.dtype), loops.target);
  const RowNorm norm{kind, eps, row_at(weight), row_at(bias)};
  for_each_row(executor, x.shape, 1,
               [&](int64_t row) { loops.normalize(norm, row_at(x, row), row_at(out, row), length); });
}

ConstView with_axis_last(ConstView view, int axis) {
  std::swap(view.shape[axis], view.shape[view.rank() - 1]);
  std::swap(view.strides[axis], view.strides[view.rank() - 1]);
  return view;
}

}  // namespace

void rms_norm(const ConstView& x, const ConstView& weight, float eps, const View& out, Executor& executor) {
  normalize("rms_norm", NormKind::rms, x, weight, {}, eps, out, executor);
}

void layer_norm(const ConstView& x, const ConstView& weight, const ConstView& bias, float eps,
                const View& out, Executor& executor) {
  normalize("layer_norm", NormKind::layer, x, weight, bias, eps, out, executor);
}

void softmax(const ConstView& x, int axis, const View& out, Executor& executor) {
  require_valid("softmax", "x", x);
  require(axis >= -x.rank() && axis < x.rank(), "softmax: axis ", axis, " is out of range for shape ",
          x.shape);
  require_output("softmax", out, x.shape);
  if (axis < 0) axis += x.rank();

  const auto& loops = active_loops<NormLoops>();
  record_path("softmax", type_name(x.dtype), loops.target);
  const ConstView from = with_axis_last(x, axis), to = with_axis_last(out, axis);
  for_each_row(executor, from.shape, 2,
               [&](int64_t row) { loops.softmax(row_at(from, row), row_at(to, row), from.shape.last()); });
}

}  // namespace kernlet
