#include "backends/backend.h"

#include "backends/cpu/images.h"
#include "backends/float_buffer.h"
#include "core/arena.h"
#include "core/growing_workspace.h"
#include "core/parallel.h"
#include "kernels/linear/perceptron.h"
#include "kernels/linear/project.h"
#include "kernels/scan/gated.h"
#include "kernlet/kernels.h"

namespace kernlet {
namespace {

View rows_of(const Buffer& buffer) {
  return {first_of(buffer), {buffer.rows, buffer.columns}, {buffer.stride, 1}};
}

View vector_of(const Buffer& buffer) {
  return buffer.absent() ? View{} : View(first_of(buffer), {buffer.columns}, {1});
}

// With PyTorch's axes, [1, channels, length] or [1, channels, height, width].
View sequence_of(const Buffer& buffer) {
  return {first_of(buffer), {1, buffer.columns, buffer.rows}, {0, 1, buffer.stride}};
}

View image_of(const Buffer& buffer, Extent extent) {
  return {first_of(buffer),
          {1, buffer.columns, extent.height, extent.width},
          {0, 1, extent.width * buffer.stride, buffer.stride}};
}

// The count is fixed, so that the compiler makes vectors of it.
template <int kCount>
void sum_terms(std::initializer_list<Term> terms, float limit, const Buffer& out, int64_t row,
               int64_t column) {
  float sums[kCount] = {};
  for (const auto& [factor, values] : terms) {
    const float* from = first_of(values) + row * values.stride + column;
#pragma GCC unroll 16
    for (int index = 0; index < kCount; ++index) sums[index] += factor * from[index];
  }
  if (limit != kNoLimit) {
    for (float& sum : sums) sum = std::clamp(sum, -limit, limit);
  }
  std::copy_n(sums, kCount, first_of(out) + row * out.stride + column);
}

struct CpuConv {
  ConvWeights weights;
  Buffer bias;
  WindowAxis axis;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(Precision precision, Executor& executor) : precision_(precision), executor_(executor) {}

  std::unique_ptr<Backend> sibling(Executor& executor) const override {
    return cpu_backend(executor, precision_);
  }

  Buffer allocate(int64_t rows, int64_t columns) override {
    // Long rows take an odd number of cache lines, or a tile's would all fall in the same cache sets.
    const int64_t stride = columns < 1024 ? columns : (ceil_div(columns, kLanes) | 1) * kLanes;
    return {reinterpret_cast<DeviceMemory*>(arena_.allocate_array<float>(larger(1, rows * stride)).data()), 0,
            rows, columns, stride};
  }

  DeviceMatrix matrix(const Weights& weights) override {
    return {std::make_shared<Weights>(weights), weights.rows(), weights.columns()};
  }

  DeviceConv convolution(const ConstView& weight, std::span<const float> bias, const ConvSteps& steps,
                         DType format) override {
    const ConvWeightsOptions options{1, steps.transposed, format};
    const ConvWeights packed(weight, options,
                             arena_.allocate(ConvWeights::storage_bytes(weight.shape, options)), executor_);
    return {std::make_shared<CpuConv>(
                CpuConv{packed, constant(bias), {steps.stride, 1, steps.padding, steps.padding}}),
            weight.shape[steps.transposed ? 1 : 0]};
  }

  DevicePerceptron perceptron(std::span<const DeviceMatrix> layers) override {
    std::vector<const Weights*> weights(layers.size());
    std::ranges::transform(layers, weights.begin(),
                           [](const DeviceMatrix& layer) { return &weights_of(layer); });
    return {std::make_shared<Perceptron>(weights, arena_)};
  }

  DeviceRecipe recipe(const ImageRecipe& recipe) override { return {std::make_shared<ImageFilter>(recipe)}; }

  void reserve(const DeviceMatrix& matrix, int64_t rows) override {
    scratch(linear_workspace_bytes(weights_of(matrix), rows, executor_.width()));
  }

  void upload(const ConstView& from, const Buffer& to) override {
    if (from.dtype == DType::f32) return kernlet::copy(from, rows_of(to), executor_);
    cast(from, rows_of(to), executor_);
  }

  void upload_image(const ConstView& image, const DeviceRecipe& recipe, const Buffer& to) override {
    const auto& filter = *static_cast<const ImageFilter*>(recipe.packed.get());
    filter.apply(image, rows_of(to), scratch(filter.workspace_bytes(executor_.width())), executor_);
  }

  void download(const Buffer& from, std::span<float> to) override {
    kernlet::copy(rows_of(from), {to.data(), {from.rows, from.columns}}, executor_);
  }

  void copy(const Buffer& from, const Buffer& to) override {
    kernlet::copy(rows_of(from), rows_of(to), executor_);
  }

  void embed(const DeviceMatrix& table, std::span<const int32_t> ids, const Buffer& out) override {
    embedding(ids, weights_of(table), rows_of(out), executor_);
  }

  void linear(const Buffer& x, const DeviceMatrix& matrix, const LinearSteps& steps,
              const Buffer& out) override {
    multiply(x, matrix, steps, rows_of(out));
  }

  void linear_to_host(const Buffer& x, const DeviceMatrix& matrix, const RmsNorm& norm,
                      std::span<float> out) override {
    multiply(x, matrix, {norm}, {out.data(), {x.rows, matrix.rows}});
  }

  void perceive(const Buffer& x, const DevicePerceptron& layers, const Buffer& bias,
                const Buffer& out) override {
    static_cast<Perceptron*>(layers.plan.get())->run(first_of(x), first_of(bias), first_of(out), executor_);
  }

