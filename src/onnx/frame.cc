#include "onnx/frame.h"

#include <algorithm>
#include <bit>

#include "core/os.h"

namespace kernlet::onnx {
namespace {

constexpr int64_t kSmallestBuffer = 4096;
// From here on a buffer has huge pages, and so is committed 2 MB at a time.
constexpr int64_t kHugeBuffer = 2 << 20;

}  // namespace

int Buffers::take(int64_t bytes) {
  // The smallest that is large enough, or else the largest, which grows.
  const auto is_better = [&](const Buffer& one, const Buffer& other) {
    return other.bytes < bytes ? one.bytes > other.bytes : one.bytes >= bytes && one.bytes < other.bytes;
  };
  Buffer* best = nullptr;
  for (Buffer& buffer : buffers_) {
    if (buffer.holders == 0 && (best == nullptr || is_better(buffer, *best))) best = &buffer;
  }
  if (best == nullptr) best = &buffers_.emplace_back();
  if (best->memory == nullptr || best->bytes < bytes) {
    // Untouched pages cost nothing, and a sequence that grows by a token should not map new ones.
    const auto rounded = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, kSmallestBuffer)));
    *best = {os::allocate_pages(rounded, rounded >= kHugeBuffer), rounded};
  }
  best->holders = 1;
  return static_cast<int>(best - buffers_.data());
}

void Buffers::release_all() {
  for (Buffer& buffer : buffers_) buffer.holders = 0;
}

FramePool::Lease::Lease(FramePool& pool) : pool_(pool), frame_(pool.spare_.exchange(nullptr)) {
  if (frame_ != nullptr) return;
  const std::lock_guard lock(pool.mutex_);
  if (pool.idle_.empty()) {
    // So that giving it back cannot fail.
    pool.idle_.reserve(pool.all_.size() + 1);
    pool.idle_.push_back(pool.all_.emplace_back(std::make_unique<Frame>()).get());
  }
  frame_ = pool.idle_.back();
  pool.idle_.pop_back();
}

FramePool::Lease::~Lease() {
  frame_->buffers.release_all();
  frame_->borrowed.clear();
  Frame* other = pool_.spare_.exchange(frame_);
  if (other == nullptr) return;
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.push_back(other);
}

}  // namespace kernlet::onnx
