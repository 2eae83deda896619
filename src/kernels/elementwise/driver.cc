#include <functional>
#include <utility>

#include "core/arithmetic.h"
#include "kernels/common/views.h"
#include "kernels/elementwise/loops.h"
#include "kernlet/elementwise.h"

namespace kernlet {
namespace {

// Long rows are cut up so that threads can share one; 16 KB keeps the cost of a piece invisible.
constexpr int64_t kPieceLength = 4096;

// Folds the axis before the last into it, for as long as every view allows, to get long rows.
void merge_trailing_axes(std::span<ConstView> views) {
  for (int outer = views[0].rank() - 2, last = outer + 1; outer >= 0; --outer) {
    const auto continues = [&](const ConstView& view) {
      return view.shape[outer] == 1 || view.strides[outer] == view.shape[last] * view.strides[last];
    };
    if (!std::all_of(views.begin(), views.end(), continues)) return;
    for (ConstView& view : views) view.shape[last] *= std::exchange(view.shape[outer], 1);
  }
}

template <class Pick>
void map(const char* operation, const Pick& pick, const ConstView& a, const ConstView& b, const View& out,
         Executor& executor) {
  require_valid(operation, "the input", a);
  require_shape(operation, "the second input", b, a.shape);
  require_output(operation, out, a.shape);
  const auto& loops = active_loops<ElementwiseLoops>();
  const ElementwiseLoops::Loop loop = std::invoke(pick, loops);
  record_path(operation, type_name(a.dtype), loops.target);

  ConstView views[] = {a, b, out};
  merge_trailing_axes(views);
  const int64_t length = views[0].shape.last();
  const int64_t pieces = ceil_div(length, kPieceLength);
  const int team = team_size(executor, a.shape.product());
  parallel_for(executor, team, row_count(views[0].shape) * pieces, [&](int64_t begin, int64_t end, int) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t first = piece % pieces * kPieceLength;
      const auto part = [&](const ConstView& view) { return tail_of(row_at(view, piece / pieces), first); };
      loop(part(views[0]), part(views[1]), part(views[2]), smaller(kPieceLength, length - first));
    }
  });
}

auto activation_loop(Activation activation) {
  return [=](const ElementwiseLoops& loops) { return loops.activation[static_cast<int>(activation)]; };
}

}  // namespace

void exp(const ConstView& x, const View& out, Executor& executor) {
  map("exp", &ElementwiseLoops::exp, x, x, out, executor);
}

void log(const ConstView& x, const View& out, Executor& executor) {
  map("log", &ElementwiseLoops::log, x, x, out, executor);
}

void sigmoid(const ConstView& x, const View& out, Executor& executor) {
  map("sigmoid", &ElementwiseLoops::sigmoid, x, x, out, executor);
}

void silu(const ConstView& x, const View& out, Executor& executor) {
  map("silu", activation_loop(Activation::silu), x, x, out, executor);
}

void gelu(const ConstView& x, const View& out, Executor& executor) {
  map("gelu", activation_loop(Activation::gelu), x, x, out, executor);
}

void gelu_tanh(const ConstView& x, const View& out, Executor& executor) {
  map("gelu_tanh", activation_loop(Activation::gelu_tanh), x, x, out, executor);
}

void cast(const ConstView& x, const View& out, Executor& executor) {
  map("cast", &ElementwiseLoops::cast, x, x, out, executor);
}

void add(const ConstView& a, const ConstView& b, const View& out, Executor& executor) {
  map("add", &ElementwiseLoops::add, a, b, out, executor);
}

void gated_activation(Activation activation, const ConstView& gate, const ConstView& up, const View& out,
                      Executor& executor) {
  const auto pick = [=](const ElementwiseLoops& loops) { return loops.gated[static_cast<int>(activation)]; };
  map("gated_activation", pick, gate, up, out, executor);
}

}  // namespace kernlet
