#include <cmath>

#include "kernels/common/views.h"
#include "kernels/conv/windows.h"
#include "kernlet/reduce.h"

namespace kernlet {
namespace {

struct Pooling {
  Pooling(const char* operation, const Dims& x, const PoolOptions& options) : shape(x) {
    dense_strides(x);
    const int axes = options.kernel_size.rank();
    require((axes == 1 || axes == 2) && x.rank() == axes + 2, operation, ": x has shape ", x,
            " and the window ", options.kernel_size,
            "; expected [batch, channels], then one or two axes that the window has too");
    for (int axis = 0; axis < axes; ++axis) {
      const WindowAxis& given = windows[axis + 2 - axes] = options.axes[axis];
      const Sweep& sweep = sweeps[axis + 2 - axes] =
          sweep_of(operation, x[axis + 2], options.kernel_size[axis], given, options.ceil_mode);
      require(larger(given.pad_before, given.pad_after) < sweep.span(1), operation, ": padding is ",
              larger(given.pad_before, given.pad_after), "; expected less than the window's span of ",
              sweep.span(1));
      shape[axis + 2] = sweep.outputs;
      is_global &=
          sweep.taps == x[axis + 2] && given.pad_before == 0 && given.pad_after == 0 && given.dilation == 1;
    }
  }

  WindowBlocks blocks() const { return {shape[0], sweeps, kLanes}; }

  // How many of an output's taps along an axis count towards its average.
  int64_t taps_counted(int axis, int64_t output, int64_t inputs, bool count_include_pad) const {
    const Sweep& sweep = sweeps[axis];
    const int64_t origin = output * sweep.stride + sweep.first,
                  end = inputs + (count_include_pad ? windows[axis].pad_after : 0);
    if (origin >= 0 && origin + sweep.span(1) <= end) return sweep.taps;
    return smaller(sweep.taps, ceil_div(end - origin, sweep.dilation)) -
           (count_include_pad ? 0 : ceil_div(larger(0, -origin), sweep.dilation));
  }

