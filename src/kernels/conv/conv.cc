#include <numeric>

#include "kernels/common/views.h"
#include "kernels/conv/weights.h"
#include "kernels/conv/windows.h"

namespace kernlet {
namespace {

// A slice of the weights, 64 KB in f32, passes all of a block's windows while it is in L2.
constexpr int64_t kSliceSteps = 256;
constexpr int kMaxRuns = 32;

// A convolution, or the outputs of a transposed one that lie a stride apart. Those use every few taps of the
// kernel, backwards.
struct Phase {
  std::array<Sweep, 2> sweeps;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
};

class Geometry {
 public:
  Geometry(const char* operation, const Dims& x, const ConvWeights& weights, std::span<const WindowAxis> axes)
      : packed(weights), shape(x), transposed_(weights.options().transposed) {
    dense_strides(x);
    const int rank = weights.shape().rank();
    require(std::ssize(axes) == rank - 2, operation, ": weight has shape ", weights.shape(), "; expected ",
            axes.size() + 2, " axes");
    const int64_t channels = packed.inputs * weights.options().groups;
    require(x.rank() == rank && x[1] == channels, operation, ": x has shape ", x, "; expected [batch, ",
            channels, rank == 3 ? ", length]" : ", height, width]", ", for weights ", weights.shape(), " in ",
            weights.options().groups, " groups");
    shape[1] = packed.groups * packed.outputs;
    axis_ = axes.back();
    if (transposed_) {
      require_window(operation, packed.kernel[1], axis_, true);
      require(x[2] >= 1 && x[2] <= int64_t{1} << 32, operation, ": x has shape ", x,
              "; expected a length of 1 to 2^32");
      shape[2] = Sweep{1, packed.kernel[1], axis_.stride, axis_.dilation}.span(x[2]) - axis_.pad_before -
                 axis_.pad_after;
      require(shape[2] >= 1, operation, ": the padding leaves an output of length ", shape[2],
              "; expected at least 1");
      return;
    }
    for (int axis = 2; axis < rank; ++axis) {
      Sweep& sweep = sweeps_[axis + 2 - rank] =
          sweep_of(operation, x[axis], weights.shape()[axis], axes[axis - 2]);
      shape[axis] = sweep.outputs;
    }
  }

  int64_t phases() const { return transposed_ ? smaller(axis_.stride, shape[2]) : 1; }

  Phase phase(int64_t index) const {
    if (!transposed_) return {sweeps_};
    const int64_t stride = axis_.stride, dilation = axis_.dilation,
                  step = stride / std::gcd(stride, dilation);
    Phase phase{{Sweep{}, Sweep{ceil_div(shape[2] - index, stride), 0, 1, dilation * step / stride}},
                packed.kernel[1] - 1,
                -step};
    const auto reach = [&] { return index + axis_.pad_before - phase.first_tap * dilation; };
    while (phase.first_tap >= 0 && reach() % stride != 0) --phase.first_tap;
    // With no tap, the outputs are their bias. A dilation of 0 keeps their span positive.
    if (phase.first_tap < 0) phase.sweeps[1].dilation = 0;
    phase.sweeps[1].taps = phase.first_tap < 0 ? 0 : phase.first_tap / step + 1;
    phase.sweeps[1].first = reach() / stride;
    return phase;
  }

  View outputs_of(int64_t index, const View& out) const {
    if (!transposed_) return as_images(out);
    View part = slice(out, 2, index, ceil_div(shape[2] - index, axis_.stride));
    part.strides[2] *= axis_.stride;
    return as_images(part);
  }

  WindowBlocks blocks(const Phase& phase) const {
    return {shape[0], phase.sweeps, packed.is_depthwise ? kLanes : packed.inputs};
  }

  // A line before each thread's scratch notes what is staged in it.
  int64_t scratch_bytes() const {
    int64_t most = 0;
    for (int64_t index = 0; index < phases(); ++index)
      most = larger(most, blocks(phase(index)).scratch_bytes());
    return most + kCacheLine;
  }

  PackedConv packed;
  Dims shape;

 private:
  bool transposed_;
  WindowAxis axis_;
  std::array<Sweep, 2> sweeps_;
};

// Where a block is one row, a slice need not meet the windows that have only padding under it. With 5 taps
// over 4 places, that is 30% of the work.
class RowOfWindows {
 public:
  RowOfWindows(const WindowBlocks& blocks, const Phase& phase, const WindowBlocks::Place& place,
               const ConstView& x)
      : applies_(place.size[0] == 1 && phase.sweeps[0].taps == 1 && place.size[1] == 1),
        sweep_(phase.sweeps[1]),
        origin_(place.first[2] * sweep_.stride + sweep_.first),
        length_(x.shape[3]),
        tap_offset_(blocks.tap_offset(1)) {}

