#include <cmath>

#include "kernels/common/row_driver.h"
#include "kernels/common/views.h"
#include "kernels/norm/arguments.h"
#include "kernels/norm/loops.h"
#include "kernels/reduce/loops.h"
#include "kernlet/norm.h"

namespace kernlet {
namespace {

// Their moments wait on the stack.
constexpr int64_t kBatchRows = 256;

enum NormOperand : uint8_t { kX, kOut, kWeight, kBias, kResidual, kSum, kMean, kInverse, kNormOperands };

class Norm {
 public:
  // The operands have been checked.
  Norm(NormKind kind, const std::array<const ConstView*, kNormOperands>& operands, int axis, double eps,
       bool in_f64)
      : kind_(kind),
        eps_(eps),
        in_f64_(in_f64),
        driver_(operands[kX]->shape, operands, kAllAxes << axis),
        // The parameters may cut a row into more runs than the input alone has.
        inputs_(operands[kX]->shape, std::array{operands[kX], operands[kResidual]}, kAllAxes << axis,
                Iteration::Order::given) {
    gives_statistics_ = !operands[kMean]->absent() || !operands[kInverse]->absent();
    for (const ConstView* operand : operands) in_f64_ |= !operand->absent() && operand->dtype == DType::f64;
  }

  void run(const char* operation, DType dtype, Executor& executor) const {
    record_path(operation, type_name(dtype), loops_.target, driver_.is_one_run() ? "rows" : "planes");
    if (driver_.length() == 0 && !gives_statistics_) return;
    const int team =
        team_size_moving(executor, 2 * driver_.rows() * driver_.length() * larger(4, element_bytes(dtype)));
    driver_.run(executor, team, driver_.rows_to_share(team, kBatchRows), [&](const RowDriver::Batch& batch) {
      Moments moments[kBatchRows];
      if (driver_.is_one_run() && driver_.length() > 0) {
        loops_.normalize(
            kind_, eps_,
            planes_of([&](int operand) { return batch[operand]; }, batch.count(), driver_.length()), moments);
      } else {
        for (int64_t row = 0; row < batch.count(); ++row) moments[row] = normalize_planes(batch, row);
      }
      write(batch.results(kMean), moments, batch.count(), &Moments::mean);
      write(batch.results(kInverse), moments, batch.count(), &Moments::spread);
    });
  }

 private:
  template <class Plane>
  NormPlanes planes_of(const Plane& plane, int64_t rows, int64_t length) const {
    return {plane(kX),   plane(kOut), plane(kWeight), plane(kBias), plane(kResidual),
            plane(kSum), rows,        length,         in_f64_};
  }

  Moments normalize_planes(const RowDriver::Batch& batch, int64_t row) const {
    if (driver_.length() == 0) return {NAN, NAN};
    Moments whole{0, 0};
    const auto length = static_cast<double>(inputs_.columns());
    double seen = 0;
    const BlockShape some_runs{kBatchRows, inputs_.columns()};
    for (Blocks runs(inputs_, some_runs, 0, Blocks::count(inputs_, some_runs)); runs; runs.next()) {
      NormPlanes planes{runs[0], {}, {}, {}, runs[1], {}, runs.rows(), runs.columns(), in_f64_};
      planes.x.data = batch[kX].from(row, 0).data + runs.offset(0);
      if (planes.residual.data != nullptr)
        planes.residual.data = batch[kResidual].from(row, 0).data + runs.offset(1);
      Moments parts[kBatchRows];
      loops_.measure(kind_, planes, 0, planes.rows, parts);
      for (const Moments& part : std::span(parts).first(planes.rows)) {
        // Chan's rule for joining two samples.
        const double gap = part.mean - whole.mean, weight = length / (seen + length);
        whole = {whole.mean + gap * weight, whole.spread + part.spread + gap * seen * gap * weight};
        seen += length;
      }
    }
    whole.spread = 1 / std::sqrt(whole.spread / seen + eps_);
    for (Blocks plane = driver_.planes(); plane; plane.next())
      loops_.apply(planes_of([&](int operand) { return batch.at(operand, row, plane); }, plane.rows(),
                             plane.columns()),
                   0, plane.rows(), &whole, 0);
    return whole;
  }