  Dims shape;
  std::array<WindowAxis, 2> windows;
  std::array<Sweep, 2> sweeps;
  bool is_global = true;
};

void find_divisors(const Pooling& pooling, const Dims& images, const WindowBlocks::Place& place,
                   bool count_include_pad, float* reciprocals) {
  for (int64_t row = 0; row < place.size[0] * place.size[1]; ++row) {
    const int64_t height =
        pooling.taps_counted(0, place.first[1] + row % place.size[1], images[2], count_include_pad);
    for (int64_t column = 0; column < place.size[2]; ++column)
      *reciprocals++ = 1 / static_cast<float>(height * pooling.taps_counted(1, place.first[2] + column,
                                                                            images[3], count_include_pad));
  }
}

// Rows of under a vector are better with a lane for each channel.
bool suits_planes(const Pooling& pooling, const ConstView& x, const View& out) {
  const Sweep& across = pooling.sweeps[1];
  const auto is_small = [](const Sweep& sweep) { return sweep.taps <= 3 && sweep.dilation == 1; };
  return std::ranges::all_of(pooling.sweeps, is_small) && x.dtype == DType::f32 && out.dtype == DType::f32 &&
         x.strides[3] == 1 && out.strides[3] == 1 && across.stride <= 2 && across.outputs >= kLanes / 2 &&
         larger(x.shape[3] - across.first, across.span(across.outputs)) <= kMaxPlaneWidth;
}

// False if it has to be done again in a way that keeps NaN.
bool max_of_planes(const Pooling& pooling, const ConstView& x, const View& out, const ConvLoops& loops,
                   Executor& executor) {
  std::atomic<bool> is_right = true;
  parallel_shares(executor, team_size_moving(executor, 8 * x.shape.product()), x.shape[0] * x.shape[1],
                  [&](int64_t begin, int64_t end, int) {
                    for (int64_t plane = begin; plane < end; ++plane) {
                      const auto offset = [&](const Dims& strides) {
                        return plane / x.shape[1] * strides[0] + plane % x.shape[1] * strides[1];
                      };
                      if (!loops.max_of_plane({static_cast<const float*>(x.data) + offset(x.strides),
                                               x.strides[2], x.shape[2], x.shape[3],
                                               static_cast<float*>(out.data) + offset(out.strides),
                                               out.strides[2], pooling.sweeps[0], pooling.sweeps[1]}))
                        is_right = false;
                    }
                  });
  return is_right;
}

void pool(const char* operation, WindowFold fold, const ConstView& x, const PoolOptions& options,
          const View& out, Workspace workspace, Executor& executor) {
  require_valid(operation, "x", x);
  const Pooling pooling(operation, x.shape, options);
  require_output(operation, out, pooling.shape);
  require_apart(operation, "x", x, out);
  const WindowBlocks blocks = pooling.blocks();
  const WindowScratch scratch(operation, workspace, blocks.scratch_bytes());
  for (const ConstView& view : {x, ConstView(out)}) require_apart_from_workspace(operation, view, workspace);
  const ConstView source = as_images(x);
  const View target = as_images(out);
  const auto& loops = active_loops<ConvLoops>();

  if (pooling.is_global) {
    (fold == WindowFold::max ? max : mean)(source, std::array{2, 3}, target, executor);
    return record_path(operation, type_name(x.dtype), loops.target, "global");
  }
  if (fold == WindowFold::max && suits_planes(pooling, source, target) &&
      max_of_planes(pooling, source, target, loops, executor))
    return record_path(operation, type_name(x.dtype), loops.target, "planes");
  const int team = scratch.team(executor, 8 * x.shape.product(),
                                out.shape.product() / kLanes * options.kernel_size.product());
  parallel_shares(executor, team, ceil_div(x.shape[1], kLanes) * blocks.count(),
                  [&](int64_t begin, int64_t end, int task) {
                    for (int64_t unit = begin; unit < end; ++unit) {
                      const int64_t first = unit / blocks.count() * kLanes,
                                    count = smaller(kLanes, x.shape[1] - first);
                      const WindowBlocks::Place place = blocks.place(unit % blocks.count());
                      blocks.stage(slice(source, 1, first, count), place,
                                   fold == WindowFold::max ? -INFINITY : 0, scratch[task]);
                      float* reciprocals = blocks.window_floats(scratch[task]);
                      if (fold == WindowFold::average)
                        find_divisors(pooling, source.shape, place, options.count_include_pad, reciprocals);
                      const Windows windows = blocks.windows(place, scratch[task]);
                      loops.fold(windows, {fold,
                                           {pooling.sweeps[0].taps, pooling.sweeps[1].taps},
                                           {blocks.tap_offset(0), blocks.tap_offset(1)},
                                           reciprocals,
                                           nullptr,
                                           {},
                                           nullptr,
                                           {}});
                      WindowBlocks::emit(windows, kLanes, place, slice(target, 1, first, count));
                    }
                  });
  record_path(operation, type_name(x.dtype), loops.target, "windows");
}

}  // namespace

Dims pool_shape(const Dims& x, const PoolOptions& options) { return Pooling("pool", x, options).shape; }

int64_t pool_workspace_bytes(const Dims& x, const PoolOptions& options, int threads) {
  return WindowScratch::workspace_bytes("pool", Pooling("pool", x, options).blocks().scratch_bytes(),
                                        threads);
}

void max_pool(const ConstView& x, const PoolOptions& options, const View& out, Workspace workspace,
              Executor& executor) {
  pool("max_pool", WindowFold::max, x, options, out, workspace, executor);
}

void avg_pool(const ConstView& x, const PoolOptions& options, const View& out, Workspace workspace,
              Executor& executor) {
  pool("avg_pool", WindowFold::average, x, options, out, workspace, executor);
}

}  // namespace kernlet