  void convolve(const Buffer& x, Extent extent, const DeviceConv& conv, const Buffer& out) override {
    const auto& [weights, bias, axis] = *static_cast<const CpuConv*>(conv.packed.get());
    const std::array axes{axis, axis};
    if (weights.shape().rank() == 4) {
      const View input = image_of(x, extent);
      const Dims shape = conv_shape(input.shape, weights, axes);
      return conv2d(input, weights, vector_of(bias), axes, image_of(out, {shape[2], shape[3]}),
                    scratch(conv_workspace_bytes(input.shape, weights, axes, executor_.width())), executor_);
    }
    const View input = sequence_of(x);
    (weights.options().transposed ? conv_transpose1d : conv1d)(
        input, weights, vector_of(bias), axis, sequence_of(out),
        scratch(conv_workspace_bytes(input.shape, weights, {&axis, 1}, executor_.width())), executor_);
  }

  void max_pool(const Buffer& x, Extent extent, const Buffer& out) override {
    const PoolOptions options{{3, 3}, {WindowAxis{2, 1, 1, 1}, WindowAxis{2, 1, 1, 1}}};
    const View input = image_of(x, extent);
    kernlet::max_pool(input, options, image_of(out, extent.halved()),
                      scratch(pool_workspace_bytes(input.shape, options, executor_.width())), executor_);
  }

  void spatial_softmax(const Buffer& x, const Buffer& grid, const Buffer& out) override {
    softmax(rows_of(x), 0, rows_of(x), executor_);
    matmul({first_of(x), {x.columns, x.rows}, {1, x.stride}}, rows_of(grid), {first_of(out), {x.columns, 2}},
           scratch(matmul_workspace_bytes(1)), executor_);
  }

  void rms_norm(const Buffer& x, const RmsNorm& norm, const Buffer& out) override {
    kernlet::rms_norm(rows_of(x), vector_of(norm.weight), {norm.eps}, rows_of(out), executor_);
  }

  void group_norm(const Buffer& x, const GroupNorm& norm, const Buffer& out) override {
    // kernlet::group_norm() would walk along the places, and so gather every value.
    const auto by_groups = [&](const Buffer& buffer) {
      const int64_t width = buffer.columns / norm.groups;
      return View(first_of(buffer), {norm.groups, buffer.rows, width}, {width, buffer.stride, 1});
    };
    layer_norm(by_groups(x), by_groups(norm.weight), by_groups(norm.bias), {.eps = kTorchNormEps, .axis = 1},
               by_groups(out), executor_);
  }

  void activate(const Buffer& x, const Activating& steps, const Buffer& out) override {
    ConstView inputs[4] = {rows_of(x)};
    ChainStep chained[4];
    const int given = 1 + !steps.before.absent() + !steps.scale.absent() + !steps.after.absent();
    int taken = 1, made = 0;
    const auto then = [&](Function function, const Buffer& operand) {
      chained[made] = {function, {made == 0 ? 0 : given + made - 1, operand.absent() ? 0 : taken}};
      if (!operand.absent()) inputs[taken++] = rows_of(operand);
      ++made;
    };
    if (!steps.before.absent()) then(Function::add, steps.before);
    then(steps.function, {});
    if (!steps.scale.absent()) then(Function::multiply, steps.scale);
    if (!steps.after.absent()) then(Function::add, steps.after);
    chain(std::span(inputs).first(given), std::span(chained).first(made), rows_of(out), executor_);
  }

  void causal_conv(const Buffer& x, const Buffer& taps, const Buffer& bias, const Buffer& state,
                   const Buffer& out) override {
    causal_conv1d(rows_of(x), {first_of(taps), {taps.columns, taps.rows}, {1, taps.stride}}, vector_of(bias),
                  rows_of(state), true, rows_of(out), executor_);
  }

  void scan(const GatedScan& scan, const Buffer& out) override {
    gated_scan({rows_of(scan.u), rows_of(scan.delta), rows_of(scan.a), rows_of(scan.b), rows_of(scan.c),
                vector_of(scan.d), rows_of(scan.gate), rows_of(scan.state), rows_of(out)},
               executor_);
  }

  // Plain loops: these are a solver's few values, which a kernel's checks would take longer over.
  void combine(std::initializer_list<Term> terms, float limit, const Buffer& out) override {
    const DefaultFloatMode mode;
    for (int64_t row = 0; row < out.rows; ++row) {
      int64_t column = 0;
      for (; column + kLanes <= out.columns; column += kLanes)
        sum_terms<kLanes>(terms, limit, out, row, column);
      for (; column < out.columns; ++column) sum_terms<1>(terms, limit, out, row, column);
    }
  }

 private:
  static const Weights& weights_of(const DeviceMatrix& matrix) {
    return *static_cast<const Weights*>(matrix.packed.get());
  }

  Workspace scratch(int64_t bytes) { return scratch_.at_least(bytes); }

  void multiply(const Buffer& x, const DeviceMatrix& matrix, const LinearSteps& steps, const View& out) {
    const Weights& weights = weights_of(matrix);
    const Projection projection{weights, dense_row(first_of(steps.bias)), out,
                                steps.adds_to_out ? Epilogue::add : Epilogue::store};
    const RowNorm norm{NormKind::rms, steps.norm.eps, dense_row(first_of(steps.norm.weight)),
                       dense_row(nullptr)};
    project(rows_of(x), steps.norm.weight.absent() ? nullptr : &norm, {&projection, 1}, precision_,
            scratch(linear_workspace_bytes(weights, x.rows, executor_.width())), executor_);
  }

  Precision precision_;
  Executor& executor_;
  Arena arena_;
  GrowingWorkspace scratch_;
};

}  // namespace

std::unique_ptr<Backend> cpu_backend(Executor& executor, Precision precision) {
  return std::make_unique<CpuBackend>(precision, executor);
}

}  // namespace kernlet
