#include "kernels/attention/cache.h"

#include "core/arena.h"
#include "kernels/common/views.h"
#include "kernlet/rope.h"

namespace kernlet {
namespace {

constexpr std::string_view kTypeNames[] = {"f32", "f16", "int8"};

constexpr int64_t kMaxHeads = 1024;

// The bytes of each of a head's arrays.
struct HeadLayout {
  explicit HeadLayout(const KvShape& shape)
      : positions(round_up(shape.capacity, kLanes)),
        padded_dim(round_up(shape.head_dim, kLanes)),
        key_tile(kLanes * shape.head_dim * element_bytes(shape.kv)),
        keys(round_up(positions / kLanes * key_tile, kAlignment)),
        values(positions * padded_dim * element_bytes(shape.kv)),
        scales(shape.kv == KvType::int8 ? positions * int64_t{sizeof(float)} : 0) {}

  int64_t total() const { return keys + values + 2 * scales; }

  int64_t positions, padded_dim, key_tile, keys, values, scales;
};

}  // namespace

std::string_view name(KvType type) { return kTypeNames[static_cast<int>(type)]; }

KvType parse_kv_type(std::string_view name) {
  const auto* found = std::ranges::find(kTypeNames, name);
  require(found != std::end(kTypeNames), "unknown KV cache type '", name, "'; expected f32, f16 or int8");
  return static_cast<KvType>(found - kTypeNames);
}

void require_valid(const KvShape& shape) {
  const auto require_size = [](const char* what, int64_t value, int64_t most) {
    require(value >= 1 && value <= most, "KvCache: ", what, " is ", value, "; expected 1 to ", most);
  };
  require_size("heads", shape.heads, kMaxHeads);
  require_size("head_dim", shape.head_dim, kMaxHeadDim);
  require_size("capacity", shape.capacity, kMaxCacheCapacity);
}

CacheHead CacheAccess::head(const KvCache& cache, int64_t index) {
  const HeadLayout layout(cache.shape_);
  std::byte* keys = cache.data_.get() + index * layout.total();
  std::byte* scales = keys + layout.keys + layout.values;
  return {keys,
          keys + layout.keys,
          reinterpret_cast<float*>(scales),
          reinterpret_cast<float*>(scales + layout.scales),
          cache.shape_.head_dim,
          layout.padded_dim};
}

int64_t KvCache::storage_bytes(const KvShape& shape) {
  require_valid(shape);
  return shape.heads * HeadLayout(shape).total() + kAlignment;
}

// Small pages, so that a long context takes memory only as it fills.
KvCache::KvCache(const KvShape& shape, std::span<std::byte> storage)
    : shape_(shape), data_(borrow_or_allocate("KvCache", storage, storage_bytes(shape), false)) {}

void KvCache::append(const ConstView& keys, const ConstView& values, Executor& executor) {
  const int64_t tokens = keys.rank() > 0 ? keys.shape[0] : 1;
  require_shape("KvCache.append", "keys", keys, {tokens, shape_.heads, shape_.head_dim});
  require_shape("KvCache.append", "values", values, keys.shape);
  require(tokens <= shape_.capacity - length_, "KvCache.append: the cache is full: it holds ", length_,
          " of ", shape_.capacity, " tokens, and ", tokens, " more do not fit");

  const auto& loops = active_loops<AttentionLoops>();
  record_path("kv_append", name(shape_.kv).data(), loops.target);
  const auto append_one = loops.append[static_cast<int>(shape_.kv)];
  const int team = team_size(executor, 2 * keys.shape.product());
  parallel_for(executor, team, shape_.heads * tokens, [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t head = index / tokens, token = index % tokens, row = token * shape_.heads + head;
      append_one(CacheAccess::head(*this, head), length_ + token, row_at(keys, row), row_at(values, row));
    }
  });
  length_ += tokens;
}

void KvCache::rewind(int64_t length) {
  require(length >= 0 && length <= length_, "rewind: position ", length, "; expected 0 to ", length_);
  length_ = length;
}

}  // namespace kernlet
