#include "kernels/conv/loops.h"

#include "kernels/matmul/tiles.simd.h"
#include "simd/real.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

using native::Floats;
using native::kWidth;

struct FloatSteps {
  static constexpr int kStepValues = 1;
  KERNLET_INLINE static Floats multiply_add(Floats sum, Floats a, Floats b) {
    return native::add_product(sum, a, b);
  }
};

template <class T>
KERNLET_INLINE Floats load_weights(const T* from) {
  if constexpr (sizeof(T) == 1) {
    return __builtin_convertvector(native::load_i8(from), Floats);
  } else {
    return load_register(from);
  }
}

// What a tile fetches of the next slice: a share of each panel that it reads.
struct Fetch {
  int64_t offset;
  int64_t per_step;
};

// The tile of a dense product, but each row of A is a window that it reads in place.
template <class T, int kRows, int kRegisters>
[[gnu::noinline]] void window_tile(const Windows& windows, const ConvSlice& slice, int64_t first_window,
                                   int64_t first_channel, Fetch fetch) {
  constexpr int kPerPanel = kConstantPanelColumns / kWidth,
                kPanels = (kRegisters + kPerPanel - 1) / kPerPanel;
  const int64_t panel_bytes = slice.panel_bytes;
  const std::byte* panel = slice.weights + first_channel / kConstantPanelColumns * panel_bytes;
  Floats sums[kRows][kRegisters] = {};
  for (const TapRun *run = slice.runs, *end = run + slice.run_count; run < end; ++run) {
    const float* rows[kRows];
    KERNLET_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = windows.input + windows.starts[first_window + r] + run->offset;
    const T* weights = reinterpret_cast<const T*>(panel) + run->first_step * kConstantPanelColumns +
                       first_channel % kConstantPanelColumns;
    const int64_t steps = run->steps;
#pragma GCC unroll 2
    for (int64_t step = 0; step < steps;
         ++step, weights += kConstantPanelColumns, fetch.offset += fetch.per_step) {
      outer_product<FloatSteps>(
          sums, [&](int r) KERNLET_LAMBDA_INLINE { return native::splat(rows[r][step]); },
          [&](int v) KERNLET_LAMBDA_INLINE {
            return load_weights(weights + v / kPerPanel * (panel_bytes / int64_t{sizeof(T)}) +
                                v % kPerPanel * kWidth);
          });
      KERNLET_UNROLL
      for (int p = 0; p < kPanels; ++p) prefetch_to_l2(panel + p * panel_bytes, fetch.offset);
    }
  }

  float* out = windows.sums + first_window * kConvTileChannels + first_channel;
  const auto for_each_sum = [&](auto visit) KERNLET_LAMBDA_INLINE {
    KERNLET_UNROLL
    for (int r = 0; r < kRows; ++r) {
      KERNLET_UNROLL
      for (int v = 0; v < kRegisters; ++v)
        visit(sums[r][v], out + r * kConvTileChannels + v * kWidth, first_channel + v * kWidth);
    }
  };
  if (!slice.is_first)
    for_each_sum([](Floats& sum, const float* at, int64_t)
                     KERNLET_LAMBDA_INLINE { sum += load_register(at); });
  if (slice.scales != nullptr) {
    for_each_sum([&](Floats& sum, const float*, int64_t channel) KERNLET_LAMBDA_INLINE {
      sum = native::fma(sum, load_register(slice.scales + channel), load_register(slice.biases + channel));
    });
  }
  for_each_sum([](Floats& sum, float* at, int64_t) KERNLET_LAMBDA_INLINE { store_register(at, sum); });
}

