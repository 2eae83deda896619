#include "kernels/norm/arguments.h"

#include <cmath>

#include "kernels/common/views.h"

namespace kernlet {
namespace {

void check_input_and_output(const char* operation, const ConstView& x, double eps, const View& out) {
  require_valid(operation, "x", x, kRealTypes);
  require_output(operation, out, x.shape, kRealTypes);
  require_apart_or_in_place(operation, "x", x, out);
  require(std::isfinite(eps) && eps >= 0, operation, ": eps is ", eps,
          "; expected a finite number of 0 or more");
}

}  // namespace

int check_norm(const char* operation, const ConstView& x, const ConstView& weight, const ConstView& bias,
               const NormOptions& options, const View& out) {
  check_input_and_output(operation, x, options.eps, out);
  const int axis = checked_axis(operation, options.axis, x.shape);
  require_type(operation, "statistics", options.statistics, {DType::f32, DType::f64});
  const NamedView inputs[] = {{"weight", weight}, {"bias", bias}, {"residual", options.residual}, {"x", x}};
  for (const auto& [name, view] : std::span(inputs, 3)) {
    if (view.absent()) continue;
    require_broadcasts(operation, name, view, x.shape, kRealTypes);
    require_apart_or_in_place(operation, name, view, out);
  }

  const std::pair<const char*, const View*> outputs[] = {{"out", &out},
                                                         {"the sum", &options.sum_out},
                                                         {"the mean", &options.mean_out},
                                                         {"the inverse deviation", &options.inverse_out}};
  for (size_t index = 1; index < std::size(outputs); ++index) {
    const auto& [name, view] = outputs[index];
    if (view->absent()) continue;
    const bool is_sum = view == &options.sum_out;
    Dims shape = x.shape;
    for (int normalized = axis; !is_sum && normalized < x.rank(); ++normalized) shape[normalized] = 1;
    require_output(operation, *view, shape, kRealTypes, name);
    for (const NamedView& input : inputs) {
      const bool may_be_it = is_sum && (&input.view == &x || &input.view == &options.residual);
      (may_be_it ? require_apart_or_in_place : require_apart)(operation, input.name, input.view, *view, name);
    }
    for (const auto& [other_name, other] : std::span(outputs, index))
      require_apart(operation, other_name, *other, *view, name);
  }
  return axis;
}

void check_channel_norm(const char* operation, const ConstView& x,
                        std::initializer_list<NamedView> parameters, double eps, const View& out) {
  check_input_and_output(operation, x, eps, out);
  require(x.rank() >= 2, operation, ": x has shape ", x.shape, "; expected [batch, channels, ...]");
  for (const auto& [name, view] : parameters) {
    if (view.absent()) continue;
    require_shape(operation, name, view, {x.shape[1]}, kRealTypes);
    require_apart(operation, name, view, out);
  }
}

}  // namespace kernlet
