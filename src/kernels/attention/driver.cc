#include <cmath>
#include <cstring>

#include "core/arena.h"
#include "kernels/attention/cache.h"
#include "kernels/common/views.h"

namespace kernlet {
namespace {

// A row is one query head of one token. This many rows meet each chunk while it is in L1 or L2, so
// a long context is read from further out once for every eight tiles.
constexpr int64_t kBlockRows = 8 * int64_t{kAttentionTileRows};

constexpr int64_t kMaxQueryHeads = 1024;

// Scaled queries, running partials, and one tile's new partials.
int64_t scratch_floats(int64_t padded_dim) {
  return kBlockRows * padded_dim + (kBlockRows + kAttentionTileRows) * partial_floats(padded_dim);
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
        rows_(queries.shape[0] * group_),
        attend_(loops_.types[static_cast<int>(cache.shape().type)].attend) {
    const int64_t least = cached_attention_workspace_bytes(cache.shape(), queries.shape[1], 1);
    require(std::ssize(workspace) >= least, "cached_attention: a workspace of ", workspace.size(),
            " bytes; expected at least ", least);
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
    record_path("cached_attention", name(cache_.shape().type).data(), loops_.target,
                splits                   ? "decode-split"
                : queries_.shape[0] == 1 ? "decode"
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
    float* partials;
    KeyRange ranges[kBlockRows];
  };

  static Chunks chunks_of(KeyRange keys) { return {keys.begin / kChunkKeys, ceil_div(keys.end, kChunkKeys)}; }
  static int tile_rows(const Block& block, int64_t row) {
    return static_cast<int>(smaller(kAttentionTileRows, block.rows - row));
  }
  int64_t partial_stride() const { return partial_floats(padded_dim_); }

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
    block.partials = block.running + kBlockRows * partial_stride();
    for (int64_t row = 0; row < block.rows; ++row) {
      block.ranges[row] = keys_seen(first_row + row);
      loops_.load_query(row_at(queries_, view_row(block, row)), dim_, scale_,
                        block.queries + row * padded_dim_);
      std::memset(block.running + row * partial_stride() + padded_dim_, 0, sizeof(PartialTotals));
    }
    return block;
  }

  void finish(const Block& block) const {
    for (int64_t row = 0; row < block.rows; ++row) {
      loops_.finish(block.running + row * partial_stride(), dim_, padded_dim_,
                    row_at(out_, view_row(block, row)));
    }
  }

  void run_block(const Block& block) const {
    const CacheHead head = CacheAccess::head(cache_, block.head);
    const Chunks chunks = chunks_of({block.ranges[0].begin, block.ranges[block.rows - 1].end});
    for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      for (int64_t row = 0; row < block.rows; row += kAttentionTileRows) {
        const int rows = tile_rows(block, row);
        const Chunks seen = chunks_of({block.ranges[row].begin, block.ranges[row + rows - 1].end});
        if (chunk < seen.begin || chunk >= seen.end) continue;
        attend_(head, chunk, block.queries + row * padded_dim_, block.ranges + row, rows, block.partials);
        loops_.merge(block.partials, rows, padded_dim_, block.running + row * partial_stride());
      }
    }
    finish(block);
  }

  // One token: threads share out every head's chunks, and then each head's are merged.
  void run_split(Chunks chunks, int team, Executor& executor) const {
    const int64_t heads = cache_.shape().heads, count = chunks.count();
    const auto partials_of = [&](int64_t unit, int64_t row) {
      return shared_ + (unit * rows_ + row) * partial_stride();
    };
    parallel_for(executor, team, heads * count, [&](int64_t unit, int64_t end, int task) {
      while (unit < end) {
        const Block block = block_at(unit / count, 0, task);
        const CacheHead head = CacheAccess::head(cache_, block.head);
        for (; unit < smaller(end, (block.head + 1) * count); ++unit) {
          for (int64_t row = 0; row < rows_; row += kAttentionTileRows) {
            attend_(head, chunks.begin + unit % count, block.queries + row * padded_dim_, block.ranges + row,
                    tile_rows(block, row), partials_of(unit, row));
          }
        }
      }
    });
    const int merging_team = team_size(executor, heads * rows_ * count * padded_dim_, slots_);
    parallel_for(executor, merging_team, heads, [&](int64_t begin, int64_t end, int task) {
      for (int64_t head = begin; head < end; ++head) {
        const Block block = block_at(head, 0, task);
        for (int64_t unit = head * count; unit < (head + 1) * count; ++unit) {
          loops_.merge(partials_of(unit, 0), static_cast<int>(rows_), padded_dim_, block.running);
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
  decltype(AttentionLoops::ForType::attend) attend_;
  float* shared_;
  float* scratch_;
  int64_t slots_;
};

}  // namespace

int64_t cached_attention_workspace_bytes(const KvShape& shape, int64_t query_heads, int threads) {
  require_valid(shape);
  require_heads(shape, query_heads);
  require(threads >= 1, "cached_attention: ", threads, " threads; expected at least 1");
  const int64_t floats =
      shared_floats(shape, query_heads) + threads * scratch_floats(round_up(shape.head_dim, kLanes));
  return floats * int64_t{sizeof(float)} + kAlignment;
}

void cached_attention(const ConstView& queries, const KvCache& cache, const AttentionOptions& options,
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