  static void write(Row out, const Moments* moments, int64_t rows, double Moments::*field) {
    if (out.data == nullptr) return;
    double values[kBatchRows];
    for (int64_t row = 0; row < rows; ++row) values[row] = moments[row].*field;
    active_loops<ReduceLoops>().write(values, rows, out);
  }

  const NormLoops& loops_ = active_loops<NormLoops>();
  NormKind kind_;
  double eps_;
  bool in_f64_;
  bool gives_statistics_;
  RowDriver driver_;
  Iteration inputs_;
};

void normalize(const char* operation, NormKind kind, const ConstView& x, const ConstView& weight,
               const ConstView& bias, const NormOptions& options, const View& out, Executor& executor) {
  const int axis = check_norm(operation, x, weight, bias, options, out);
  const ConstView target = out, sum = options.sum_out, mean = options.mean_out, inverse = options.inverse_out;
  Norm(kind, {&x, &target, &weight, &bias, &options.residual, &sum, &mean, &inverse}, axis, options.eps,
       options.statistics == DType::f64)
      .run(operation, x.dtype, executor);
}

// The same view with an axis cut into `groups` and what is in each.
ConstView grouped(const ConstView& view, int cut, int64_t groups) {
  if (view.absent()) return view;
  ConstView parts = with_trailing_axes(view, 1);
  for (int axis = cut; axis < view.rank(); ++axis) {
    parts.shape[axis + 1] = view.shape[axis];
    parts.strides[axis + 1] = view.strides[axis];
  }
  parts.shape[cut] = groups;
  parts.shape[cut + 1] /= groups;
  parts.strides[cut] *= parts.shape[cut + 1];
  return parts;
}

}  // namespace

void normalize_row(const RowNorm& norm, Row x, Row out, int64_t length) {
  const NormPlanes planes{as_plane(x), as_plane(out), as_plane(norm.weight), as_plane(norm.bias), {}, {}, 1,
                          length,      false};
  Moments moments;
  active_loops<NormLoops>().normalize(norm.kind, norm.eps, planes, &moments);
}

void rms_norm(const ConstView& x, const ConstView& weight, const NormOptions& options, const View& out,
              Executor& executor) {
  normalize("rms_norm", NormKind::rms, x, weight, {}, options, out, executor);
}

void layer_norm(const ConstView& x, const ConstView& weight, const ConstView& bias,
                const NormOptions& options, const View& out, Executor& executor) {
  normalize("layer_norm", NormKind::layer, x, weight, bias, options, out, executor);
}

void group_norm(const ConstView& x, int64_t groups, const ConstView& weight, const ConstView& bias,
                double eps, const View& out, Executor& executor) {
  check_channel_norm("group_norm", x, {{"weight", weight}, {"bias", bias}}, eps, out);
  require(x.rank() < kMaxRank, "group_norm: x has shape ", x.shape, "; expected at most ", kMaxRank - 1,
          " axes");
  require(groups >= 1 && x.shape[1] % groups == 0, "group_norm: ", groups,
          " groups; expected a number that divides the ", x.shape[1], " channels");
  const auto parameter = [&](const ConstView& view) {
    return with_trailing_axes(grouped(view, 0, groups), x.rank() - 2);
  };
  const ConstView source = grouped(x, 1, groups), target = grouped(out, 1, groups), scale = parameter(weight),
                  shift = parameter(bias), none;
  Norm(NormKind::layer, {&source, &target, &scale, &shift, &none, &none, &none, &none}, 2, eps, false)
      .run("group_norm", x.dtype, executor);
}

}  // namespace kernlet
