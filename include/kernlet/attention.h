#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "kernlet/executor.h"
#include "kernlet/view.h"

namespace kernlet {

struct AttentionOptions {
  /// Broadcasts to [batch, heads, queries, keys]. Booleans are true where a key is seen; floats are added to
  /// the scores, and -infinity hides a key.
  ConstView mask = {};
  /// Query i sees the keys up to i + causal_offset.
  bool causal = false;
  /// By default, the last query lines up with the last valid key.
  std::optional<int64_t> causal_offset = {};
  /// Multiplies the scores. By default 1 / sqrt(key width).
  std::optional<float> scale = {};
  /// Unless it is 0, a score becomes softcap * tanh(score / softcap), before the mask.
  float softcap = 0;
  /// How many keys a query sees, ending with its own. It implies `causal`.
  std::optional<int64_t> window = {};
  /// [batch] of i32 or i64: how many of each sequence's keys are valid.
  ConstView lengths = {};
};

/// Enough for any number of queries and keys on `threads` threads. With less, fewer threads are used.
KERNLET_API int64_t attention_workspace_bytes(int64_t key_width, int64_t value_width, int threads);

/// out = softmax(scale * q @ k.T + mask) @ v, for views of [batch, heads, tokens, width]. `k` and `v` may
/// have fewer heads, each shared by a run of the queries'. A query that sees no key gives zeros. `out` may be
/// `q`.
KERNLET_API void attention(const ConstView& q, const ConstView& k, const ConstView& v,
                           const AttentionOptions& options, const View& out, Workspace workspace,
                           Executor& executor = default_executor());

/// int8 keeps one f32 scale for each key and each value of each head.
enum class KvType : uint8_t { f32, f16, int8 };

KERNLET_API std::string_view name(KvType type);
KERNLET_API KvType parse_kv_type(std::string_view name);

struct KvShape {
  int64_t heads = 0;
  int64_t head_dim = 0;
  int64_t capacity = 0;
  KvType kv = KvType::f16;
};

/// The keys and values of one sequence, in the layout that cached_attention() reads.
class KERNLET_API KvCache {
 public:
  /// Lives in `storage` if any is lent, which must outlive the cache, else in new memory.
  explicit KvCache(const KvShape& shape, std::span<std::byte> storage = {});
  KvCache(KvCache&&) = default;
  KvCache& operator=(KvCache&&) = default;

  static int64_t storage_bytes(const KvShape& shape);

  const KvShape& shape() const { return shape_; }
  int64_t length() const { return length_; }

  /// Both are [tokens, heads, head_dim].
  void append(const ConstView& keys, const ConstView& values, Executor& executor = default_executor());
  /// Keeps the first `length` tokens.
  void rewind(int64_t length);

 private:
  friend class CacheAccess;

  KvShape shape_;
  std::shared_ptr<std::byte> data_;
  int64_t length_ = 0;
};

struct CachedAttentionOptions {
  /// Multiplies the scores. By default 1 / sqrt(head_dim).
  std::optional<float> scale;
  /// How many keys a query sees, its own included. By default all up to its own.
  std::optional<int64_t> window;
};

/// Enough for any number of tokens on `threads` threads. With less, fewer threads are used.
KERNLET_API int64_t cached_attention_workspace_bytes(const KvShape& shape, int64_t query_heads, int threads);

/// Causal attention for the last tokens appended to `cache`. Queries and out are [tokens, heads,
/// head_dim], where each run of heads / cache.shape().heads query heads shares one key head.
KERNLET_API void cached_attention(const ConstView& queries, const KvCache& cache,
                                  const CachedAttentionOptions& options, const View& out, Workspace workspace,
                                  Executor& executor = default_executor());

}  // namespace kernlet
