#pragma once

#include "backends/backend.h"
#include "backends/cuda/queue.h"

namespace kernlet::cuda {

// Each puts weights on the device, as bf16 if that is their format and otherwise as f32.
PackedWeights pack_matrix(const Weights& weights, Queue& queue, Executor& executor);
// `weight` has PyTorch's layout, for a linear layer or a convolution.
PackedWeights pack_array(const ConstView& weight, const ConvSteps& steps, DType format, Queue& queue,
                         Executor& executor);

}  // namespace kernlet::cuda
