#include "models/decoder_state.h"

#include "core/require_memory.h"
#include "kernels/attention/cache.h"
#include "kernels/common/views.h"
#include "kernels/rope/table.h"
#include "kernlet/norm.h"

namespace kernlet {
namespace {

constexpr int64_t kDefaultContext = 4096;

}  // namespace

DecoderState::DecoderState(std::shared_ptr<const Decoder> decoder, const SessionOptions& options,
                           Executor& executor)
    : decoder_(std::move(decoder)), model_(*decoder_), executor_(executor) {
  const int64_t context = options.context.value_or(std::min(kDefaultContext, model_.info.trained_context));
  require(context >= 1 && context <= kMaxCacheCapacity, "session: a context of ", context,
          "; expected at least 1 and at most ", kMaxCacheCapacity);
  require(model_.positions.rows() == 0 || context <= model_.positions.rows(), "session: a context of ",
          context, "; this model has learned only ", model_.positions.rows(), " positions");
  const KvShape shape{model_.kv_heads, model_.head_dim, context, options.kv};
  // The limits on a shape keep one layer's bytes under 2^52, and more than 2^50 is refused anyway.
  require_memory(
      std::min(KvCache::storage_bytes(shape), int64_t{1} << 50) * model_.info.layers,
      text_of("session: a context of ", context, " tokens"),
      options.kv == KvType::int8 ? "choose a shorter one" : "choose a shorter one, or int8 for kv");
  for (size_t layer = 0; layer < model_.layers.size(); ++layer) caches_.emplace_back(shape);
  batch_ = std::min(kBatchTokens, context);
  residual_ = {arena_, batch_, model_.info.hidden_size};
  update_ = {arena_, batch_, model_.info.hidden_size};
  queries_ = {arena_, batch_, model_.heads * model_.head_dim};
  keys_ = {arena_, batch_, model_.kv_heads * model_.head_dim};
  values_ = {arena_, batch_, model_.kv_heads * model_.head_dim};
  mixed_ = {arena_, batch_, model_.heads * model_.head_dim};
  if (model_.experts > 0) {
    experts_.emplace(model_, batch_, arena_);
  } else {
    inner_ = {arena_, batch_, model_.ffn};
  }
  rope_tables_ = arena_.allocate_array<float>(batch_ * rope_table_floats(model_.head_dim));
  if (!model_.window_rope_frequencies.empty())
    window_rope_tables_ = arena_.allocate_array<float>(std::ssize(rope_tables_));
  position_ids_ = arena_.allocate_array<int32_t>(batch_);
  fit_workspace();
}

void DecoderState::fit_workspace() {
  const int threads = executor_.width();
  if (threads <= workspace_threads_) return;
  int64_t bytes = cached_attention_workspace_bytes(caches_.front().shape(), model_.heads, threads);
  const auto fit = [&](int64_t columns, std::initializer_list<Format> formats) {
    bytes = std::max(bytes, project_workspace_bytes(formats, columns, batch_, threads));
  };
  fit(model_.info.hidden_size, {model_.head.format()});
  for (const DecoderLayer& layer : model_.layers) {
    fit(model_.info.hidden_size,
        {layer.query.weights.format(), layer.key.weights.format(), layer.value.weights.format()});
    fit(model_.heads * model_.head_dim, {layer.output.weights.format()});
    fit(model_.info.hidden_size, {layer.router.format()});
    for (const FeedForward& ffn :
         layer.experts.empty() ? std::span(&layer.ffn, 1) : std::span(layer.experts)) {
      fit(model_.info.hidden_size, {ffn.up.weights.format(), ffn.gate.weights.format()});
      fit(model_.ffn, {ffn.down.weights.format()});
    }
  }
  workspace_ = arena_.allocate(bytes);
  workspace_threads_ = threads;
}

RowNorm DecoderState::row_norm(const Norm& norm) const {
  return {model_.norm, model_.eps, optional_row(norm.weight), optional_row(norm.bias)};
}

void DecoderState::embed(const Input& input, int64_t first, int64_t count, Owners owners) {
  for (int64_t token = 0; token < count; ++token)
    position_ids_[token] =
        static_cast<int32_t>(owners.empty() ? position() + token : owners[token]->position());
  const View x = residual_.rows({0, count});
  if (input.embeddings.absent()) {
    embedding(input.ids.subspan(first, count), model_.embedding, x, executor_);
    if (model_.embedding_scale != 1) multiply(x, ConstView(&model_.embedding_scale, Dims{}), x, executor_);
  } else {
    const ConstView& given = input.embeddings;
    cast({row_at(given, first).data, given.dtype, x.shape, given.strides}, x, executor_);
  }

  if (model_.positions.rows() > 0) {
    const View learned = update_.rows({0, count});
    embedding(position_ids_.first(count), model_.positions, learned, executor_);
    add(x, learned, x, executor_);
  }
  const DefaultFloatMode mode;
  for (int64_t token = 0; token < count; ++token) {
    const int64_t at = token * rope_table_floats(model_.head_dim);
    fill_rope_table(position_ids_[token], model_.rope_frequencies, model_.pairing, &rope_tables_[at]);
    if (!window_rope_tables_.empty())
      fill_rope_table(position_ids_[token], model_.window_rope_frequencies, model_.pairing,
                      &window_rope_tables_[at]);
  }
}

void DecoderState::attend(int64_t index, int64_t count, Range needed, Owners owners) {
  const DecoderLayer& layer = model_.layers[index];
  const Range all{0, count};
  const RowNorm norm = row_norm(layer.attention_norm);
  const Projection qkv[] = {projection(layer.query, queries_.rows(all)),
                            projection(layer.key, keys_.rows(all)),
                            projection(layer.value, values_.rows(all))};
  project(residual_.rows(all), &norm, qkv, model_.precision, workspace_, executor_);

  const int64_t dim = model_.head_dim;
  const float* tables =
      (layer.window && !window_rope_tables_.empty() ? window_rope_tables_ : rope_tables_).data();
  const auto place = [&](const TokenRows& projected, const Norm& own_norm) {
    const View heads = projected.heads(all, dim);
    if (!own_norm.weight.empty()) {
      const View x = std::ssize(own_norm.weight) == dim ? heads : projected.rows(all);
      rms_norm(x, optional_view(own_norm.weight), {model_.eps}, x, executor_);
    }
    if (layer.rotates) apply_rope_tables(tables, model_.pairing, heads, heads, executor_);
  };
  place(queries_, layer.query_norm);
  place(keys_, layer.key_norm);

  const auto mix_row = [&](int64_t row, Executor& executor) {
    mix(index, {row, row + 1}, {row, row + 1}, static_cast<DecoderState&>(*owners[row]), executor);
  };
  if (owners.empty()) {
    mix(index, all, needed, *this, executor_);
  } else if (count < 2 * int64_t{executor_.width()}) {
    for (int64_t row = 0; row < count; ++row) mix_row(row, executor_);
  } else {
    // Whole sequences go round, and need no merging.
    parallel_for(executor_, executor_.width(), count, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) mix_row(row, this_thread());
    });
  }
  add_to_residual(mixed_.rows(needed), layer.output, layer.attention_post_norm, needed);
}

