#pragma once

// The CUDA back end as the rest of the library sees it. This folder needs no CUDA to compile, and a build
// without CUDA gets these functions from absent.cc.

#include "backends/backend.h"
#include "backends/cuda/host/calls.h"
#include "backends/cuda/host/pointwise.h"

namespace kernlet::cuda {

// Over each group of channels, in each run of `rows` rows. The weight and the bias may be absent.
struct NormSteps {
  GroupNorm norm;
  int64_t rows;
  float eps;
};

// A row of q, k or v for each sequence, head and token. `seen` has a first key and an end for each sequence
// and query. `mask` is one row, which `mask_strides` index by sequence, head, query and key.
struct AttentionBuffers {
  Buffer q, k, v, seen, mask;
  Dims mask_strides;
  int64_t batch, heads, key_heads;
  float scale, softcap;
};

// What the kernels can do beyond the needs of the models. In scan(), the gate may be absent too.
class Operations : public Backend {
 public:
  virtual DeviceMatrix matrix_of(const ConstView& weight) = 0;
  virtual void map(const Buffer& x, Pointwise function, const Buffer& scale, const Buffer& after,
                   const Buffer& out) = 0;
  virtual void normalize(const char* kernel, const Buffer& x, const NormSteps& steps, const Buffer& out) = 0;
  virtual void softmax(const Buffer& x, const Buffer& out) = 0;
  virtual void pool(const Buffer& x, Extent extent, int64_t size, const Window& window,
                    const Buffer& out) = 0;
  virtual void causal(const Buffer& x, const Buffer& taps, const Buffer& bias, const Buffer& state,
                      Pointwise function, const Buffer& out) = 0;
  // `out` is not x, whose rows are tokens. `tables` has a row for each, from fill_rope_table().
  virtual void rotate(const Buffer& x, const Buffer& tables, RopePairing pairing, const Buffer& out) = 0;
  virtual void attend(const AttentionBuffers& buffers, const Buffer& out) = 0;
  // For measuring the memory's bandwidth. Its rows have no gaps.
  virtual void read(const Buffer& x) = 0;
};

std::unique_ptr<Operations> open(Precision precision, Executor& executor);

// Along one axis.
inline int64_t output_length(int64_t inputs, int64_t taps, const ConvSteps& steps) {
  return steps.transposed ? (inputs - 1) * steps.stride + taps - 2 * steps.padding
                          : (inputs + 2 * steps.padding - taps) / steps.stride + 1;
}

}  // namespace kernlet::cuda
