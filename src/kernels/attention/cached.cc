#include <cmath>

#include "core/arena.h"
#include "kernels/attention/cache.h"
#include "kernels/common/views.h"

namespace kernlet {
namespace {

// A row is one query head of one token. This many rows meet each chunk while it is in L1 or L2, so
// a long context is read from further out once for every eight tiles.
constexpr int64_t kBlockRows = 8 * int64_t{kAttentionTileRows};

constexpr int64_t kMaxQueryHeads = 1024;

// Scaled queries, running partials, and a widened chunk.
int64_t scratch_floats(int64_t padded_dim) {
  return kBlockRows * padded_dim + kBlockRows * partial_floats(padded_dim) +
         (kWidensChunks ? 2 * kChunkKeys * padded_dim : 0);
}

// Decode keeps every chunk's partials, to merge them in order afterwards.
int64_t shared_floats(const KvShape& shape, int64_t query_heads) {
  return query_heads * ceil_div(shape.capacity, kChunkKeys) *
         partial_floats(round_up(shape.head_dim, kLanes));
}

void require_heads(const KvShape& shape, int64_t query_heads) {
  require(query_heads >= 1 && query_heads <= kMaxQueryHeads && query_heads % shape.heads == 0,
          "cached_attention: ", query_heads, " query heads; expected a multiple of the cache's ", shape.heads,
          ", up to ", kMaxQueryHeads);
}

class Attention {
 public:
  Attention(const ConstView& queries, const KvCache& cache, float scale, int64_t window, const View& out,
            Workspace workspace)
      : queries_(queries),
        cache_(cache),
        out_(out),
        scale_(scale),
        window_(window),
        dim_(cache.shape().head_dim),
        padded_dim_(round_up(dim_, kLanes)),
        group_(queries.shape[1] / cache.shape().heads),
        rows_(queries.shape[0] * group_) {
    require_workspace("cached_attention", workspace,
                      cached_attention_workspace_bytes(cache.shape(), queries.shape[1], 1));
    const std::span<std::byte> memory = aligned_part(workspace);
    const int64_t shared = shared_floats(cache.shape(), queries.shape[1]);
    shared_ = reinterpret_cast<float*>(memory.data());
    scratch_ = shared_ + shared;
    slots_ = (std::ssize(memory) / int64_t{sizeof(float)} - shared) / scratch_floats(padded_dim_);
  }

  void run(Executor& executor) const {
    const int64_t heads = cache_.shape().heads;
    const KeyRange last = keys_seen(rows_ - 1);
    // Two products for each key, at about 12 multiplications a cycle.
    const int team = team_size(executor, heads * rows_ * (last.end - last.begin) * dim_ / 6, slots_);
    const Chunks chunks = chunks_of(last);
    // Whole heads balance well enough only where there are several for each thread.
    const bool splits = queries_.shape[0] == 1 && rows_ <= kBlockRows && team > 1 && chunks.count() > 1 &&
                        heads < 4 * int64_t{team};
    record_path("cached_attention", name(cache_.shape().kv).data(), loops_.target,
                splits                   ? "decode-split"
                : queries_.shape[0] == 1 ? "decode"
                : widens(rows_)          ? "prefill-widened"
                                         : "prefill");
    if (splits) return run_split(chunks, team, executor);

    // The last blocks see the most keys, so they go first.
    const int64_t blocks = ceil_div(rows_, kBlockRows);
    parallel_for(executor, team, heads * blocks, [&](int64_t begin, int64_t end, int task) {
      for (int64_t unit = begin; unit < end; ++unit) {
        run_block(block_at(unit / blocks, (blocks - 1 - unit % blocks) * kBlockRows, task));
      }
    });
  }

 private:
  struct Chunks {
    int64_t begin;
    int64_t end;
    int64_t count() const { return end - begin; }
  };

