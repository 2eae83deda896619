#include "models/decoder_state.h"

#include <numeric>

#include "kernels/common/views.h"
#include "kernels/rope/table.h"
#include "kernlet/norm.h"

namespace kernlet {
namespace {

constexpr int64_t kDefaultContext = 4096;

Row optional_row(const std::vector<float>& values) {
  return dense_row(values.empty() ? nullptr : values.data());
}

ConstView optional_view(const std::vector<float>& values) {
  return values.empty() ? ConstView{} : ConstView(values.data(), {std::ssize(values)});
}

Projection projection(const Dense& dense, const View& out, Epilogue epilogue = Epilogue::store,
                      Activation activation = Activation::silu) {
  return {dense.weights, optional_row(dense.bias), out, epilogue, activation};
}

}  // namespace

View DecoderState::Buffer::rows(Range tokens) const {
  return {data + tokens.begin * stride, {tokens.end - tokens.begin, width}, {stride, 1}};
}

View DecoderState::Buffer::heads(Range tokens, int64_t head_dim) const {
  return {data + tokens.begin * stride,
          {tokens.end - tokens.begin, width / head_dim, head_dim},
          {stride, head_dim, 1}};
}

DecoderState::DecoderState(std::shared_ptr<const Decoder> decoder, const SessionOptions& options,
                           Executor& executor)
    : decoder_(std::move(decoder)), model_(*decoder_), executor_(executor) {
  const int64_t context = options.context.value_or(std::min(kDefaultContext, model_.info.trained_context));
  require(context >= 1, "session: a context of ", context, "; expected at least 1");
  require(model_.positions.rows() == 0 || context <= model_.positions.rows(), "session: a context of ",
          context, "; this model has learned only ", model_.positions.rows(), " positions");
  for (size_t layer = 0; layer < model_.layers.size(); ++layer) {
    caches_.emplace_back(KvShape{model_.kv_heads, model_.head_dim, context, options.kv});
  }
  batch_ = std::min(kBatchTokens, context);
  residual_ = allocate(model_.info.hidden);
  queries_ = allocate(model_.heads * model_.head_dim);
  keys_ = allocate(model_.kv_heads * model_.head_dim);
  values_ = allocate(keys_.width);
  mixed_ = allocate(queries_.width);
  inner_ = allocate(std::max(model_.ffn, model_.info.hidden));
  inner_.width = model_.ffn;
  rope_tables_ = arena_.allocate_array<float>(batch_ * rope_table_floats(model_.head_dim));
  position_ids_ = arena_.allocate_array<int32_t>(batch_);
  fit_workspace();
}

DecoderState::Buffer DecoderState::allocate(int64_t width) {
  // An odd number of cache lines, or a tile's rows would all fall in the same cache sets.
  const int64_t stride = (ceil_div(width, kLanes) | 1) * kLanes;
  return {arena_.allocate_array<float>(batch_ * stride).data(), width, stride};
}

void DecoderState::fit_workspace() {
  const int threads = executor_.width();
  if (threads <= workspace_threads_) return;
  int64_t bytes = cached_attention_workspace_bytes(caches_.front().shape(), model_.heads, threads);
  const auto fit = [&](int64_t columns, std::initializer_list<Format> formats) {
    bytes = std::max(bytes, project_workspace_bytes(formats, columns, batch_, threads));
  };
  fit(model_.info.hidden, {model_.head.format()});
  for (const DecoderLayer& layer : model_.layers) {
    fit(model_.info.hidden,
        {layer.query.weights.format(), layer.key.weights.format(), layer.value.weights.format()});
    fit(mixed_.width, {layer.output.weights.format()});
    fit(model_.info.hidden, {layer.up.weights.format(), layer.gate.weights.format()});
    fit(model_.ffn, {layer.down.weights.format()});
  }
  workspace_ = arena_.allocate(bytes);
  workspace_threads_ = threads;
}

RowNorm DecoderState::row_norm(const Norm& norm) const {
  return {model_.norm, model_.eps, optional_row(norm.weight), optional_row(norm.bias)};
}

void DecoderState::embed(const Input& input, int64_t first, int64_t count) {
  const View x = residual_.rows({0, count});
  if (input.embeddings.absent()) {
    embedding(model_.embedding, input.ids.subspan(first, count), x, executor_);
  } else {
    const ConstView& given = input.embeddings;
    cast({row_at(given, first).data, given.dtype, x.shape, given.strides}, x, executor_);
  }

  if (model_.positions.rows() > 0) {
    std::iota(position_ids_.begin(), position_ids_.end(), static_cast<int32_t>(position()));
    const View learned(inner_.data, x.shape);
    embedding(model_.positions, position_ids_.first(count), learned, executor_);
    add(x, learned, x, executor_);
  }
  const DefaultFloatMode mode;
  for (int64_t token = 0; token < count; ++token) {
    fill_rope_table(position() + token, model_.rope_frequencies, model_.pairing,
                    &rope_tables_[token * rope_table_floats(model_.head_dim)]);
  }
}

void DecoderState::attend(const DecoderLayer& layer, KvCache& cache, int64_t count, Range needed) {
  const Range all{0, count};
  const RowNorm norm = row_norm(layer.attention_norm);
  const Projection qkv[] = {projection(layer.query, queries_.rows(all)),
                            projection(layer.key, keys_.rows(all)),
                            projection(layer.value, values_.rows(all))};
  project(residual_.rows(all), &norm, qkv, workspace_, executor_);

  const auto place = [&](const View& heads, const Norm& head_norm) {
    if (!head_norm.weight.empty())
      rms_norm(heads, optional_view(head_norm.weight), {model_.eps}, heads, executor_);
    if (layer.rotates) apply_rope_tables(rope_tables_.data(), model_.pairing, heads, heads, executor_);
  };
  const int64_t dim = model_.head_dim;
  place(queries_.heads(all, dim), layer.query_norm);
  place(keys_.heads(all, dim), layer.key_norm);
  cache.append(keys_.heads(all, dim), values_.heads(all, dim), executor_);

  cached_attention(queries_.heads(needed, dim), cache, {{}, layer.window}, mixed_.heads(needed, dim),
                   workspace_, executor_);
  const Projection output = projection(layer.output, residual_.rows(needed), Epilogue::add);
  project(mixed_.rows(needed), nullptr, {&output, 1}, workspace_, executor_);
}

void DecoderState::feed_forward(const DecoderLayer& layer, Range tokens) {
  const RowNorm norm = row_norm(layer.ffn_norm);
  const View x = residual_.rows(tokens), inner = inner_.rows(tokens);
  const bool gated = layer.gate.weights.rows() > 0;
  const Projection gate_and_up[] = {
      projection(layer.gate, inner),
      projection(layer.up, inner, gated ? Epilogue::gate : Epilogue::activate, model_.activation)};
  project(x, &norm, std::span(gate_and_up).last(gated ? 2 : 1), workspace_, executor_);
  const Projection down = projection(layer.down, x, Epilogue::add);
  project(inner, nullptr, {&down, 1}, workspace_, executor_);
}

void DecoderState::emit(Output output, Range tokens, float* out) {
  const View x = residual_.rows(tokens);
  const Norm& last = model_.final_norm;
  if (output == Output::logits) {
    const RowNorm norm = row_norm(last);
    const Projection head{model_.head, dense_row(nullptr), View(out, {x.shape[0], model_.info.vocabulary})};
    project(x, &norm, {&head, 1}, workspace_, executor_);
  } else if (model_.norm == NormKind::rms) {
    rms_norm(x, optional_view(last.weight), {model_.eps}, View(out, x.shape), executor_);
  } else {
    layer_norm(x, optional_view(last.weight), optional_view(last.bias), {model_.eps}, View(out, x.shape),
               executor_);
  }
}

void DecoderState::run(const Input& input, Output output, std::span<float> out, const Progress& progress) {
  const int64_t width = checked_width(model_.info, input, output, out), tokens = input.tokens();
  fit_workspace();

  const int64_t start = position(), layers = model_.info.layers,
                first_wanted = tokens - std::ssize(out) / width;
  try {
    for (int64_t first = 0; first < tokens; first += batch_) {
      const int64_t count = std::min(batch_, tokens - first);
      const Range wanted{std::clamp<int64_t>(first_wanted - first, 0, count), count};
      embed(input, first, count);
      for (int64_t layer = 0; layer < layers; ++layer) {
        // Of the last layer, other tokens need only their keys and values.
        const Range needed = layer + 1 == layers ? wanted : Range{0, count};
        attend(model_.layers[layer], caches_[layer], count, needed);
        feed_forward(model_.layers[layer], needed);
        if (progress)
          progress(static_cast<double>(first * layers + count * (layer + 1)) /
                   static_cast<double>(tokens * layers));
      }
      if (wanted.begin < count) emit(output, wanted, &out[(first + wanted.begin - first_wanted) * width]);
    }
  } catch (...) {
    rewind(start);
    throw;
  }
}

void DecoderState::rewind(int64_t position) {
  for (KvCache& cache : caches_) cache.rewind(position);
}

std::unique_ptr<SequenceState> Decoder::start(const SessionOptions& options, Executor& executor) const {
  return std::make_unique<DecoderState>(std::static_pointer_cast<const Decoder>(shared_from_this()), options,
                                        executor);
}

}  // namespace kernlet
