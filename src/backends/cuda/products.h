#pragma once

// Which kernel takes a linear layer or a convolution, and when cuBLAS does.

#include "backends/cuda/buffers.h"
#include "backends/cuda/queue.h"

namespace kernlet::cuda {

struct PackedConv {
  PackedWeights weights;
  Buffer bias;
  // The kernel's size.
  Extent size;
  ConvSteps steps;
  bool is_2d;
};

// A window of one row is not padded above or below.
Windows windows_over(Extent extent, Extent size, const ConvSteps& steps, bool is_2d);

// `scratch` has room for x, if that is normalized and has more than one row.
void queue_linear(const Buffer& x, const PackedWeights& weights, const LinearSteps& steps,
                  Precision precision, std::byte* scratch, const Buffer& out, Queue& queue);
bool uses_cublas(const PackedWeights& weights, int64_t rows, Precision precision);

void queue_conv(const Buffer& x, Extent extent, const PackedConv& conv, const Buffer& out, Queue& queue);

}  // namespace kernlet::cuda