template <class T, int kRegisters>
void multiply_windows(const Windows& windows, const ConvSlice& slice) {
  constexpr int64_t kColumns = kRegisters * kWidth, kPasses = larger(1, kConstantPanelColumns / kColumns);
  int64_t steps = 0;
  for (int run = 0; run < slice.run_count; ++run) steps += slice.runs[run].steps;
  // The tiles that read a panel share out the fetching of its next slice.
  const int64_t per_step =
      ceil_div(kConstantPanelColumns * int64_t{sizeof(T)}, kPasses * ceil_div(windows.count, kTileRows));
  Fetch fetch{};
  for (int64_t channel = 0; channel < slice.channels; channel += kColumns) {
    if (channel % kConstantPanelColumns == 0) fetch = {slice.next_offset, per_step};
    for (int64_t window = 0; window < windows.count; fetch.offset += steps * per_step) {
      const int64_t rows = next_group(windows.count - window, kTileRows);
      with_constant<kTileRows>(rows, [&]<int kRows>() {
        window_tile<T, kRows, kRegisters>(windows, slice, window, channel, fetch);
      });
      window += rows;
    }
  }
}

template <class Body>
KERNLET_INLINE void with_format(DType format, Body body) {
  if (format == DType::f32) return body.template operator()<float>();
  return format == DType::bf16 ? body.template operator()<BFloat16>() : body.template operator()<int8_t>();
}

void multiply(DType format, const Windows& windows, const ConvSlice& slice) {
  with_format(format, [&]<class T>() {
    if (slice.channels > kConstantPanelColumns) return multiply_windows<T, kPanelRegisters>(windows, slice);
    multiply_windows<T, 2>(windows, slice);
  });
}

// Calls step(total, values, weight offset) for each tap, and finish(total, window). Several windows go
// together, to hide the latency of each one's chain.
template <class Step, class Finish>
KERNLET_INLINE void fold_windows(const Windows& given, const ChannelWindows& shape, float neutral, Step step,
                                 Finish finish) {
  constexpr int kTogether = 4;
  const Windows windows = given;
  const ChannelWindows channels = shape;
  for (int64_t first = 0; first < windows.count; first += kTogether) {
    int64_t indices[kTogether];
    const float* starts[kTogether];
    F32 totals[kTogether];
    KERNLET_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      indices[i] = smaller(first + i, windows.count - 1);
      starts[i] = windows.input + windows.starts[indices[i]];
      totals[i] = splat(neutral);
    }
    for (int64_t y = 0; y < channels.taps[0]; ++y) {
      for (int64_t x = 0; x < channels.taps[1]; ++x) {
        const int64_t offset = y * channels.tap_offsets[0] + x * channels.tap_offsets[1];
        KERNLET_UNROLL
        for (int i = 0; i < kTogether; ++i)
          totals[i] = step(totals[i], load(starts[i] + offset),
                           y * channels.weight_offsets[0] + x * channels.weight_offsets[1]);
      }
    }
    KERNLET_UNROLL
    for (int i = 0; i < kTogether; ++i)
      store(windows.sums + indices[i] * kLanes, finish(totals[i], indices[i]));
  }
}

KERNLET_INLINE F32 max_or_nan(F32 total, F32 values) {
  KERNLET_BY_PARTS(F32, is_nan(values.part[p]) ? values.part[p] : native::max(values.part[p], total.part[p]));
}

void fold(const Windows& windows, const ChannelWindows& channels) {
  if (channels.fold == WindowFold::max) {
    return fold_windows(
        windows, channels, -kInfinity,
        [](F32 total, F32 values, int64_t) KERNLET_LAMBDA_INLINE { return max_or_nan(total, values); },
        [](F32 total, int64_t) KERNLET_LAMBDA_INLINE { return total; });
  }
  if (channels.fold == WindowFold::average) {
    return fold_windows(
        windows, channels, 0,
        [](F32 total, F32 values, int64_t) KERNLET_LAMBDA_INLINE { return total + values; },
        [&](F32 total, int64_t window) KERNLET_LAMBDA_INLINE { return total * channels.scales[window]; });
  }
  with_format(channels.format, [&]<class T>() {
    fold_windows(
        windows, channels, 0,
        [weights = channels.weights](F32 total, F32 values, int64_t offset) KERNLET_LAMBDA_INLINE {
          return fma(values, load(reinterpret_cast<const T*>(weights + offset)), total);
        },
        [&](F32 total, int64_t)
            KERNLET_LAMBDA_INLINE { return fma(total, load(channels.scales), load(channels.biases)); });
  });
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(ConvLoops, multiply, fold)

}  // namespace kernlet
