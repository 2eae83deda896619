#pragma once

#include "core/arithmetic.h"
#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"
#include "kernlet/attention.h"

namespace kernlet {

// Keys form chunks of this many at absolute positions. Each chunk gets its own maximum, sum and
// output, and chunks are merged in order, so neither batching nor threads can change a bit. At 128
// the merge is under 2% of a chunk's work, and a chunk of f16 keys and values is 32 KB at 64 wide.
inline constexpr int64_t kChunkKeys = 128;

// The most query rows that meet a chunk together.
inline constexpr int kAttentionTileRows = 6;

// Arm's cores convert at a quarter of the rate that they multiply, which takes a third of a tile's time. So
// there a chunk that meets several tiles is widened to f32 once.
inline constexpr bool kWidensChunks = kIsArm;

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

// A softmax over some of a query's keys: `padded_dim` weighted sums of values, then 16 lanes that add up to
// the sum of the weights, then the highest score.
[[gnu::always_inline]] constexpr int64_t partial_floats(int64_t padded_dim) {
  return padded_dim + 2 * kLanes;
}

struct Chunk;
struct TileState;
using TileStage = void (*)(const Chunk& chunk, TileState& state);

// Up to kChunkKeys keys and their values, in the forms that its two stages read. Strides count elements.
struct Chunk {
  int64_t first_key;
  TileStage score;
  const void* keys;
  int64_t key_stride;  // of keys in rows
  int64_t key_dim;
  TileStage mix;
  const void* values;
  int64_t value_stride;
  int64_t padded_value_dim;
  const float* key_scales;  // for int8
  const float* value_scales;
};

// A tile's share of the next chunk's keys or values, which it fetches at the pace at which it reads its own.
struct Ahead {
  const void* data;
  int64_t offset;
  int64_t per_vector;  // in bytes
};

// For `tiles` tiles that meet a chunk of rows with `width` elements of `size` bytes: the first one's share,
// and another's.
[[gnu::always_inline]] inline Ahead next_chunk_after(const void* chunk, int64_t width, int64_t size,
                                                     int64_t tiles) {
  return {chunk, kChunkKeys * width * size, ceil_div(kLanes * size, tiles)};
}
[[gnu::always_inline]] inline Ahead share_of(const Ahead& first, int64_t width, int64_t tile) {
  return {first.data, first.offset + tile * (kChunkKeys / kLanes) * width * first.per_vector,
          first.per_vector};
}

// Up to kAttentionTileRows queries.
struct QueryTile {
  int rows;
  const float* queries;  // scaled, and each padded to a multiple of 16
  const KeyRange* ranges;
  const Row* masks;  // each from key 0 on; null for none
  float softcap;
  float* partials;
  Ahead next_keys;
  Ahead next_values;
};

struct AttentionLoops {
  using Append = void (*)(const CacheHead& head, int64_t position, Row key, Row value);

  Target target;
  // These three are by KvType. A cache's keys are in tiles of 16, a lane owning a key.
  Append append[3];
  TileStage score_tiles[3];
  TileStage mix_cached[3];
  // `count` is a multiple of 16. Scales are left to the stages.
  void (*widen)(KvType type, const void* from, int64_t count, float* to);
  // And these by DType, for keys and values in contiguous rows that are a multiple of 16 long.
  TileStage score_rows[3];
  TileStage mix_rows[3];
  // For f32 keys that were put in tiles for this chunk alone.
  TileStage score_transposed;

  // Scaled f32 rows, each padded with zeros to a multiple of 16, and `spacing` such rows apart.
  void (*load_rows)(const Matrix& from, int64_t rows, int64_t dim, float scale, float* to, int64_t spacing);
  // Partials of no keys.
  void (*clear)(float* partials, int64_t rows, int64_t padded_dim);
  // Whether the masks of some rows hide `count` keys from them all.
  bool (*hides)(const Row* masks, int64_t rows, int64_t first_key, int64_t count);
  // Folds a chunk into a tile's partials.
  void (*attend)(const Chunk& chunk, const QueryTile& tile);
  // Folds partials into others, with the same bits.
  void (*merge)(const float* partials, int64_t rows, int64_t padded_dim, float* running);
  // Writes the results of partials that lie `spacing` apart.
  void (*finish)(const float* running, int64_t spacing, int64_t rows, int64_t dim, const Matrix& out);
};

}  // namespace kernlet
