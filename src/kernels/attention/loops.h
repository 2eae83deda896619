#pragma once

#include "core/arithmetic.h"
#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"

namespace kernlet {

// Keys form chunks of this many at absolute positions. Each chunk gets its own maximum, sum and
// output, and chunks are merged in order, so neither batching nor threads can change a bit. At 128
// the merge is under 2% of a chunk's work, and a chunk of f16 keys and values is 32 KB at 64 wide.
inline constexpr int64_t kChunkKeys = 128;

// The most query rows that meet a chunk together.
inline constexpr int kAttentionTileRows = 6;

// One head's share of the cache.
struct CacheHead {
  void* keys;           // [position / 16][dim][position % 16], so that a lane owns a key
  void* values;         // [position][padded_dim]
  float* key_scales;    // for int8: [position]
  float* value_scales;  // likewise
  int64_t dim;
  int64_t padded_dim;  // a multiple of 16
};

// The keys that a query sees.
struct KeyRange {
  int64_t begin;
  int64_t end;
};

// A softmax over some of a query's keys is `padded_dim` weighted sums of values, followed by this.
struct PartialTotals {
  float highest_score;
  float weight_sum;
};

[[gnu::always_inline]] constexpr int64_t partial_floats(int64_t padded_dim) { return padded_dim + kLanes; }

struct AttentionLoops {
  struct ForType {
    void (*append)(const CacheHead& head, int64_t position, Row key, Row value);
    // The partials of up to kAttentionTileRows queries, [row][padded_dim], over one chunk. A row that
    // sees none of the chunk gets a weight_sum of 0.
    void (*attend)(const CacheHead& head, int64_t chunk, const float* queries, const KeyRange* ranges,
                   int rows, float* partials);
  };

  Target target;
  ForType types[3];  // by KvType
  void (*load_query)(Row query, int64_t dim, float scale, float* scaled);
  // Folds partials into the running ones, which start with a weight_sum of 0.
  void (*merge)(const float* partials, int rows, int64_t padded_dim, float* running);
  void (*finish)(const float* running, int64_t dim, int64_t padded_dim, Row out);
};

}  // namespace kernlet
