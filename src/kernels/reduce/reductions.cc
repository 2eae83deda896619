#include <cmath>

#include "kernels/common/row_driver.h"
#include "kernels/common/views.h"
#include "kernels/reduce/loops.h"
#include "kernlet/reduce.h"

namespace kernlet {
namespace {

// A few long rows are each cut into pieces that threads can share. The shape alone decides how.
constexpr int64_t kFewRows = 16;
constexpr int64_t kShortestPiece = 16384;
constexpr int64_t kMaxPieces = 64;

Dims shape_without(const Dims& shape, Axes axes, bool keepdims) {
  int64_t sizes[kMaxRank];
  size_t rank = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_reduced = (axes >> axis & 1) != 0;
    if (keepdims || !is_reduced) sizes[rank++] = is_reduced ? 1 : shape[axis];
  }
  return Dims(std::span(sizes, rank));
}

// Checks the arguments, and gives `out` with an axis of size 1 for each that is reduced.
ConstView checked_output(const char* operation, const ConstView& x, Axes axes, const View& out, Types types) {
  require_valid(operation, "x", x, kRealTypes);
  const bool keepdims = out.rank() == x.rank();
  require_output(operation, out, shape_without(x.shape, axes, keepdims), types);
  require_apart(operation, "x", x, out);
  if (keepdims) return out;
  ConstView kept(out.data, out.dtype, shape_without(x.shape, axes, true), x.strides);
  for (int axis = 0, own = 0; axis < x.rank(); ++axis)
    kept.strides[axis] = (axes >> axis & 1) != 0 ? 0 : out.strides[own++];
  return kept;
}

// Calls finish(batch, totals) for batches of rows, each with its rows' totals.
template <class Finish>
void fold_rows(const char* operation, Reduction reduction, const ConstView& x, const RowDriver& driver,
               bool in_f64, Executor& executor, const Finish& finish) {
  const int64_t length = driver.length();
  require(length > 0 || reduction == Reduction::sum, operation, ": x has shape ", x.shape,
          "; expected at least one element along each axis that is reduced");
  const auto& loops = active_loops<ReduceLoops>();
  const bool across = driver.prefers_columns();
  const bool in_pieces =
      !across && driver.is_one_run() && driver.rows() < kFewRows && length >= 2 * kShortestPiece;
  record_path(operation, type_name(x.dtype), loops.target,
              across      ? "columns"
              : in_pieces ? "pieces"
                          : "rows");
  const double neutral = reduction == Reduction::sum ? 0 : reduction == Reduction::max ? -HUGE_VAL : HUGE_VAL;
  const int team = team_size_moving(executor, x.shape.product() * element_bytes(x.dtype));

  if (in_pieces) {
    const int64_t piece = larger(kShortestPiece, round_up(ceil_div(length, kMaxPieces), kShortestPiece)),
                  pieces = ceil_div(length, piece);
    return driver.run(executor, 1, 1, [&](const RowDriver::Batch& batch) {
      double partials[kMaxPieces], total = neutral;
      std::fill_n(partials, pieces, neutral);
      parallel_shares(executor, team, pieces, [&](int64_t begin, int64_t end, int) {
        for (int64_t index = begin; index < end; ++index)
          loops.along(reduction, in_f64, batch[0].from(0, index * piece), 1,
                      smaller(piece, length - index * piece), partials + index);
      });
      loops.along(reduction, true, {reinterpret_cast<std::byte*>(partials), 0, 1, DType::f64}, 1, pieces,
                  &total);
      finish(batch, &total);
    });
  }
  const int64_t batch_rows =
      across ? driver.rows_in_lanes(team, kMaxColumns) : driver.rows_to_share(team, kMaxColumns);
  driver.run(executor, team, batch_rows, [&](const RowDriver::Batch& batch) {
    double totals[kMaxColumns];
    std::fill_n(totals, round_up(batch.count(), kLanes), neutral);
    for (Blocks run = driver.runs(); run && length > 0; run.next())
      (across ? loops.across : loops.along)(reduction, in_f64, batch.at(0, run), batch.count(), run.columns(),
                                            totals);
    finish(batch, totals);
  });
}

void reduce(const char* operation, Reduction reduction, bool averages, const ConstView& x,
            std::span<const int> given_axes, const View& out, Executor& executor) {
  const Axes axes = axis_set(operation, x.shape, given_axes);
  const ConstView target = checked_output(operation, x, axes, out, kRealTypes);
  const RowDriver driver(x.shape, std::array{&x, &target}, axes);
  const auto write = active_loops<ReduceLoops>().write;
  fold_rows(operation, reduction, x, driver, x.dtype == DType::f64 || out.dtype == DType::f64, executor,
            [&](const RowDriver::Batch& batch, double* totals) {
              for (int64_t row = 0; averages && row < batch.count(); ++row)
                totals[row] /= static_cast<double>(driver.length());
              write(totals, batch.count(), batch.results(1));
            });
}

}  // namespace

Dims reduced_shape(const Dims& x, std::span<const int> axes, bool keepdims) {
  return shape_without(x, axis_set("reduction", x, axes), keepdims);
}

void sum(const ConstView& x, std::span<const int> axes, const View& out, Executor& executor) {
  reduce("sum", Reduction::sum, false, x, axes, out, executor);
}

void mean(const ConstView& x, std::span<const int> axes, const View& out, Executor& executor) {
  reduce("mean", Reduction::sum, true, x, axes, out, executor);
}

void max(const ConstView& x, std::span<const int> axes, const View& out, Executor& executor) {
  reduce("max", Reduction::max, false, x, axes, out, executor);
}

void min(const ConstView& x, std::span<const int> axes, const View& out, Executor& executor) {
  reduce("min", Reduction::min, false, x, axes, out, executor);
}

void argmax(const ConstView& x, int axis, const View& out, Executor& executor) {
  const Axes axes = axis_set("argmax", x.shape, {&axis, 1});
  const ConstView target = checked_output("argmax", x, axes, out, {DType::i64});
  const RowDriver driver(x.shape, std::array{&x, &target}, axes);
  const auto& loops = active_loops<ReduceLoops>();
  fold_rows("argmax", Reduction::max, x, driver, x.dtype == DType::f64, executor,
            [&](const RowDriver::Batch& batch, const double* highest) {
              int64_t indices[kMaxColumns];
              (driver.prefers_columns() ? loops.find_across : loops.find_along)(
                  batch[0], batch.count(), driver.length(), highest, indices);
              const Row results = batch.results(1);
              for (int64_t row = 0; row < batch.count(); ++row)
                static_cast<int64_t*>(results.data)[row * results.stride] = indices[row];
            });
}

}  // namespace kernlet
