#pragma once

#include "kernels/conv/windows.h"
#include "kernels/registry/inputs.h"
#include "kernlet/conv.h"

// Shapes have four axes here, with a height of 1 for a single one.
namespace kernlet::reference {

struct Tensor {
  Dims shape;
  Numbers numbers;

  double& at(int64_t a, int64_t b, int64_t c, int64_t d) {
    return numbers[((a * shape[1] + b) * shape[2] + c) * shape[3] + d];
  }
};

inline Tensor tensor_of(const View& view) { return {as_images(view).shape, numbers_of(view)}; }

// Weights as ConvWeights keeps them.
Tensor as_packed(Tensor weight, const ConvWeightsOptions& options);

Numbers conv(Tensor x, Tensor weight, const Numbers& bias, const ConvWeightsOptions& options,
             const std::array<WindowAxis, 2>& axes, const Dims& out_shape);
Numbers pool(bool averages, Tensor x, const PoolOptions& options, const Dims& out_shape);

// x is [tokens, channels] with the state's tokens first, and `weight` is [channels, width].
Numbers causal_conv1d(const Numbers& x, const Numbers& weight, const Numbers& bias, int64_t width, bool silu);

}  // namespace kernlet::reference
