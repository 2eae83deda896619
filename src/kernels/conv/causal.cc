#include "core/arithmetic.h"
#include "kernels/common/views.h"
#include "kernels/conv/loops.h"
#include "kernels/conv/windows.h"
#include "kernels/copy/loops.h"
#include "kernlet/conv.h"

namespace kernlet {

constexpr const char* kName = "causal_conv1d";

void check_causal_conv1d(const ConstView& x, const ConstView& weight, const ConstView& bias,
                         const View& state, const View& out) {
  require_valid(kName, "x", x);
  require(x.rank() == 2 || x.rank() == 3, "causal_conv1d: x has shape ", x.shape,
          "; expected [tokens, channels] or [batch, tokens, channels]");
  const int64_t channels = x.shape.last(), width = weight.shape.last();
  require_shape(kName, "weight", weight, {channels, width});
  require(width >= 1 && width <= kMaxCausalWidth, "causal_conv1d: weight has shape ", weight.shape,
          "; expected a width of 1 to ", kMaxCausalWidth);
  if (!bias.absent()) require_shape(kName, "bias", bias, {channels});
  require_output(kName, out, x.shape);
  require_apart_or_in_place(kName, "x", x, out);
  for (const auto& [name, view] : {std::pair{"weight", weight}, {"bias", bias}})
    require_apart(kName, name, view, out);
  if (!state.absent()) {
    Dims shape = x.shape;
    shape[x.rank() - 2] = width - 1;
    require_output(kName, state, shape, kFloatTypes, "state");
    for (const auto& [name, view] : {std::pair{"x", x}, {"weight", weight}, {"bias", bias}, {"out", out}})
      require_apart(kName, name, view, state, "state");
  }
}

void causal_conv1d(const ConstView& x, const ConstView& weight, const ConstView& bias, const View& state,
                   bool silu, const View& out, Executor& executor) {
  check_causal_conv1d(x, weight, bias, state, out);
  const int64_t channels = x.shape.last(), tokens = x.shape[x.rank() - 2], width = weight.shape.last();
  const auto& loops = active_loops<CausalConvLoops>();
  record_path(kName, type_name(x.dtype), loops.target, tokens == 1 ? "step" : "sequence");
  const int64_t elements = x.shape.product(), blocks = ceil_div(channels, kCausalChannels);
  if (elements == 0) return;
  const int team = team_size_moving(executor, 8 * elements, elements * width / 8);
  parallel_shares(
      executor, team, (x.rank() == 3 ? x.shape[0] : 1) * blocks, [&](int64_t begin, int64_t end, int) {
        for (int64_t unit = begin; unit < end; ++unit) {
          const int64_t first = unit % blocks * kCausalChannels,
                        count = smaller(kCausalChannels, channels - first);
          const auto plane = [&](const ConstView& view) {
            if (view.absent()) return Matrix{};
            const void* data = view.rank() == 3 ? slice(view, 0, unit / blocks, 1).data : view.data;
            return Matrix{as_operand(data), view.strides[view.rank() - 2], view.strides.last(), view.dtype};
          };
          // A vector transpose is most of the saving in a single step.
          float taps[kMaxCausalWidth * kCausalChannels];
          const Matrix by_tap{reinterpret_cast<std::byte*>(taps), kCausalChannels, 1, weight.dtype};
          active_loops<CopyLoops>().copy(plane(weight).transposed().from(0, first), by_tap, width, count);
          loops.convolve({plane(x).from(0, first), plane(out).from(0, first), by_tap,
                          plane(state).from(0, first), bias.absent() ? Row{} : tail_of(row_at(bias), first),
                          tokens, count, width, silu});
        }
      });
}

}  // namespace kernlet
