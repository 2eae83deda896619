#pragma once

// What Mamba and the policy heads are written against. They hold buffers and weights, but cannot look inside
// them, so one model serves every device.

#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "backends/buffer.h"
#include "kernlet/device.h"
#include "kernlet/elementwise.h"
#include "kernlet/linear.h"

namespace kernlet {

// [rows, columns], as in a linear layer's weight.
struct DeviceMatrix {
  std::shared_ptr<const void> packed;
  int64_t rows = 0;
  int64_t columns = 0;
};

// Layers for one row, with a bias on the first and SiLU between them. It holds their results, so it belongs
// to the back end that made it.
struct DevicePerceptron {
  std::shared_ptr<void> plan;
};

// Along each axis of the kernel.
struct ConvSteps {
  int64_t stride = 1;
  int64_t padding = 0;
  bool transposed = false;
};

struct DeviceConv {
  std::shared_ptr<const void> packed;
  int64_t outputs = 0;

  bool absent() const { return packed == nullptr; }
};

// Of an image. A sequence is one row of pixels.
struct Extent {
  int64_t height = 1;
  int64_t width = 1;

  int64_t pixels() const { return height * width; }
  // After a window with a stride of 2, padded by half its odd size.
  Extent halved() const { return {(height + 1) / 2, (width + 1) / 2}; }
};

// From a camera's image to an encoder's input: an antialiased bilinear resize, a crop, then
// x * scale + shift for each channel, where x is from 0 to 1.
struct ImageRecipe {
  Extent given, resized, cropped;
  int64_t top = 0;
  int64_t left = 0;
  std::vector<double> scale, shift;
};

struct DeviceRecipe {
  std::shared_ptr<const void> packed;
};

struct RmsNorm {
  Buffer weight;
  float eps = 0;
};

// PyTorch's default, which LeRobot's norms keep.
inline constexpr double kTorchNormEps = 1e-5;

struct GroupNorm {
  Buffer weight, bias;
  int64_t groups = 0;
};

// What is done around y = x @ matrix.T + bias.
struct LinearSteps {
  RmsNorm norm = {};  // of x, if it has a weight
  Buffer bias = {};
  bool adds_to_out = false;
};

// out = function(x + before) * scale + after. Each buffer has the shape of x, or one row, or is absent.
struct Activating {
  Function function;
  Buffer before = {};
  Buffer scale = {};
  Buffer after = {};
};

// A Mamba layer's scan: softplus of delta, selective_scan(), then a product with silu(gate).
struct GatedScan {
  Buffer u, delta, a, b, c, d, gate, state;
};

struct Term {
  float factor;
  Buffer values;
};

// Owns buffers and weights, and runs operations in order, for one thread at a time. Shapes are the caller's
// to get right. An operation may allocate scratch the first time that it meets a shape, and never again.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  // Another on the same device, which can read this one's buffers and weights while it lives.
  virtual std::unique_ptr<Backend> sibling(Executor& executor) const = 0;

  // Operations may be put off until a result is downloaded. This has them done, as they must be before a
  // sibling reads what they wrote.
  virtual void finish() {}

  // Zeros.
  virtual Buffer allocate(int64_t rows, int64_t columns) = 0;
  // On the CPU, the memory of `weights` must outlive the back end. Other devices take a copy.
  virtual DeviceMatrix matrix(const Weights& weights) = 0;
  // `weight` has PyTorch's layout, for one axis or two. `bias` may be empty.
  virtual DeviceConv convolution(const ConstView& weight, std::span<const float> bias, const ConvSteps& steps,
                                 DType format) = 0;
  // At least two layers.
  virtual DevicePerceptron perceptron(std::span<const DeviceMatrix> layers) = 0;
  virtual DeviceRecipe recipe(const ImageRecipe& recipe) = 0;
  // Makes the scratch that linear() needs for up to `rows` rows, without running it.
  virtual void reserve(const DeviceMatrix& matrix, int64_t rows) = 0;

  // `from` broadcasts to the buffer's shape.
  virtual void upload(const ConstView& from, const Buffer& to) = 0;
  // `image` is [height, width, channels], in u8 up to 255 or in f32 up to 1.
  virtual void upload_image(const ConstView& image, const DeviceRecipe& recipe, const Buffer& to) = 0;
  // Waits for the operations before it.
  virtual void download(const Buffer& from, std::span<float> to) = 0;
  virtual void copy(const Buffer& from, const Buffer& to) = 0;

  virtual void embed(const DeviceMatrix& table, std::span<const int32_t> ids, const Buffer& out) = 0;
  // A row's result does not depend on the other rows.
  virtual void linear(const Buffer& x, const DeviceMatrix& matrix, const LinearSteps& steps,
                      const Buffer& out) = 0;
  // The same, into the host's memory. Logits are too many to keep a buffer for.
  virtual void linear_to_host(const Buffer& x, const DeviceMatrix& matrix, const RmsNorm& norm,
                              std::span<float> out) = 0;
  virtual void perceive(const Buffer& x, const DevicePerceptron& layers, const Buffer& bias,
                        const Buffer& out) = 0;
  virtual void convolve(const Buffer& x, Extent extent, const DeviceConv& conv, const Buffer& out) = 0;
  // ResNet's: 3 by 3, with a stride of 2.
  virtual void max_pool(const Buffer& x, Extent extent, const Buffer& out) = 0;
  // For each channel, the mean of `grid`, [pixels, 2], under a softmax over the pixels. It overwrites x.
  virtual void spatial_softmax(const Buffer& x, const Buffer& grid, const Buffer& out) = 0;

  // From here on, `out` may be an input.
  virtual void rms_norm(const Buffer& x, const RmsNorm& norm, const Buffer& out) = 0;
  virtual void group_norm(const Buffer& x, const GroupNorm& norm, const Buffer& out) = 0;
  virtual void activate(const Buffer& x, const Activating& steps, const Buffer& out) = 0;
  // causal_conv1d() and SiLU, with `taps` of [width, channels].
  virtual void causal_conv(const Buffer& x, const Buffer& taps, const Buffer& bias, const Buffer& state,
                           const Buffer& out) = 0;
  virtual void scan(const GatedScan& scan, const Buffer& out) = 0;
  // The sum of the terms, clipped to `limit` either side of 0.
  virtual void combine(std::initializer_list<Term> terms, float limit, const Buffer& out) = 0;

  Buffer constant(const ConstView& values) {
    const Buffer buffer = allocate(values.rank() == 2 ? values.shape[0] : 1, values.shape.last());
    upload(values, buffer);
    return buffer;
  }
  // One row, or an absent buffer for no values.
  Buffer constant(std::span<const float> values) {
    return values.empty() ? Buffer{} : constant(ConstView(values.data(), {std::ssize(values)}));
  }
  void upload_floats(std::span<const float> from, const Buffer& to) {
    upload({from.data(), {to.rows, to.columns}}, to);
  }
};

inline constexpr float kNoLimit = std::numeric_limits<float>::infinity();

// The executor must outlive it.
std::unique_ptr<Backend> cpu_backend(Executor& executor, Precision precision = Precision::exact);
// With `fast`, a row of linear() may depend on how many come with it.
std::unique_ptr<Backend> open_backend(Device device, Precision precision, Executor& executor);

}  // namespace kernlet
