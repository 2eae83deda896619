#pragma once

#include "core/arithmetic.h"
#include "kernels/matmul/matrix.h"
#include "kernlet/conv.h"

namespace kernlet {

// ConvWeights as the driver reads them. Each group's output channels are in the panels of a constant matrix,
// whose steps run over [tap][input channel]. Depthwise weights are one group with one input.
struct PackedConv {
  PackedConv(const Dims& shape, const ConvWeightsOptions& options);
  explicit PackedConv(const ConvWeights& weights);

  int64_t taps() const { return kernel[0] * kernel[1]; }
  int64_t step_bytes() const { return kConstantPanelColumns * element_bytes(format); }
  int64_t panel_bytes() const { return round_up(taps() * inputs * step_bytes(), kCacheLine); }
  int64_t panels() const { return ceil_div(outputs, kConstantPanelColumns); }
  int64_t scales_offset() const { return groups * panels() * panel_bytes(); }

  // The panel that holds an output channel.
  std::byte* panel(int64_t group, int64_t channel) const {
    return data + (group * panels() + channel / kConstantPanelColumns) * panel_bytes();
  }
  // For i8: one for each output channel.
  float* scales() const { return reinterpret_cast<float*>(data + scales_offset()); }

  std::byte* data = nullptr;
  DType format;
  bool is_depthwise;
  int64_t groups;
  // Channels in a group.
  int64_t inputs;
  int64_t outputs;
  int64_t kernel[2];
};

}  // namespace kernlet
