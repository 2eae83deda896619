#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cuda/host/operations.h"
#include "backends/cuda/products.h"
#include "backends/cuda/transfers.h"
#include "backends/cuda/weights.h"
#include "core/arithmetic.h"
#include "kernlet/conv.h"

namespace kernlet::cuda {
namespace {

struct PerceptronPlan {
  std::vector<PackedWeights> layers;
  // Each layer reads one row and writes the other.
  Buffer between;
};

template <class Held>
const Held& held(const std::shared_ptr<const void>& packed) {
  return *static_cast<const Held*>(packed.get());
}

Pointwise pointwise(Function function) {
  switch (function) {
    case Function::relu: return Pointwise::relu;
    case Function::silu: return Pointwise::silu;
    case Function::mish: return Pointwise::mish;
    case Function::gelu: return Pointwise::gelu;
    case Function::gelu_tanh: return Pointwise::gelu_tanh;
    case Function::softplus: return Pointwise::softplus;
    default: fail("cuda: no kernel for elementwise function ", static_cast<int>(function));
  }
}

class CudaBackend final : public Operations {
 public:
  CudaBackend(const Gpu& gpu, Precision precision, Executor& executor)
      : precision_(precision), executor_(executor), queue_(gpu) {}

  std::unique_ptr<Backend> sibling(Executor& executor) const override {
    return std::make_unique<CudaBackend>(queue_.gpu(), precision_, executor);
  }

  void finish() override {
    queue().skip_graph();
    queue_.finish();
  }

  Buffer allocate(int64_t rows, int64_t columns) override {
    constexpr int64_t kMost = int64_t{1} << 30;
    require(rows <= kMost && columns <= kMost, "cuda: an array of ", rows, " rows of ", columns,
            "; expected at most 2^30 of each");
    // Rows start on a word, so that products can read them whole.
    const int64_t stride = round_up(columns, 4);
    return dense_buffer(queue_.allocate(4 * rows * stride), rows, stride).some_columns(0, columns);
  }

  DeviceMatrix matrix(const Weights& weights) override {
    return {std::make_shared<PackedWeights>(pack_matrix(weights, queue_, executor_)), weights.rows(),
            weights.columns()};
  }

  DeviceMatrix matrix_of(const ConstView& weight) override {
    return {std::make_shared<PackedWeights>(pack_array(weight, {}, weight.dtype, queue_, executor_)),
            weight.shape[0], weight.shape[1]};
  }

  DeviceConv convolution(const ConstView& weight, std::span<const float> bias, const ConvSteps& steps,
                         DType format) override {
    const bool is_2d = weight.rank() == 4;
    const PackedConv conv{pack_array(weight, steps, format, queue_, executor_),
                          constant(bias),
                          {is_2d ? weight.shape[2] : 1, weight.shape.last()},
                          steps,
                          is_2d};
    return {std::make_shared<PackedConv>(conv), conv.weights.outputs};
  }

  DevicePerceptron perceptron(std::span<const DeviceMatrix> layers) override {
    const auto plan = std::make_shared<PerceptronPlan>();
    for (const DeviceMatrix& layer : layers) plan->layers.push_back(held<PackedWeights>(layer.packed));
    plan->between = allocate(2, std::ranges::max(layers, {}, &DeviceMatrix::rows).rows);
    return {plan};
  }

  DeviceRecipe recipe(const ImageRecipe& recipe) override {
    return {std::make_shared<ImageUpload>(recipe, *this, queue_)};
  }

  void reserve(const DeviceMatrix& matrix, int64_t rows) override {
    queue_.scratch(normed_bytes(matrix, rows) + 4 * rows_to_host(matrix, rows) * matrix.rows);
    if (uses_cublas(held<PackedWeights>(matrix.packed), rows, precision_)) queue_.start_cublas();
  }

  void upload(const ConstView& from, const Buffer& to) override { send(from, to, queue(), executor_); }

  void upload_image(const ConstView& image, const DeviceRecipe& recipe, const Buffer& to) override {
    held<ImageUpload>(recipe.packed).send(image, to, queue(), executor_);
  }

  void download(const Buffer& from, std::span<float> to) override { receive(from, to, queue()); }

  void copy(const Buffer& from, const Buffer& to) override {
    queue().add(copy_words("copy", {rows_of(from), rows_of(to), 1, to.rows, to.columns}));
  }

  void embed(const DeviceMatrix& table, std::span<const int32_t> ids, const Buffer& out) override {
    const int32_t* staged = stage_ids(ids, queue());
    queue_.add(look_up({held<PackedWeights>(table.packed), staged, rows_of(out), out.rows}));
  }

