#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>

#include "kernlet/executor.h"
#include "kernlet/view.h"

// Arrays have PyTorch's axes, [batch, channels, length] or [batch, channels, height, width], with any strides
// and in f32, f16 or bf16. `out` has memory of its own.
namespace kernlet {

/// How a window moves along one axis.
struct WindowAxis {
  int64_t stride = 1;
  int64_t dilation = 1;
  /// A transposed convolution takes these off its output. There the second may be negative, which is
  /// PyTorch's output_padding.
  int64_t pad_before = 0;
  int64_t pad_after = 0;
};

struct ConvWeightsOptions {
  int64_t groups = 1;
  /// For conv_transpose1d.
  bool transposed = false;
  /// f32, bf16, or i8 with a scale for each output channel.
  DType format = DType::f32;
};

/// A convolution's weights, packed once: [out, in / groups, kernel...], or transposed [in, out / groups,
/// kernel]. Immutable; copies share memory.
///
/// Packing goes into `storage` if any is lent, which must outlive the weights, else into new memory.
class KERNLET_API ConvWeights {
 public:
  explicit ConvWeights(const ConstView& weight, const ConvWeightsOptions& options = {},
                       std::span<std::byte> storage = {}, Executor& executor = default_executor());

  static int64_t storage_bytes(const Dims& shape, const ConvWeightsOptions& options);

  const Dims& shape() const { return shape_; }
  const ConvWeightsOptions& options() const { return options_; }

 private:
  friend struct PackedConv;

  std::shared_ptr<std::byte> data_;
  Dims shape_;
  ConvWeightsOptions options_;
};

/// Both are for any of the three convolutions, with one of `axes` for each axis of the kernel. With less
/// workspace, fewer threads are used.
KERNLET_API Dims conv_shape(const Dims& x, const ConvWeights& weights, std::span<const WindowAxis> axes);
KERNLET_API int64_t conv_workspace_bytes(const Dims& x, const ConvWeights& weights,
                                         std::span<const WindowAxis> axes, int threads);

/// `bias` is [out], or {}.
KERNLET_API void conv1d(const ConstView& x, const ConvWeights& weights, const ConstView& bias,
                        const WindowAxis& axis, const View& out, Workspace workspace,
                        Executor& executor = default_executor());
KERNLET_API void conv_transpose1d(const ConstView& x, const ConvWeights& weights, const ConstView& bias,
                                  const WindowAxis& axis, const View& out, Workspace workspace,
                                  Executor& executor = default_executor());
KERNLET_API void conv2d(const ConstView& x, const ConvWeights& weights, const ConstView& bias,
                        const std::array<WindowAxis, 2>& axes, const View& out, Workspace workspace,
                        Executor& executor = default_executor());

struct PoolOptions {
  /// The window's size along one axis or two.
  Dims kernel_size;
  std::array<WindowAxis, 2> axes = {};
  /// Keeps a last window that passes the end, unless it starts in the padding.
  bool ceil_mode = false;
  /// Whether an average divides by the padding too.
  bool count_include_pad = true;
};

KERNLET_API Dims pool_shape(const Dims& x, const PoolOptions& options);
KERNLET_API int64_t pool_workspace_bytes(const Dims& x, const PoolOptions& options, int threads);

/// NaN where a window holds one.
KERNLET_API void max_pool(const ConstView& x, const PoolOptions& options, const View& out,
                          Workspace workspace, Executor& executor = default_executor());
KERNLET_API void avg_pool(const ConstView& x, const PoolOptions& options, const View& out,
                          Workspace workspace, Executor& executor = default_executor());

inline constexpr int kMaxCausalWidth = 16;

/// A depthwise convolution over each token and those before it, then SiLU if asked. `x` and `out` are
/// [tokens, channels] or [batch, tokens, channels], and may be the same array. `weight` is [channels, width].
///
/// `state` is {} for zeros, or holds the width - 1 tokens before `x`, and is left holding its last. One token
/// is a single step, with the same bits.
KERNLET_API void causal_conv1d(const ConstView& x, const ConstView& weight, const ConstView& bias,
                               const View& state, bool silu, const View& out,
                               Executor& executor = default_executor());

}  // namespace kernlet
