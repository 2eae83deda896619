#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"

namespace kernlet {

// The output channels that are summed at a time: two panels, the widest tile of any target.
inline constexpr int64_t kConvTileChannels = 64;

// Output o reads the inputs o * stride + first + tap * dilation.
struct Sweep {
  int64_t outputs = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t first = 0;

  // The inputs that `count` outputs span.
  [[gnu::always_inline]] int64_t span(int64_t count) const {
    return (count - 1) * stride + (taps - 1) * dilation + 1;
  }
};

// Outputs whose windows lie in a staged, padded piece of the input, with channels innermost.
struct Windows {
  const float* input;
  const int64_t* starts;  // of each window
  int64_t count;
  float* sums;  // [count][kConvTileChannels], or [count][16] where a lane owns a channel
};

// Input values that follow each other in every window, as their weights do in a panel.
struct TapRun {
  int64_t offset;
  int64_t first_step;
  int64_t steps;
};

// Some of the steps of up to kConvTileChannels output channels.
struct ConvSlice {
  const TapRun* runs;
  int run_count;
  const std::byte* weights;
  int64_t panel_bytes;
  int64_t channels;
  bool is_first;
  // For the last slice, else null: sums become sums * scales + biases.
  const float* scales;
  const float* biases;
  // How far past `weights` the next slice starts. It is fetched during this one.
  int64_t next_offset;
};

enum class WindowFold : uint8_t { max, average, weighted };

// 16 channels, each on its own.
struct ChannelWindows {
  WindowFold fold;
  int64_t taps[2];
  int64_t tap_offsets[2];
  // For `average`, one for each window. For `weighted`, one for each channel, as are the biases.
  const float* scales;
  const float* biases;
  DType format;
  const std::byte* weights;
  int64_t weight_offsets[2];  // in bytes
};

// The channels of a causal convolution that are taken at a time: their weights and past tokens stay in L1.
inline constexpr int64_t kCausalChannels = 256;

struct CausalBlock {
  Matrix x, out;  // [tokens, channels]
  Matrix weight;  // [width, channels]
  Matrix state;   // [width - 1, channels], or absent
  Row bias;
  int64_t tokens, channels, width;
  bool silu;
};

// The widest padded row that max_of_plane takes.
inline constexpr int64_t kMaxPlaneWidth = 2048;

// One channel of a maximum over f32 rows, with a stride of 1 or 2 along them, and up to three adjacent taps
// each way.
struct PlaneWindows {
  const float* input;
  int64_t input_stride, height, width;
  float* out;
  int64_t out_stride;
  Sweep down, across;
};

struct ConvLoops {
  Target target;
  void (*multiply)(DType format, const Windows& windows, const ConvSlice& slice);
  void (*fold)(const Windows& windows, const ChannelWindows& channels);
  // False if the plane may hold a NaN, which it would miss.
  bool (*max_of_plane)(const PlaneWindows& plane);
};

struct CausalConvLoops {
  Target target;
  void (*convolve)(const CausalBlock& block);
};

}  // namespace kernlet
