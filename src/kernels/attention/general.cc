// attention(), on keys and values in the caller's own layout.

#include <cmath>

#include "core/arena.h"
#include "kernels/attention/arguments.h"
#include "kernels/attention/loops.h"
#include "kernels/common/views.h"
#include "kernels/copy/loops.h"

namespace kernlet {
namespace {

// A row is one query head of one token. A block of them shares each chunk's transpose, which at this many is
// under 2% of their work. Threads may need smaller blocks.
constexpr int64_t kMaxBlockRows = 48 * int64_t{kAttentionTileRows};
constexpr int64_t kMinBlockRows = 8 * int64_t{kAttentionTileRows};

// Up to this many rows for each key head read the keys where they lie.
constexpr int64_t kBurstRows = 8;

// Where all the heads together have under half this many rows, their keys are cut into spans that threads can
// share. The shape alone decides how, so that threads change no bit.
constexpr int64_t kMaxSpanRows = 128;

// A thread's memory, in floats.
struct ScratchLayout {
  ScratchLayout(int64_t key_width, int64_t value_width)
      : key_dim(round_up(key_width, kLanes)),
        value_dim(round_up(value_width, kLanes)),
        partials(kMaxBlockRows * key_dim),
        keys(partials + kMaxBlockRows * partial_floats(value_dim)),
        values(keys + kChunkKeys * key_dim),
        staged(values + kChunkKeys * value_dim),
        total(staged + kLanes * key_dim) {}

  int64_t shared() const { return kMaxSpanRows * partial_floats(value_dim); }

  int64_t key_dim, value_dim;
  int64_t partials, keys, values, staged, total;
};

// [tokens, width] of one head.
template <class Void>
Matrix head_of(const BasicView<Void>& view, int64_t sequence, int64_t head) {
  return {as_operand(view.data) +
              (sequence * view.strides[0] + head * view.strides[1]) * element_bytes(view.dtype),
          view.strides[2], view.strides[3], view.dtype};
}

ConstView broadcast_mask(const ConstView& mask) {
  if (mask.absent()) return mask;
  ConstView full(mask.data, mask.dtype, {1, 1, 1, 1}, {0, 0, 0, 0});
  for (int axis = 0; axis < 4; ++axis) full.strides[axis] = broadcast_stride(mask, axis, 4);
  return full;
}

class GeneralAttention {
 public:
  GeneralAttention(const ConstView& q, const ConstView& k, const ConstView& v,
                   const AttentionOptions& options, const View& out, Workspace workspace)
      : q_(q),
        k_(k),
        v_(v),
        options_(options),
        out_(out),
        mask_(broadcast_mask(options.mask)),
        layout_(k.shape[3], v.shape[3]),
        group_(q.shape[1] / k.shape[1]),
        rows_(q.shape[2] * group_),
        heads_(k.shape[0] * k.shape[1]),
        scale_(options.scale.value_or(1.0F / std::sqrt(static_cast<float>(k.shape[3])))),
        dots_(rows_ <= kBurstRows && has_whole_vectors(k)),
        // Many rows would each widen a half type again.
        values_in_place_(has_whole_vectors(v) && (v.dtype == DType::f32 || rows_ <= 2 * kBurstRows)) {
    const std::span<std::byte> memory = aligned_part(workspace);
    shared_ = reinterpret_cast<float*>(memory.data());
    slots_ = (std::ssize(memory) / int64_t{sizeof(float)} - layout_.shared()) / layout_.total;
  }

  void run(Executor& executor) const {
    const int64_t keys = smaller(k_.shape[2], options_.window.value_or(k_.shape[2])),
                  widths = layout_.key_dim + layout_.value_dim;
    // About 24 multiplications a cycle.
    const int team = static_cast<int>(
        smaller(slots_, team_size_moving(executor, heads_ * keys * widths * element_bytes(k_.dtype),
                                         heads_ * rows_ * keys * widths / 24)));
    const int64_t spans = smaller(ceil_div(keys, kChunkKeys) / 2, kMaxSpanRows / (heads_ * rows_));
    record_path("attention", type_name(q_.dtype), loops_.target,
                !dots_             ? (spans > 1 ? "prefill-split" : "prefill")
                : q_.shape[2] == 1 ? (spans > 1 ? "decode-split" : "decode")
                                   : (spans > 1 ? "burst-split" : "burst"));
    if (spans > 1) return run_spans(spans, team, executor);

    const int64_t wanted =
        team == 1 ? 1 : smaller(ceil_div(4 * int64_t{team}, heads_), ceil_div(rows_, kMinBlockRows));
    const int64_t block_rows =
        round_up(ceil_div(rows_, larger(wanted, ceil_div(rows_, kMaxBlockRows))), kAttentionTileRows);
    const int64_t blocks = ceil_div(rows_, block_rows);
    parallel_shares(executor, team, heads_ * blocks, [&](int64_t begin, int64_t end, int task) {
      for (int64_t unit = begin; unit < end; ++unit) {
        // The last blocks see the most keys, so they go first.
        const int64_t first_row = (blocks - 1 - unit % blocks) * block_rows;
        const Block block(*this, unit / blocks, first_row, smaller(block_rows, rows_ - first_row), task);
        float* partials = block.scratch + layout_.partials;
        attend(block, 0, 1, partials);
        finish(unit / blocks, first_row, block.rows, partials);
      }
    });
  }

