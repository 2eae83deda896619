#pragma once

#include "kernlet/attention.h"
#include "kernlet/cuda.h"
#include "kernlet/elementwise.h"
#include "kernlet/linear.h"
#include "kernlet/rope.h"

// The CUDA kernels, one call at a time. Arrays are in the host's memory, in f32, f16 or bf16 with any
// strides, and have the axes that the CPU's kernel of the same name takes. Each call allocates, copies in,
// computes in f32 and copies out, so these are for checking and not for speed.
namespace kernlet::cuda {

// `weight` is [out, in]. Here and in the convolutions, it is read as bf16 if it has that type.
void linear(const ConstView& x, const ConstView& weight, const ConstView& bias, const View& out);

// Along each axis, and on both sides.
struct Window {
  int64_t stride = 1;
  int64_t padding = 0;
};

void conv1d(const ConstView& x, const ConstView& weight, const ConstView& bias, const Window& window,
            const View& out);
void conv_transpose1d(const ConstView& x, const ConstView& weight, const ConstView& bias,
                      const Window& window, const View& out);
void conv2d(const ConstView& x, const ConstView& weight, const ConstView& bias, const Window& window,
            const View& out);
void max_pool2d(const ConstView& x, int64_t size, const Window& window, const View& out);
void causal_conv1d(const ConstView& x, const ConstView& weight, const ConstView& bias, const View& state,
                   bool silu, const View& out);
void selective_scan(const ConstView& u, const ConstView& delta, const ConstView& a, const ConstView& b,
                    const ConstView& c, const ConstView& d, const View& state, const View& out);

// The first two are over the last axis. `weight` and `bias` have one axis, or are {}.
void rms_norm(const ConstView& x, const ConstView& weight, double eps, const View& out);
void layer_norm(const ConstView& x, const ConstView& weight, const ConstView& bias, double eps,
                const View& out);
void group_norm(const ConstView& x, int64_t groups, const ConstView& weight, const ConstView& bias,
                double eps, const View& out);
void softmax(const ConstView& x, int axis, const View& out);

void silu(const ConstView& x, const View& out);
void mish(const ConstView& x, const View& out);
void gelu(const ConstView& x, const View& out);
void gelu_tanh(const ConstView& x, const View& out);
void softplus(const ConstView& x, const View& out);
// To the nearest, with ties to even.
void round_to_bf16(const ConstView& x, const View& out);
void gated_activation(const ConstView& gate, const ConstView& up, Activation activation, const View& out);
void film(const ConstView& x, const ConstView& scale, const ConstView& shift, const View& out);

void rope(const ConstView& x, std::span<const double> frequencies, int64_t position, RopePairing pairing,
          const View& out);
void attention(const ConstView& q, const ConstView& k, const ConstView& v, const AttentionOptions& options,
               const View& out);
// `keys` and `values` are all that the cache holds, [length, heads, head_dim], and end with the queries'
// own.
void cached_attention(const ConstView& queries, const ConstView& keys, const ConstView& values,
                      const CachedAttentionOptions& options, const View& out);

}  // namespace kernlet::cuda
