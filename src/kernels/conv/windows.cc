#include "kernels/conv/windows.h"

#include "core/arena.h"
#include "kernels/common/views.h"
#include "kernels/copy/loops.h"
#include "kernlet/elementwise.h"

namespace kernlet {
namespace {

// A block's sums and staged input stay in L2 beside a slice of the weights.
constexpr int64_t kMaxWindows = 512;
constexpr int64_t kMaxStagedFloats = 48 << 10;
// But each block reads all the weights, so it is not cut below this for the input's sake.
constexpr int64_t kMinWindows = 128;

}  // namespace

void convert_here(const ConstView& from, const View& to) {
  if (from.dtype == to.dtype) return copy_here(from, to);
  cast(from, to, this_thread());
}

void require_window(const char* operation, int64_t taps, const WindowAxis& axis, bool transposed) {
  const auto within = [&](const char* name, int64_t value, int64_t lowest) {
    require(value >= lowest && value <= kMaxWindowSetting, operation, ": ", name, " is ", value,
            "; expected ", lowest, " to ", kMaxWindowSetting);
  };
  within("the window's size", taps, 1);
  within("stride", axis.stride, 1);
  within("dilation", axis.dilation, 1);
  within("padding", axis.pad_before, 0);
  within("padding", axis.pad_after, transposed ? 1 - larger(axis.stride, axis.dilation) : 0);
}

Sweep sweep_of(const char* operation, int64_t inputs, int64_t taps, const WindowAxis& axis, bool ceil_mode) {
  require_window(operation, taps, axis, false);
  Sweep sweep{1, taps, axis.stride, axis.dilation, -axis.pad_before};
  const int64_t padded = inputs + axis.pad_before + axis.pad_after,
                room = padded - sweep.span(1) + (ceil_mode ? axis.stride - 1 : 0);
  require(room >= 0 && inputs > 0, operation, ": the window spans ", sweep.span(1), ", but the input is ",
          inputs, " long, and ", padded, " with its padding");
  sweep.outputs = room / axis.stride + 1;
  if (ceil_mode && (sweep.outputs - 1) * axis.stride >= inputs + axis.pad_before) --sweep.outputs;
  return sweep;
}

WindowBlocks::WindowBlocks(int64_t batch, const std::array<Sweep, 2>& sweeps, int64_t depth)
    : sweeps_(sweeps), depth_(depth), totals_{batch, sweeps[0].outputs, sweeps[1].outputs} {
  for (int axis = 0; axis < 3; ++axis) sizes_[axis] = std::clamp<int64_t>(totals_[axis], 1, kMaxWindows);
  const auto is_too_large = [&] {
    choose_extents();
    const double staged = static_cast<double>(sizes_[0] * depth_) * static_cast<double>(extents_[0]) *
                          static_cast<double>(extents_[1]);
    return windows_in_block() > (staged > kMaxStagedFloats ? kMinWindows : kMaxWindows);
  };
  for (int axis = 0; axis < 3; ++axis) {
    while (sizes_[axis] > 1 && is_too_large()) sizes_[axis] -= larger(1, sizes_[axis] / 8);
    counts_[axis] = ceil_div(totals_[axis], sizes_[axis]);
    if (counts_[axis] > 0) sizes_[axis] = ceil_div(totals_[axis], counts_[axis]);
  }
  choose_extents();
  dense_strides({sizes_[0], extents_[0], extents_[1], depth_, kMaxThreads});
}

void WindowBlocks::choose_extents() {
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t span = sweeps_[axis].span(sizes_[axis + 1]), read = sweeps_[axis].taps * sizes_[axis + 1];
    // Along a row, picking places out is several times slower than transposing them all.
    by_taps_[axis] = read > 0 && span > (axis == 0 ? 1 : 4) * read;
    extents_[axis] = by_taps_[axis] ? read : span;
  }
}

int64_t WindowBlocks::staged_floats() const { return round_up(sizes_[0] * extents_[0] * pitch(0), kLanes); }

// The staged input, the sums, a float for each window, and their starts.
int64_t WindowBlocks::scratch_bytes() const {
  return (staged_floats() + round_up(windows_in_block(), kLanes) * (kConvTileChannels + 3)) *
         int64_t{sizeof(float)};
}

float* WindowBlocks::window_floats(std::byte* scratch) const {
  return reinterpret_cast<float*>(scratch) + staged_floats() +
         round_up(windows_in_block(), kLanes) * kConvTileChannels;
}

Windows WindowBlocks::windows(const Place& place, std::byte* scratch) const {
  auto* input = reinterpret_cast<float*>(scratch);
  return {input, reinterpret_cast<int64_t*>(window_floats(scratch) + round_up(windows_in_block(), kLanes)),
          place.size[0] * place.size[1] * place.size[2], input + staged_floats()};
}