 private:
  // Rows of one key head, with their queries loaded.
  struct Block {
    Block(const GeneralAttention& call, int64_t index, int64_t first_row, int64_t count, int task)
        : sequence(index / call.k_.shape[1]),
          head(index % call.k_.shape[1]),
          rows(count),
          scratch(call.shared_ + call.layout_.shared() + task * call.layout_.total) {
      const int64_t length = valid_keys(call.options_.lengths, sequence, call.k_.shape[2]);
      call.for_each_head(
          index, first_row, rows, [&](int64_t query_head, int64_t first, int64_t token, int64_t tokens) {
            call.loops_.load_rows(head_of(call.q_, sequence, query_head).from(token, 0), tokens,
                                  call.q_.shape[3], call.scale_, scratch + first * call.layout_.key_dim,
                                  call.group_);
            for (int64_t i = 0; i < tokens; ++i)
              ranges[first + i * call.group_] = call.keys_seen(token + i, length);
            for (int64_t i = 0; i < tokens && !call.mask_.absent(); ++i)
              masks[first + i * call.group_] = head_of(call.mask_, sequence, query_head).row(token + i);
          });
    }

    int64_t sequence;
    int64_t head;
    int64_t rows;
    float* scratch;
    KeyRange ranges[kMaxBlockRows];
    Row masks[kMaxBlockRows];
  };

  static bool has_whole_vectors(const ConstView& view) {
    return view.strides[3] == 1 && view.shape[3] % kLanes == 0;
  }

  // Calls body(query head, its first row, that row's token, how many tokens) for each head that has any of
  // the rows.
  template <class Body>
  void for_each_head(int64_t index, int64_t first_row, int64_t rows, const Body& body) const {
    for (int64_t row = 0; row < smaller(group_, rows); ++row)
      body(index % k_.shape[1] * group_ + (first_row + row) % group_, row, (first_row + row) / group_,
           ceil_div(rows - row, group_));
  }

  KeyRange keys_seen(int64_t token, int64_t length) const {
    if (!options_.causal && !options_.window) return {0, length};
    // Past any tensor's size, and far from overflow.
    constexpr int64_t kFar = int64_t{1} << 60;
    const int64_t end =
        token + 1 + std::clamp(options_.causal_offset.value_or(length - q_.shape[2]), -kFar, kFar);
    const int64_t begin = options_.window ? end - smaller(*options_.window, 2 * kFar) : 0;
    return {std::clamp<int64_t>(begin, 0, length), std::clamp<int64_t>(end, 0, length)};
  }

  // The keys from `first` on in tiles of 16, as a cache has them.
  void transpose_keys(Matrix keys, int64_t count, float* scratch) const {
    const int64_t dim = k_.shape[3];
    for (int64_t first = 0; first < count; first += kLanes) {
      Matrix tile = keys.from(first, 0);
      const int64_t present = smaller(kLanes, count - first);
      float* to = scratch + layout_.keys + first * dim;
      if (keys.dtype != DType::f32) {
        loops_.load_rows(tile, present, dim, 1, scratch + layout_.staged, 1);
        tile = {reinterpret_cast<std::byte*>(scratch + layout_.staged), layout_.key_dim, 1, DType::f32};
      }
      // Stale lanes are never used, but a denormal in one would stall some CPUs.
      if (present < kLanes) std::fill_n(to, kLanes * dim, 0.0F);
      copies_.copy(tile.transposed(), {reinterpret_cast<std::byte*>(to), kLanes, 1, DType::f32}, dim,
                   present);
    }
  }

  Chunk prepare_chunk(const Block& block, int64_t first, int64_t count) const {
    const Matrix keys = head_of(k_, block.sequence, block.head).from(first, 0),
                 values = head_of(v_, block.sequence, block.head).from(first, 0);
    Chunk chunk{first,
                loops_.score_rows[static_cast<int>(keys.dtype)],
                keys.data,
                keys.row_stride,
                k_.shape[3],
                loops_.mix_rows[static_cast<int>(values.dtype)],
                values.data,
                values.row_stride,
                layout_.value_dim,
                nullptr,
                nullptr};
    if (!dots_) {
      transpose_keys(keys, count, block.scratch);
      chunk.score = loops_.score_transposed;
      chunk.keys = block.scratch + layout_.keys;
    }
    if (!values_in_place_) {
      loops_.load_rows(values, count, v_.shape[3], 1, block.scratch + layout_.values, 1);
      chunk.mix = loops_.mix_rows[static_cast<int>(DType::f32)];
      chunk.values = block.scratch + layout_.values;
      chunk.value_stride = layout_.value_dim;
    }
    return chunk;
  }