void DecoderState::mix(int64_t index, Range appended, Range needed, DecoderState& owner,
                       Executor& executor) const {
  const int64_t dim = model_.head_dim;
  KvCache& cache = owner.caches_[index];
  cache.append(keys_.heads(appended, dim), values_.heads(appended, dim), executor);
  cached_attention(queries_.heads(needed, dim), cache, {model_.attention_scale, model_.layers[index].window},
                   mixed_.heads(needed, dim), owner.workspace_, executor);
}

void DecoderState::feed_forward(const DecoderLayer& layer, Range tokens) {
  if (experts_) return experts_->run(layer, residual_.rows(tokens), workspace_, executor_);
  const RowNorm norm = row_norm(layer.ffn_norm);
  project_up(residual_.rows(tokens), &norm, layer.ffn, model_, inner_.rows(tokens), workspace_, executor_);
  add_to_residual(inner_.rows(tokens), layer.ffn.down, layer.ffn_post_norm, tokens);
}

void DecoderState::add_to_residual(const ConstView& x, const Dense& dense, const Norm& post_norm,
                                   Range tokens) {
  const View residual = residual_.rows(tokens), update = update_.rows(tokens);
  const bool is_direct = post_norm.weight.empty();
  const Projection product =
      is_direct ? projection(dense, residual, Epilogue::add) : projection(dense, update);
  project(x, nullptr, {&product, 1}, model_.precision, workspace_, executor_);
  if (is_direct) return;
  rms_norm(update, optional_view(post_norm.weight), {model_.eps}, update, executor_);
  add(residual, update, residual, executor_);
}

void DecoderState::emit(Output output, Range tokens, float* out) {
  const View x = residual_.rows(tokens);
  const Norm& last = model_.final_norm;
  if (output == Output::logits) {
    const RowNorm norm = row_norm(last);
    const Projection head{model_.head, dense_row(nullptr), View(out, {x.shape[0], model_.info.vocab_size})};
    project(x, &norm, {&head, 1}, model_.precision, workspace_, executor_);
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
      embed(input, first, count, {});
      for (int64_t layer = 0; layer < layers; ++layer) {
        // Of the last layer, other tokens need only their keys and values.
        const Range needed = layer + 1 == layers ? wanted : Range{0, count};
        attend(layer, count, needed, {});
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

void DecoderState::step(std::span<SequenceState* const> sequences, std::span<const int32_t> ids,
                        std::span<float> logits) {
  fit_workspace();
  for (int64_t first = 0; first < std::ssize(ids); first += batch_) {
    const Range all{0, std::min(batch_, std::ssize(ids) - first)};
    const Owners owners = sequences.subspan(first, all.end);
    embed({ids}, first, all.end, owners);
    for (int64_t layer = 0; layer < model_.info.layers; ++layer) {
      attend(layer, all.end, all, owners);
      feed_forward(model_.layers[layer], all);
    }
    emit(Output::logits, all, &logits[first * model_.info.vocab_size]);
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
