#include "kernels/conv/loops.h"

#include "kernels/conv/folds.simd.h"
#include "kernels/matmul/tiles.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

using native::Floats;
using native::kWidth;

struct FloatSteps {
  static constexpr int kStepValues = 1;
  KERNLET_INLINE static Floats multiply_add(Floats sum, auto a, Floats b, int /*slot*/) {
    return native::add_product(sum, a, b);
  }
};

// A tile that fills the registers has none for the mask with which AVX2 widens bf16.
template <bool kFillsRegisters, class T>
KERNLET_INLINE Floats load_weights(const T* from) {
  if constexpr (sizeof(T) == 1) {
    return __builtin_convertvector(native::load_i8(from), Floats);
  } else if constexpr (sizeof(T) == 2 && kFillsRegisters) {
    return Floats(native::Words(native::load_u16(from)) << 16);
  } else {
    return load_register(from);
  }
}

// A tile's share of the fetching of the next slice.
struct Fetch {
  int64_t offset;
  int64_t per_step;
  // A tile within one panel swaps the two at each step.
  int64_t per_next_step;
  bool in_pairs;
};

// The tile of a dense product, but each row of A is a window that it reads in place.
template <class T, int kRows, int kRegisters>
[[gnu::noinline]] void window_tile(const Windows& windows, const ConvSlice& slice, int64_t first_window,
                                   int64_t first_channel, Fetch fetch) {
  constexpr int kPerPanel = kConstantPanelColumns / kWidth,
                kPanels = (kRegisters + kPerPanel - 1) / kPerPanel;
  // A panel's only tile has a whole step to fetch, which in f32 is two lines.
  constexpr bool kMayFetchPairs = sizeof(T) == 4 && kRegisters >= kPerPanel;
  constexpr bool kFillsRegisters = kRows * kRegisters + smaller(kRows, kRegisters) + 1 == native::kRegisters;
  const int64_t panel_bytes = slice.panel_bytes;
  const std::byte* slice_weights = slice.weights;
  const std::byte* panel = slice_weights + first_channel / kConstantPanelColumns * panel_bytes;
  Floats sums[kRows][kRegisters] = {};
  for (const TapRun *run = slice.runs, *end = run + slice.run_count; run < end; ++run) {
    const float* rows[kRows];
    KERNLET_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = windows.input + windows.starts[first_window + r] + run->offset;
    const T* weights = reinterpret_cast<const T*>(panel) + run->first_step * kConstantPanelColumns +
                       first_channel % kConstantPanelColumns;
    const int64_t steps = run->steps;
#pragma GCC unroll 2
    for (int64_t step = 0; step < steps; ++step, weights += kConstantPanelColumns) {
      outer_product<FloatSteps>(
          sums, [&](int r) KERNLET_LAMBDA_INLINE { return native::factor(rows[r][step]); },
          [&](int v) KERNLET_LAMBDA_INLINE {
            return load_weights<kFillsRegisters>(
                weights + v / kPerPanel * (panel_bytes / int64_t{sizeof(T)}) + v % kPerPanel * kWidth);
          });
      KERNLET_UNROLL
      for (int p = 0; p < kPanels; ++p) prefetch_to_l2(slice_weights + p * panel_bytes, fetch.offset);
      if (kMayFetchPairs && fetch.in_pairs) {
        KERNLET_UNROLL
        for (int p = 0; p < kPanels; ++p)
          prefetch_to_l2(slice_weights + p * panel_bytes, fetch.offset + kCacheLine);
      }
      fetch.offset += fetch.per_step;
      if constexpr (kPanels == 1) fetch = {fetch.offset, fetch.per_next_step, fetch.per_step, fetch.in_pairs};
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

template <class T, int kRegisters, int kMostRows = kTileRows>
void multiply_windows(const Windows& windows, const ConvSlice& slice) {
  constexpr int64_t kColumns = kRegisters * kWidth, kPasses = larger(1, kConstantPanelColumns / kColumns);
  int64_t steps = 0;
  for (int run = 0; run < slice.run_count; ++run) steps += slice.runs[run].steps;
  // The tiles that read a panel share out the fetching of its next slice.
  const int64_t per_step =
      ceil_div(kConstantPanelColumns * int64_t{sizeof(T)}, kPasses * ceil_div(windows.count, kTileRows));
  Fetch fetch{slice.next_offset, per_step, per_step, per_step > kCacheLine};
  // Narrow tiles go to and fro between both panels: a Zen 3 core gets a third more from two streams than one.
  if (kColumns <= kConstantPanelColumns && slice.channels > kConstantPanelColumns) {
    fetch.per_step = slice.panel_bytes;
    fetch.per_next_step -= slice.panel_bytes;
  }
  const int64_t per_tile = steps * (fetch.per_step + fetch.per_next_step) / 2;
  for (int64_t channel = 0; channel < slice.channels; channel += kColumns) {
    for (int64_t window = 0; window < windows.count; fetch.offset += per_tile) {
      const int64_t rows = next_group(windows.count - window, kTileRows);
      with_constant<kMostRows>(rows, [&]<int kRows>() {
        window_tile<T, kRows, kRegisters>(windows, slice, window, channel, fetch);
      });
      window += rows;
    }
  }
}

void multiply(DType format, const Windows& windows, const ConvSlice& slice) {
  with_format(format, [&]<class T>() {
    constexpr int kWithinPanel = smaller(kPanelRegisters, kConstantPanelColumns / kWidth);
    if (slice.channels <= kConstantPanelColumns) return multiply_windows<T, kWithinPanel>(windows, slice);
    // With under eight sums, a tile waits for its own FMAs.
    if constexpr (kPanelRegisters < 4) {
      if (windows.count <= 3) return multiply_windows<T, 4, 3>(windows, slice);
    }
    multiply_windows<T, kPanelRegisters>(windows, slice);
  });
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(ConvLoops, multiply, fold, max_of_plane)

}  // namespace kernlet