  void linear(const Buffer& x, const DeviceMatrix& matrix, const LinearSteps& steps,
              const Buffer& out) override {
    std::byte* scratch = queue().scratch(steps.norm.weight.absent() ? 0 : normed_bytes(matrix, x.rows));
    queue_linear(x, held<PackedWeights>(matrix.packed), steps, precision_, scratch, out, queue_);
  }

  void linear_to_host(const Buffer& x, const DeviceMatrix& matrix, const RmsNorm& norm,
                      std::span<float> out) override {
    const int64_t most = rows_to_host(matrix, x.rows), normed = normed_bytes(matrix, most);
    std::byte* scratch = queue().scratch(normed + 4 * most * matrix.rows);
    for (int64_t first = 0; first < x.rows; first += most) {
      const Buffer results = dense_buffer(scratch + normed, smaller(most, x.rows - first), matrix.rows);
      linear(x.some_rows(first, results.rows), matrix, {norm}, results);
      download(results, out.subspan(first * matrix.rows));
    }
  }

  void perceive(const Buffer& x, const DevicePerceptron& layers, const Buffer& bias,
                const Buffer& out) override {
    const auto& plan = *static_cast<const PerceptronPlan*>(layers.plan.get());
    const float* input = first_of(x);
    for (int64_t index = 0; index < std::ssize(plan.layers); ++index) {
      const bool is_last = index + 1 == std::ssize(plan.layers);
      float* result = first_of(is_last ? out : plan.between.row(index % 2));
      queue().add(row_product({plan.layers[index], index == 0 ? first_of(bias) : nullptr, input, nullptr,
                               result, 0, is_last ? Pointwise::same : Pointwise::silu}));
      input = result;
    }
  }

  // A block's shortcut comes between its norm and its activation, and can go ahead of both.
  void convolve(const Buffer& x, Extent extent, const DeviceConv& conv, const Buffer& out) override {
    const bool goes_ahead = open_norm_ && !open_norm_->touches(x) && !open_norm_->touches(out);
    queue_conv(x, extent, held<PackedConv>(conv.packed), out, goes_ahead ? queue_ : queue());
  }

  void max_pool(const Buffer& x, Extent extent, const Buffer& out) override {
    pool(x, extent, 3, {2, 1}, out);
  }

  void pool(const Buffer& x, Extent extent, int64_t size, const Window& window, const Buffer& out) override {
    queue().add(pool_maxima({rows_of(x), rows_of(out),
                             windows_over(extent, {size, size}, {window.stride, window.padding}, true),
                             narrow(size * size), narrow(x.columns)}));
  }

  void spatial_softmax(const Buffer& x, const Buffer& grid, const Buffer& out) override {
    queue().add(
        find_keypoints({rows_of(x), rows_of(grid), first_of(out), narrow(x.rows), narrow(x.columns)}));
  }

  void rms_norm(const Buffer& x, const RmsNorm& norm, const Buffer& out) override {
    queue().add(normalize_rms(
        {rows_of(x), rows_of(out), first_of(norm.weight), x.rows, narrow(x.columns), norm.eps}));
  }

  void group_norm(const Buffer& x, const GroupNorm& norm, const Buffer& out) override {
    normalize("group_norm", x, {norm, x.rows, static_cast<float>(kTorchNormEps)}, out);
  }

  void normalize(const char* kernel, const Buffer& x, const NormSteps& steps, const Buffer& out) override {
    close_norm();
    require(steps.rows * (x.columns / steps.norm.groups) <= int64_t{1} << 30, "cuda: a norm over ",
            steps.rows, " rows of ", x.columns / steps.norm.groups, "; expected at most 2^30 values");
    open_norm_ = {kernel, x, out, steps};
  }

  void activate(const Buffer& x, const Activating& steps, const Buffer& out) override {
    const Epilogue epilogue{rows_of(steps.before), rows_of(steps.scale), rows_of(steps.after),
                            pointwise(steps.function), 1};
    if (open_norm_ && x == open_norm_->out && out == x && !open_norm_->touches(steps.before) &&
        !open_norm_->touches(steps.scale) && !open_norm_->touches(steps.after))
      return close_norm(epilogue);
    queue().add(map_values({rows_of(x), rows_of(out), epilogue, x.rows, x.columns}));
  }

  void map(const Buffer& x, Pointwise function, const Buffer& scale, const Buffer& after,
           const Buffer& out) override {
    queue().add(map_values(
        {rows_of(x), rows_of(out), {{}, rows_of(scale), rows_of(after), function}, x.rows, x.columns}));
  }

  void softmax(const Buffer& x, const Buffer& out) override {
    queue().add(softmax_rows({rows_of(x), rows_of(out), x.rows, x.columns}));
  }

