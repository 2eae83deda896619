#include "models/mamba.h"

#include "kernels/common/views.h"

namespace kernlet {
namespace {

class MambaState final : public SequenceState {
 public:
  MambaState(std::shared_ptr<const Mamba> model, const SessionOptions& options, Executor& executor)
      : model_(std::move(model)),
        backend_(model_->backend->sibling(executor)),
        context_(options.context.value_or(model_->info.trained_context)) {
    require(context_ >= 1, "session: a context of ", context_, "; expected at least 1");
    const int64_t batch = smaller(kBatchTokens, context_), inner = model_->inner;
    states_ = backend_->allocate(model_->info.layers * layer_rows(), inner);
    saved_states_ = backend_->allocate(states_.rows, inner);
    residual_ = backend_->allocate(batch, model_->info.hidden_size);
    x_and_gate_ = backend_->allocate(batch, 2 * inner);
    selection_ = backend_->allocate(batch, model_->delta_rank + 2 * model_->state_size);
    delta_ = backend_->allocate(batch, inner);
    backend_->reserve(model_->head, batch);
    for (const MambaLayer& layer : model_->layers) {
      for (const DeviceMatrix* matrix : {&layer.in, &layer.x, &layer.delta, &layer.out})
        backend_->reserve(*matrix, batch);
    }
  }

  void run(const Input& input, Output output, std::span<float> out, const Progress& progress) override {
    const int64_t width = checked_width(model_->info, input, output, out);
    // Only `progress` can stop a call halfway. One token is too quick to need it, or the copy.
    if (!progress || input.tokens() == 1) {
      run_batches(input, output, width, out, {});
    } else {
      backend_->copy(states_, saved_states_);
      try {
        run_batches(input, output, width, out, progress);
      } catch (...) {
        backend_->copy(saved_states_, states_);
        throw;
      }
    }
    position_ += input.tokens();
  }

  const Network& network() const override { return *model_; }
  int64_t context() const override { return context_; }
  int64_t position() const override { return position_; }

  void rewind(int64_t position) override {
    if (position == position_) return;
    require(position == 0, "rewind: position ", position,
            "; Mamba's recurrent state keeps no earlier tokens, ", "so it can go back from ", position_,
            " only to 0");
    const float zero = 0;
    backend_->upload({&zero, Dims{}}, states_);
    position_ = 0;
  }

 private:
  // The scan's state, then the tokens that the convolution remembers.
  int64_t layer_rows() const { return model_->state_size + model_->conv_width - 1; }

  void run_batches(const Input& input, Output output, int64_t width, std::span<float> out,
                   const Progress& progress) {
    const int64_t tokens = input.tokens(), layers = model_->info.layers,
                  first_wanted = tokens - std::ssize(out) / width;
    for (int64_t first = 0; first < tokens; first += residual_.rows) {
      const int64_t count = smaller(residual_.rows, tokens - first),
                    unwanted = std::clamp<int64_t>(first_wanted - first, 0, count);
      const Buffer x = residual_.some_rows(0, count);
      if (input.embeddings.absent()) {
        backend_->embed(model_->embedding, input.ids.subspan(first, count), x);
      } else {
        backend_->upload(slice(input.embeddings, 0, first, count), x);
      }
      for (int64_t layer = 0; layer < layers; ++layer) {
        // Of the last layer, other tokens need only leave their mark on the state.
        run_layer(layer, count, layer + 1 == layers ? unwanted : 0);
        if (progress)
          progress(static_cast<double>(first * layers + count * (layer + 1)) /
                   static_cast<double>(tokens * layers));
      }
      if (unwanted < count) {
        emit(output, x.some_rows(unwanted, count - unwanted),
             out.subspan((first + unwanted - first_wanted) * width, (count - unwanted) * width));
      }
    }
  }

  void run_layer(int64_t index, int64_t count, int64_t unwanted) {
    const MambaLayer& layer = model_->layers[index];
    const int64_t inner = model_->inner, rank = model_->delta_rank, size = model_->state_size;
    const Buffer residual = residual_.some_rows(0, count), both = x_and_gate_.some_rows(0, count),
                 x = both.some_columns(0, inner), selection = selection_.some_rows(0, count),
                 delta = delta_.some_rows(0, count), state = states_.some_rows(index * layer_rows(), size),
                 recent = states_.some_rows(index * layer_rows() + size, model_->conv_width - 1);
    backend_->linear(residual, layer.in, {layer.norm, layer.in_bias}, both);
    backend_->causal_conv(x, layer.taps, layer.conv_bias, recent, x);
    backend_->linear(x, layer.x, {}, selection);
    backend_->linear(selection.some_columns(0, rank), layer.delta, {.bias = layer.delta_bias}, delta);
    backend_->scan(
        {x, delta, layer.a, selection.some_columns(rank, size), selection.some_columns(rank + size, size),
         layer.d, both.some_columns(inner, inner), state},
        x);
    if (unwanted == count) return;
    backend_->linear(x.some_rows(unwanted, count - unwanted), layer.out,
                     {.bias = layer.out_bias, .adds_to_out = true},
                     residual.some_rows(unwanted, count - unwanted));
  }

  void emit(Output output, const Buffer& x, std::span<float> out) {
    if (output == Output::logits) return backend_->linear_to_host(x, model_->head, model_->final_norm, out);
    backend_->rms_norm(x, model_->final_norm, x);
    backend_->download(x, out);
  }

  std::shared_ptr<const Mamba> model_;
  std::unique_ptr<Backend> backend_;
  int64_t context_;
  int64_t position_ = 0;
  Buffer states_, saved_states_, residual_, x_and_gate_, selection_, delta_;
};

}  // namespace

std::unique_ptr<SequenceState> Mamba::start(const SessionOptions& options, Executor& executor) const {
  return std::make_unique<MambaState>(std::static_pointer_cast<const Mamba>(shared_from_this()), options,
                                      executor);
}

}  // namespace kernlet
