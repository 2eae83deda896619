#include "kernels/common/views.h"
#include "kernels/scan/gated.h"
#include "kernels/scan/loops.h"

namespace kernlet {
namespace {

constexpr const char* kName = "selective_scan";

// A block's state and its part of `a` then take 16 KB of L1.
constexpr int64_t kUsualBlock = 2048;

Matrix plane(const ConstView& view) {
  return view.absent() ? Matrix{}
                       : Matrix{as_operand(view.data), view.strides[0], view.strides[1], view.dtype};
}

bool has_dense_rows(const ConstView& view) {
  return !view.absent() && view.dtype == DType::f32 && view.strides[1] == 1;
}

}  // namespace

void gated_scan(const ScanOperands& operands, Executor& executor) {
  const auto& loops = active_loops<ScanLoops>();
  const int64_t tokens = operands.u.shape[0], channels = operands.u.shape[1], size = operands.a.shape[0];
  const bool steps = tokens == 1 && has_dense_rows(operands.a) && has_dense_rows(operands.state);
  record_path(kName, type_name(operands.u.dtype), loops.target,
              operands.gate.absent() ? (steps ? "step" : "plain") : (steps ? "gated-step" : "gated"));
  if (tokens == 0 || channels == 0) return;
  // About two values of the state a cycle.
  const int team = team_size(executor, tokens * channels * size / 2);
  const int64_t width = kLanes * std::clamp<int64_t>((steps ? kMaxStepChannels : kUsualBlock / size) / kLanes,
                                                     1, ceil_div(channels, int64_t{kLanes} * team));
  parallel_shares(executor, team, ceil_div(channels, width), [&](int64_t begin, int64_t end, int) {
    for (int64_t first = begin * width; first < end * width; first += width) {
      const auto part = [&](const ConstView& view) { return plane(view).from(0, first); };
      (steps ? loops.step
             : loops.scan)({part(operands.u), part(operands.delta), part(operands.a), plane(operands.b),
                            plane(operands.c), part(operands.state), part(operands.gate), part(operands.out),
                            operands.d.absent() ? Row{} : tail_of(row_at(operands.d), first), tokens,
                            smaller(width, channels - first), size});
    }
  });
}

void check_selective_scan(const ConstView& u, const ConstView& delta, const ConstView& a, const ConstView& b,
                          const ConstView& c, const ConstView& d, const View& state, const View& out) {
  require_valid(kName, "u", u);
  require(u.rank() == 2, kName, ": u has shape ", u.shape, "; expected [tokens, channels]");
  const int64_t tokens = u.shape[0], channels = u.shape[1];
  require(a.rank() == 2 && a.shape[1] == channels && a.shape[0] >= 1 && a.shape[0] <= kMaxScanState, kName,
          ": a has shape ", a.shape, "; expected [n, ", channels, "], with n from 1 to ", kMaxScanState);
  require_valid(kName, "a", a);
  require_shape(kName, "delta", delta, u.shape);
  require_shape(kName, "b", b, {tokens, a.shape[0]});
  require_shape(kName, "c", c, b.shape);
  if (!d.absent()) require_shape(kName, "d", d, {channels});
  if (!state.absent()) require_output(kName, state, a.shape, {DType::f32}, "state");
  require_output(kName, out, u.shape);
  require_apart(kName, "out", out, state, "state");
  for (const auto& [name, view] : {std::pair{"u", &u}, {"delta", &delta}}) {
    require_apart_or_in_place(kName, name, *view, out);
    require_apart(kName, name, *view, state, "state");
  }
  for (const auto& [name, view] : {std::pair{"a", &a}, {"b", &b}, {"c", &c}, {"d", &d}}) {
    require_apart(kName, name, *view, out);
    require_apart(kName, name, *view, state, "state");
  }
}

void selective_scan(const ConstView& u, const ConstView& delta, const ConstView& a, const ConstView& b,
                    const ConstView& c, const ConstView& d, const View& state, const View& out,
                    Executor& executor) {
  check_selective_scan(u, delta, a, b, c, d, state, out);
  gated_scan({u, delta, a, b, c, d, {}, state, out}, executor);
}

}  // namespace kernlet