  // Rows of one key head, with their scratch.
  struct Block {
    int64_t head;
    int64_t first_row;
    int64_t rows;
    float* queries;
    float* running;
    KeyRange ranges[kBlockRows];
  };

  static Chunks chunks_of(KeyRange keys) { return {keys.begin / kChunkKeys, ceil_div(keys.end, kChunkKeys)}; }
  static int tile_rows(const Block& block, int64_t row) {
    return static_cast<int>(smaller(kAttentionTileRows, block.rows - row));
  }
  int64_t partial_stride() const { return partial_floats(padded_dim_); }

  bool widens(int64_t rows) const {
    return kWidensChunks && rows > 2 * int64_t{kAttentionTileRows} && cache_.shape().kv != KvType::f32;
  }

  void widen(const Block& block, Chunk& chunk) const {
    const int64_t count = smaller(kChunkKeys, round_up(cache_.length(), kLanes) - chunk.first_key);
    float *keys = block.running + kBlockRows * partial_stride(), *values = keys + kChunkKeys * padded_dim_;
    loops_.widen(cache_.shape().kv, chunk.keys, count * dim_, keys);
    loops_.widen(cache_.shape().kv, chunk.values, count * padded_dim_, values);
    chunk.keys = keys;
    chunk.values = values;
    chunk.score = loops_.score_tiles[static_cast<int>(KvType::f32)];
    chunk.mix = loops_.mix_cached[static_cast<int>(KvType::f32)];
  }

  KeyRange keys_seen(int64_t row) const {
    const int64_t end = cache_.length() - queries_.shape[0] + row / group_ + 1;
    return {larger(0, end - window_), end};
  }

  int64_t view_row(const Block& block, int64_t row) const {
    return (block.first_row + row) / group_ * queries_.shape[1] + block.head * group_ +
           (block.first_row + row) % group_;
  }

  Block block_at(int64_t head, int64_t first_row, int task) const {
    Block block;
    block.head = head;
    block.first_row = first_row;
    block.rows = smaller(kBlockRows, rows_ - first_row);
    block.queries = scratch_ + task * scratch_floats(padded_dim_);
    block.running = block.queries + kBlockRows * padded_dim_;
    for (int64_t row = 0; row < block.rows; ++row) {
      block.ranges[row] = keys_seen(first_row + row);
      loops_.load_rows(as_plane(row_at(queries_, view_row(block, row))), 1, dim_, scale_,
                       block.queries + row * padded_dim_, 1);
    }
    loops_.clear(block.running, block.rows, padded_dim_);
    return block;
  }

  void finish(const Block& block) const {
    for (int64_t row = 0; row < block.rows; ++row) {
      loops_.finish(block.running + row * partial_stride(), 1, 1, dim_,
                    as_plane(row_at(out_, view_row(block, row))));
    }
  }

  // Folds a chunk into the partials of a block's rows.
  void attend(const Block& block, const CacheHead& head, int64_t index, float* partials) const {
    const KvType type = cache_.shape().kv;
    const int64_t first = index * kChunkKeys, size = element_bytes(type);
    const bool is_scaled = type == KvType::int8;
    Chunk chunk{first,
                loops_.score_tiles[static_cast<int>(type)],
                static_cast<const std::byte*>(head.keys) + first * dim_ * size,
                0,
                dim_,
                loops_.mix_cached[static_cast<int>(type)],
                static_cast<const std::byte*>(head.values) + first * padded_dim_ * size,
                padded_dim_,
                padded_dim_,
                is_scaled ? head.key_scales + first : nullptr,
                is_scaled ? head.value_scales + first : nullptr};
    const int64_t tiles = ceil_div(block.rows, kAttentionTileRows);
    const Ahead keys = next_chunk_after(chunk.keys, dim_, size, tiles),
                values = next_chunk_after(chunk.values, padded_dim_, size, tiles);
    if (widens(block.rows)) widen(block, chunk);
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile, row += kAttentionTileRows) {
      loops_.attend(chunk, {tile_rows(block, row), block.queries + row * padded_dim_, block.ranges + row,
                            nullptr, 0, partials + row * partial_stride(), share_of(keys, dim_, tile),
                            share_of(values, padded_dim_, tile)});
    }
  }