  Windows reading(const Windows& all, const ConvSlice& slice) const {
    if (!applies_) return all;
    const TapRun &first = slice.runs[0], &last = slice.runs[slice.run_count - 1];
    const auto place = [&](int64_t offset) { return origin_ + offset / tap_offset_ * sweep_.dilation; };
    const int64_t begin = ceil_div(larger(0, -place(last.offset + last.steps - 1)), sweep_.stride),
                  end = smaller(all.count, ceil_div(larger(0, length_ - place(first.offset)), sweep_.stride));
    if (begin >= end) return {};
    return {all.input, all.starts + begin, end - begin, all.sums + begin * kConvTileChannels};
  }

 private:
  bool applies_;
  Sweep sweep_;
  int64_t origin_;
  int64_t length_;
  int64_t tap_offset_;
};

// The output channels from `first` on in a group, for one block.
class ChannelTile {
 public:
  ChannelTile(const PackedConv& packed, const Phase& phase, const WindowBlocks& blocks, const ConstView& bias,
              int64_t group, int64_t first, int64_t count)
      : packed_(packed),
        phase_(phase),
        blocks_(blocks),
        weights_(packed.panel(group, first)),
        first_(first),
        count_(count) {
    const int64_t channel = group * packed.outputs + first;
    std::fill_n(scales_, kConvTileChannels, 1.0F);
    if (packed.format == DType::i8) std::copy_n(packed.scales() + channel, count, scales_);
    if (!bias.absent()) convert_here(slice(bias, 0, channel, count), {biases_, {count}, {1}});
  }

  void fold(const ConvLoops& loops, const Windows& windows) const {
    const int64_t step = packed_.step_bytes();
    loops.fold(windows, {WindowFold::weighted,
                         {phase_.sweeps[0].taps, phase_.sweeps[1].taps},
                         {blocks_.tap_offset(0), blocks_.tap_offset(1)},
                         scales_,
                         biases_,
                         packed_.format,
                         weights_ + larger(0, phase_.first_tap) * step +
                             first_ % kConstantPanelColumns * element_bytes(packed_.format),
                         {packed_.kernel[1] * step, phase_.tap_step * step}});
  }

  void multiply(const ConvLoops& loops, const Windows& windows, const RowOfWindows& row_of_windows) const {
    TapRun runs[kMaxRuns];
    ConvSlice slice{runs, 0, weights_, packed_.panel_bytes(), count_, true, nullptr, nullptr, 0};
    const int64_t columns = phase_.sweeps[1].taps, depth = phase_.sweeps[0].taps * columns * packed_.inputs;
    const int64_t slice_steps = ceil_div(depth, larger(1, ceil_div(depth, kSliceSteps)));
    // Adjacent taps make one run.
    const int64_t joined = phase_.tap_step == 1 && blocks_.tap_offset(1) == packed_.inputs ? columns : 1;
    int64_t room = slice_steps;
    for (int64_t row = 0; row < phase_.sweeps[0].taps; ++row) {
      for (int64_t column = 0; column < columns; column += joined) {
        TapRun rest{row * blocks_.tap_offset(0) + column * blocks_.tap_offset(1),
                    (row * packed_.kernel[1] + phase_.first_tap + column * phase_.tap_step) * packed_.inputs,
                    joined * packed_.inputs};
        while (rest.steps > 0) {
          if (room == 0 || slice.run_count == kMaxRuns) {
            slice.next_offset = rest.first_step * packed_.step_bytes();
            const Windows needed = slice.is_first ? windows : row_of_windows.reading(windows, slice);
            if (needed.count > 0) loops.multiply(packed_.format, needed, slice);
            slice.is_first = false;
            slice.run_count = 0;
            room = slice_steps;
          }
          const int64_t steps = smaller(room, rest.steps);
          runs[slice.run_count++] = {rest.offset, rest.first_step, steps};
          rest = {rest.offset + steps, rest.first_step + steps, rest.steps - steps};
          room -= steps;
        }
      }
    }
    slice.scales = scales_;
    slice.biases = biases_;
    slice.next_offset = kConvTileChannels / kConstantPanelColumns * slice.panel_bytes +
                        phase_.first_tap * packed_.inputs * packed_.step_bytes();
    loops.multiply(packed_.format, windows, slice);
  }