WindowBlocks::Place WindowBlocks::place(int64_t index) const {
  Place place;
  for (int axis = 2; axis >= 0; --axis) {
    place.first[axis] = index % counts_[axis] * sizes_[axis];
    place.size[axis] = smaller(sizes_[axis], totals_[axis] - place.first[axis]);
    index /= counts_[axis];
  }
  return place;
}

void WindowBlocks::stage(const ConstView& x, const Place& place, float padding, std::byte* scratch) const {
  const auto step = [&](int axis) { return (by_taps_[axis] ? 1 : sweeps_[axis].stride) * pitch(axis); };
  const int64_t image_step = extents_[0] * pitch(0), row_step = step(0), column_step = step(1);
  auto* starts = const_cast<int64_t*>(windows(place, scratch).starts);
  for (int64_t image = 0; image < place.size[0]; ++image) {
    for (int64_t row = 0; row < place.size[1]; ++row) {
      for (int64_t column = 0; column < place.size[2]; ++column)
        *starts++ = image * image_step + row * row_step + column * column_step;
    }
  }
  const ConstView images = slice(x, 0, place.first[0], place.size[0]);
  for (int64_t down = 0; down < (by_taps_[0] ? sweeps_[0].taps : 1); ++down) {
    for (int64_t across = 0; across < (by_taps_[1] ? sweeps_[1].taps : 1); ++across)
      stage_piece(images, place, {down, across}, padding,
                  reinterpret_cast<float*>(scratch) + down * tap_offset(0) + across * tap_offset(1));
  }
}

void WindowBlocks::stage_piece(const ConstView& images, const Place& place, const std::array<int64_t, 2>& tap,
                               float padding, float* staged) const {
  // Along each axis, the staged places from begin to end lie within the input.
  ConstView source = images;
  int64_t begin[2], end[2], count[2];
  for (int axis = 0; axis < 2; ++axis) {
    const Sweep& sweep = sweeps_[axis];
    const int64_t step = by_taps_[axis] ? sweep.stride : 1,
                  origin = place.first[axis + 1] * sweep.stride + sweep.first + tap[axis] * sweep.dilation;
    count[axis] = by_taps_[axis] ? place.size[axis + 1] : sweep.span(place.size[axis + 1]);
    begin[axis] = smaller(count[axis], ceil_div(larger(0, -origin), step));
    end[axis] =
        std::clamp(ceil_div(larger(0, images.shape[axis + 2] - origin), step), begin[axis], count[axis]);
    source = slice(source, axis + 2, origin + begin[axis] * step, end[axis] - begin[axis]);
    source.strides[axis + 2] *= step;
  }

  const Matrix value{reinterpret_cast<std::byte*>(&padding), 0, 0, DType::f32};
  const auto fill = active_loops<CopyLoops>().copy;
  for (int64_t image = 0; image < place.size[0]; ++image) {
    const Matrix rows =
        Matrix{reinterpret_cast<std::byte*>(staged), pitch(0), 1, DType::f32}.from(image * extents_[0], 0);
    const auto pad = [&](int64_t top, int64_t bottom, int64_t left, int64_t right) {
      fill(value, rows.from(top, left * depth_), bottom - top, (right - left) * depth_);
    };
    // Missing channels are padded too: they are computed, though never written out.
    if (images.shape[1] < depth_) pad(begin[0], end[0], begin[1], end[1]);
    pad(0, begin[0], 0, count[1]);
    pad(begin[0], end[0], 0, begin[1]);
    pad(begin[0], end[0], end[1], count[1]);
    pad(end[0], count[0], 0, count[1]);
  }
  if (source.shape.product() == 0) return;
  convert_here(source, {staged + begin[0] * pitch(0) + begin[1] * depth_,
                        source.shape,
                        {extents_[0] * pitch(0), 1, pitch(0), depth_}});
}

void WindowBlocks::emit(const Windows& windows, int64_t width, const Place& place, const View& out) {
  const View block =
      slice(slice(slice(out, 0, place.first[0], place.size[0]), 2, place.first[1], place.size[1]), 3,
            place.first[2], place.size[2]);
  convert_here(
      {windows.sums, block.shape, {place.size[1] * place.size[2] * width, 1, place.size[2] * width, width}},
      block);
}

WindowScratch::WindowScratch(const char* operation, Workspace workspace, int64_t bytes_each)
    : bytes_each_(bytes_each) {
  require_workspace(operation, workspace, workspace_bytes(operation, bytes_each, 1));
  first_ = aligned_part(workspace).data();
  slots_ = (std::ssize(workspace) - kAlignment) / bytes_each;
}

int64_t WindowScratch::workspace_bytes(const char* operation, int64_t bytes_each, int threads) {
  require_threads(operation, threads);
  return std::min(threads, kMaxThreads) * bytes_each + kAlignment;
}

}  // namespace kernlet