  void run_block(const Block& block) const {
    const CacheHead head = CacheAccess::head(cache_, block.head);
    const Chunks chunks = chunks_of({block.ranges[0].begin, block.ranges[block.rows - 1].end});
    for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) attend(block, head, chunk, block.running);
    finish(block);
  }

  // One token: threads share out every head's chunks, and then each head's are merged.
  void run_split(Chunks chunks, int team, Executor& executor) const {
    const int64_t heads = cache_.shape().heads, count = chunks.count();
    const auto partials_of = [&](int64_t unit) { return shared_ + unit * rows_ * partial_stride(); };
    parallel_for(executor, team, heads * count, [&](int64_t unit, int64_t end, int task) {
      while (unit < end) {
        const Block block = block_at(unit / count, 0, task);
        const CacheHead head = CacheAccess::head(cache_, block.head);
        for (; unit < smaller(end, (block.head + 1) * count); ++unit) {
          loops_.clear(partials_of(unit), rows_, padded_dim_);
          attend(block, head, chunks.begin + unit % count, partials_of(unit));
        }
      }
    });
    const int merging_team = team_size(executor, heads * rows_ * count * padded_dim_, slots_);
    parallel_for(executor, merging_team, heads, [&](int64_t begin, int64_t end, int task) {
      for (int64_t head = begin; head < end; ++head) {
        const Block block = block_at(head, 0, task);
        for (int64_t unit = head * count; unit < (head + 1) * count; ++unit) {
          loops_.merge(partials_of(unit), rows_, padded_dim_, block.running);
        }
        finish(block);
      }
    });
  }

  const AttentionLoops& loops_ = active_loops<AttentionLoops>();
  const ConstView& queries_;
  const KvCache& cache_;
  const View& out_;
  float scale_;
  int64_t window_;
  int64_t dim_;
  int64_t padded_dim_;
  int64_t group_;  // query heads for each key head
  int64_t rows_;   // of each key head
  float* shared_;
  float* scratch_;
  int64_t slots_;
};

}  // namespace

int64_t cached_attention_workspace_bytes(const KvShape& shape, int64_t query_heads, int threads) {
  require_valid(shape);
  require_heads(shape, query_heads);
  require_threads("cached_attention", threads);
  const int64_t floats =
      shared_floats(shape, query_heads) + threads * scratch_floats(round_up(shape.head_dim, kLanes));
  return floats * int64_t{sizeof(float)} + kAlignment;
}

void cached_attention(const ConstView& queries, const KvCache& cache, const CachedAttentionOptions& options,
                      const View& out, Workspace workspace, Executor& executor) {
  const KvShape& shape = cache.shape();
  require_valid("cached_attention", "queries", queries);
  require(queries.rank() == 3 && queries.shape[2] == shape.head_dim, "cached_attention: queries have shape ",
          queries.shape, "; expected [tokens, heads, ", shape.head_dim, "]");
  require_heads(shape, queries.shape[1]);
  require(queries.shape[0] <= cache.length(), "cached_attention: ", queries.shape[0],
          " queries, but the cache holds ", cache.length(), " tokens; append their keys and values first");
  require_output("cached_attention", out, queries.shape);
  const int64_t window = options.window.value_or(shape.capacity);
  require(window >= 1, "cached_attention: a window of ", window, "; expected at least 1");

  const DefaultFloatMode mode;
  const float scale = options.scale.value_or(1.0F / std::sqrt(static_cast<float>(shape.head_dim)));
  require(std::isfinite(scale), "cached_attention: a scale of ", scale, "; expected a finite number");
  if (queries.shape[0] > 0) Attention(queries, cache, scale, window, out, workspace).run(executor);
}

}  // namespace kernlet