 private:
  const PackedConv& packed_;
  const Phase& phase_;
  const WindowBlocks& blocks_;
  const std::byte* weights_;
  int64_t first_;
  int64_t count_;
  alignas(kCacheLine) float scales_[kConvTileChannels];
  alignas(kCacheLine) float biases_[kConvTileChannels] = {};
};

void run_phase(const Geometry& geometry, const Phase& phase, const ConstView& x, const ConstView& bias,
               const View& out, const ConvLoops& loops, const WindowScratch& scratch, Executor& executor) {
  const PackedConv& packed = geometry.packed;
  const WindowBlocks blocks = geometry.blocks(phase);
  const int64_t width = packed.is_depthwise ? kLanes : kConvTileChannels,
                tiles = ceil_div(packed.outputs, width);
  // About 24 multiplications a cycle.
  const int team =
      scratch.team(executor, packed.scales_offset() + 4 * (x.shape.product() + out.shape.product()),
                   out.shape.product() / 24 * packed.inputs * phase.sweeps[0].taps * phase.sweeps[1].taps);
  const auto staged_by = [&](int task) -> int64_t& { return *reinterpret_cast<int64_t*>(scratch[task]); };
  for (int task = 0; task < team; ++task) staged_by(task) = -1;
  parallel_shares(
      executor, team, blocks.count() * packed.groups * tiles, [&](int64_t begin, int64_t end, int task) {
        std::byte* memory = scratch[task] + kCacheLine;
        for (int64_t unit = begin; unit < end; ++unit) {
          const int64_t input = unit / tiles, group = input % packed.groups, first = unit % tiles * width,
                        count = smaller(width, packed.outputs - first);
          const WindowBlocks::Place place = blocks.place(input / packed.groups);
          if (packed.is_depthwise) {
            blocks.stage(slice(x, 1, first, count), place, 0, memory);
          } else if (std::exchange(staged_by(task), input) != input) {
            blocks.stage(slice(x, 1, group * packed.inputs, packed.inputs), place, 0, memory);
          }
          const Windows windows = blocks.windows(place, memory);
          const ChannelTile tile(packed, phase, blocks, bias, group, first, count);
          packed.is_depthwise ? tile.fold(loops, windows)
                              : tile.multiply(loops, windows, RowOfWindows(blocks, phase, place, x));
          WindowBlocks::emit(windows, width, place, slice(out, 1, group * packed.outputs + first, count));
        }
      });
}

void convolve(const char* operation, bool transposed, const ConstView& x, const ConvWeights& weights,
              const ConstView& bias, std::span<const WindowAxis> axes, const View& out, Workspace workspace,
              Executor& executor) {
  require(weights.options().transposed == transposed, operation, ": the weights were packed ",
          transposed ? "without" : "with", " `transposed`");
  require_valid(operation, "x", x);
  const Geometry geometry(operation, x.shape, weights, axes);
  if (!bias.absent()) require_shape(operation, "bias", bias, {geometry.shape[1]});
  require_output(operation, out, geometry.shape);
  require_apart(operation, "x", x, out);
  require_apart(operation, "bias", bias, out);
  const WindowScratch scratch(operation, workspace, geometry.scratch_bytes());
  for (const ConstView& view : {x, bias, ConstView(out)})
    require_apart_from_workspace(operation, view, workspace);

  const auto& loops = active_loops<ConvLoops>();
  for (int64_t index = 0; index < geometry.phases() && x.shape[0] > 0; ++index)
    run_phase(geometry, geometry.phase(index), as_images(x), bias, geometry.outputs_of(index, out), loops,
              scratch, executor);
  record_path(operation, type_name(geometry.packed.format), loops.target,
              geometry.packed.is_depthwise ? "depthwise" : "packed");
}

}  // namespace

Dims conv_shape(const Dims& x, const ConvWeights& weights, std::span<const WindowAxis> axes) {
  return Geometry(conv_name(axes.size() == 2, weights.options().transposed), x, weights, axes).shape;
}

int64_t conv_workspace_bytes(const Dims& x, const ConvWeights& weights, std::span<const WindowAxis> axes,
                             int threads) {
  const char* operation = conv_name(axes.size() == 2, weights.options().transposed);
  return WindowScratch::workspace_bytes(operation, Geometry(operation, x, weights, axes).scratch_bytes(),
                                        threads);
}

void conv1d(const ConstView& x, const ConvWeights& weights, const ConstView& bias, const WindowAxis& axis,
            const View& out, Workspace workspace, Executor& executor) {
  convolve("conv1d", false, x, weights, bias, {&axis, 1}, out, workspace, executor);
}

void conv_transpose1d(const ConstView& x, const ConvWeights& weights, const ConstView& bias,
                      const WindowAxis& axis, const View& out, Workspace workspace, Executor& executor) {
  convolve("conv_transpose1d", true, x, weights, bias, {&axis, 1}, out, workspace, executor);
}

void conv2d(const ConstView& x, const ConvWeights& weights, const ConstView& bias,
            const std::array<WindowAxis, 2>& axes, const View& out, Workspace workspace, Executor& executor) {
  convolve("conv2d", false, x, weights, bias, axes, out, workspace, executor);
}

}  // namespace kernlet