  // Only where a head's rows follow each other is the next chunk one run.
  static Ahead next_chunk(const ConstView& view, const Block& block, int64_t index, int64_t tiles) {
    const Matrix chunk = head_of(view, block.sequence, block.head).from(index * kChunkKeys, 0);
    if (chunk.column_stride != 1 || chunk.row_stride != view.shape[3]) return {chunk.data, 0, 0};
    return next_chunk_after(chunk.data, view.shape[3], element_bytes(view.dtype), tiles);
  }

  // The partials of a block over one of `spans` equal runs of the chunks that it sees.
  void attend(const Block& block, int64_t span, int64_t spans, float* partials) const {
    loops_.clear(partials, block.rows, layout_.value_dim);
    const int64_t tiles = ceil_div(block.rows, kAttentionTileRows);
    const int64_t end = block.ranges[block.rows - 1].end, first = block.ranges[0].begin / kChunkKeys,
                  chunks = ceil_div(end, kChunkKeys) - first;
    for (int64_t index = first + chunks * span / spans; index < first + chunks * (span + 1) / spans;
         ++index) {
      const int64_t count = smaller(kChunkKeys, end - index * kChunkKeys);
      if (!mask_.absent() && loops_.hides(block.masks, block.rows, index * kChunkKeys, count)) continue;
      const Chunk chunk = prepare_chunk(block, index * kChunkKeys, count);
      const Ahead keys = next_chunk(k_, block, index, tiles), values = next_chunk(v_, block, index, tiles);
      for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
        // A few rows are split evenly, since a thin tile waits on its loads.
        const int64_t rows = tiles <= 3 ? ceil_div(block.rows - row, tiles - tile)
                                        : smaller(kAttentionTileRows, block.rows - row);
        loops_.attend(chunk, {static_cast<int>(rows), block.scratch + row * layout_.key_dim,
                              block.ranges + row, mask_.absent() ? nullptr : block.masks + row,
                              options_.softcap, partials + row * partial_floats(layout_.value_dim),
                              share_of(keys, k_.shape[3], tile), share_of(values, v_.shape[3], tile)});
        row += rows;
      }
    }
  }

  void finish(int64_t index, int64_t first_row, int64_t rows, const float* partials) const {
    const int64_t sequence = index / k_.shape[1];
    for_each_head(index, first_row, rows,
                  [&](int64_t query_head, int64_t first, int64_t token, int64_t tokens) {
                    loops_.finish(partials + first * partial_floats(layout_.value_dim), group_, tokens,
                                  v_.shape[3], head_of(out_, sequence, query_head).from(token, 0));
                  });
  }

  void run_spans(int64_t spans, int team, Executor& executor) const {
    const auto partials_of = [&](int64_t unit) {
      return shared_ + unit * rows_ * partial_floats(layout_.value_dim);
    };
    parallel_shares(executor, team, heads_ * spans, [&](int64_t unit, int64_t end, int task) {
      while (unit < end) {
        const int64_t index = unit / spans;
        const Block block(*this, index, 0, rows_, task);
        for (; unit < smaller(end, (index + 1) * spans); ++unit)
          attend(block, unit % spans, spans, partials_of(unit));
      }
    });
    for (int64_t index = 0; index < heads_; ++index) {
      for (int64_t span = 1; span < spans; ++span)
        loops_.merge(partials_of(index * spans + span), rows_, layout_.value_dim, partials_of(index * spans));
      finish(index, 0, rows_, partials_of(index * spans));
    }
  }

  const AttentionLoops& loops_ = active_loops<AttentionLoops>();
  const CopyLoops& copies_ = active_loops<CopyLoops>();
  const ConstView &q_, &k_, &v_;
  const AttentionOptions& options_;
  const View& out_;
  ConstView mask_;
  ScratchLayout layout_;
  int64_t group_;  // query heads for each key head
  int64_t rows_;   // of each key head
  int64_t heads_;  // of the keys, in the whole batch
  float scale_;
  bool dots_;
  bool values_in_place_;
  float* shared_;
  int64_t slots_;
};

}  // namespace

int64_t attention_workspace_bytes(int64_t key_width, int64_t value_width, int threads) {
  require(key_width >= 1 && value_width >= 0 && larger(key_width, value_width) <= kMaxAttentionWidth,
          "attention: keys of width ", key_width, " and values of width ", value_width, "; expected 1 to ",
          kMaxAttentionWidth);
  require_threads("attention", threads);
  const ScratchLayout layout(key_width, value_width);
  return (layout.shared() + threads * layout.total) * int64_t{sizeof(float)} + kAlignment;
}

void attention(const ConstView& q, const ConstView& k, const ConstView& v, const AttentionOptions& options,
               const View& out, Workspace workspace, Executor& executor) {
  const DefaultFloatMode mode;
  check_attention(q, k, v, options, out);
  require_workspace("attention", workspace, attention_workspace_bytes(k.shape[3], v.shape[3], 1));
  if (out.shape.product() > 0) GeneralAttention(q, k, v, options, out, workspace).run(executor);
}

}  // namespace kernlet
