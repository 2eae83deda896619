#include "kernels/common/row_driver.h"
#include "kernels/common/views.h"
#include "kernels/reduce/loops.h"
#include "kernlet/reduce.h"

namespace kernlet {
namespace {

void run_softmax(const char* operation, bool logarithm, const ConstView& x, int axis, const View& out,
                 Executor& executor) {
  require_valid(operation, "x", x, kRealTypes);
  axis = checked_axis(operation, axis, x.shape);
  require_output(operation, out, x.shape, kRealTypes);
  require_apart_or_in_place(operation, "x", x, out);

  const ConstView target = out;
  const RowDriver driver(x.shape, std::array{&x, &target}, Axes{1} << axis);
  const auto& loops = active_loops<SoftmaxLoops>();
  const bool across = driver.prefers_columns();
  const int64_t elements = x.shape.product(), length = driver.length();
  const int64_t weight_bytes = x.dtype == DType::f64 || out.dtype == DType::f64 ? 8 : 4;
  const bool is_short = !across && !logarithm && length <= kHeldBytes / weight_bytes;
  record_path(operation, type_name(x.dtype), loops.target,
              across     ? "columns"
              : is_short ? "short-rows"
                         : "rows");
  if (elements == 0) return;
  const int team = team_size_moving(executor, 2 * elements * element_bytes(x.dtype), elements / 2);
  const int64_t batch_rows =
      across ? driver.rows_in_lanes(team, kMaxColumns) : driver.rows_to_share(team, kMaxColumns);
  driver.run(executor, team, batch_rows, [&](const RowDriver::Batch& batch) {
    if (is_short) return loops.short_rows(batch[0], batch[1], batch.count(), length);
    (across ? loops.across : loops.along)(logarithm, batch[0], batch[1], batch.count(), length);
  });
}

}  // namespace

void softmax(const ConstView& x, int axis, const View& out, Executor& executor) {
  run_softmax("softmax", false, x, axis, out, executor);
}

void log_softmax(const ConstView& x, int axis, const View& out, Executor& executor) {
  run_softmax("log_softmax", true, x, axis, out, executor);
}

}  // namespace kernlet