  void causal_conv(const Buffer& x, const Buffer& taps, const Buffer& bias, const Buffer& state,
                   const Buffer& out) override {
    causal(x, taps, bias, state, Pointwise::silu, out);
  }

  void causal(const Buffer& x, const Buffer& taps, const Buffer& bias, const Buffer& state,
              Pointwise function, const Buffer& out) override {
    static_assert(kMaxCausalWidth <= kMaxConvWidth);
    queue().add(convolve_causally({rows_of(x), rows_of(taps), rows_of(state), rows_of(out), first_of(bias),
                                   narrow(x.rows), narrow(x.columns), narrow(taps.rows), function}));
  }

  void scan(const GatedScan& scan, const Buffer& out) override {
    // Prompts seldom have the same length, and keep the device busy for as long as their launches take.
    if (out.rows > 1) queue_.skip_graph();
    queue().add(scan_tokens({rows_of(scan.u), rows_of(scan.delta), rows_of(scan.a), rows_of(scan.b),
                             rows_of(scan.c), rows_of(scan.gate), rows_of(scan.state), rows_of(out),
                             first_of(scan.d), out.rows, narrow(out.columns), narrow(scan.a.rows)}));
  }

  void combine(std::initializer_list<Term> terms, float limit, const Buffer& out) override {
    require(terms.size() <= kMaxTerms, "cuda: a sum of ", terms.size(), " terms; expected at most ",
            kMaxTerms);
    Combination combination{{}, rows_of(out), {}, limit, 0, out.rows, out.columns};
    for (size_t index = 0; index < terms.size(); ++index) {
      combination.terms[index] = rows_of(terms.begin()[index].values);
      combination.factors[index] = terms.begin()[index].factor;
    }
    queue().add(combine_terms(combination));
  }

  void rotate(const Buffer& x, const Buffer& tables, RopePairing pairing, const Buffer& out) override {
    queue().add(rotate_pairs({rows_of(x), rows_of(tables), rows_of(out), x.rows, x.columns,
                              narrow(tables.columns / 2), pairing == RopePairing::interleaved}));
  }

  void attend(const AttentionBuffers& given, const Buffer& out) override {
    const Dims& strides = given.mask_strides;
    queue().add(attend_keys({rows_of(given.q),
                             rows_of(given.k),
                             rows_of(given.v),
                             rows_of(given.seen),
                             rows_of(out),
                             first_of(given.mask),
                             {strides[0], strides[1], strides[2], strides[3]},
                             narrow(given.batch),
                             narrow(given.heads),
                             narrow(given.key_heads),
                             narrow(given.seen.rows / given.batch),
                             narrow(given.k.rows / given.batch / given.key_heads),
                             narrow(given.q.columns),
                             narrow(given.v.columns),
                             given.scale,
                             given.softcap}));
  }

  void read(const Buffer& x) override {
    queue().add(read_all({first_of(x), first_of(x), x.rows * x.columns}));
  }

 private:
  // A norm that is not queued yet, because the next operation may be an activation that it can take on.
  struct OpenNorm {
    const char* kernel;
    Buffer x, out;
    NormSteps steps;

    bool touches(const Buffer& buffer) const {
      const std::array own{x.memory, out.memory, steps.norm.weight.memory, steps.norm.bias.memory};
      return !buffer.absent() && std::ranges::find(own, buffer.memory) != own.end();
    }
  };

  void close_norm(const Epilogue& epilogue = {}) {
    if (!open_norm_) return;
    const auto [kernel, x, out, steps] = *std::exchange(open_norm_, std::nullopt);
    queue_.add(normalize_groups(
        kernel, {rows_of(x), rows_of(out), first_of(steps.norm.weight), first_of(steps.norm.bias), epilogue,
                 x.rows / larger(steps.rows, 1), narrow(steps.rows), narrow(steps.norm.groups),
                 narrow(x.columns / steps.norm.groups), steps.eps}));
  }

  // With everything so far in it.
  Queue& queue() {
    close_norm();
    return queue_;
  }

  static int64_t normed_bytes(const DeviceMatrix& matrix, int64_t rows) {
    return round_up(4 * rows * matrix.columns, kCacheLine);
  }

  static int64_t rows_to_host(const DeviceMatrix& matrix, int64_t rows) {
    return std::clamp<int64_t>(Queue::kStagingBytes / 4 / matrix.rows, 1, larger(rows, 1));
  }

  Precision precision_;
  Executor& executor_;
  Queue queue_;
  std::optional<OpenNorm> open_norm_;
};

}  // namespace

std::unique_ptr<Operations> open(Precision precision, Executor& executor) {
  return std::make_unique<CudaBackend>(current_gpu(), precision, executor);
}

}  // namespace kernlet::cuda
