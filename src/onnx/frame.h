#pragma once

// The memory of one run of a group. A buffer is free again after the last step that reads it, so a model's
// layers pass through the same few, and a run on shapes that were seen before allocates nothing.

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "kernlet/view.h"

namespace kernlet::onnx {

class Buffers {
 public:
  // The number of a free buffer of at least this size, now with one holder.
  int take(int64_t bytes);
  std::byte* data(int buffer) const { return buffers_[buffer].memory.get(); }
  int holders(int buffer) const { return buffers_[buffer].holders; }
  void hold(int buffer) { ++buffers_[buffer].holders; }
  void release(int buffer) { --buffers_[buffer].holders; }
  void release_all();

 private:
  struct Buffer {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
    int holders = 0;
  };
  std::vector<Buffer> buffers_;
};

struct Frame {
  struct Slot {
    ConstView view;
    // Negative where the memory is the runtime's, or a constant's.
    int buffer = -1;
  };
  // One for each of the group's values.
  std::vector<Slot> slots;
  Buffers buffers;
  // The buffers that the current step has borrowed.
  std::vector<int> borrowed;
};

// A session's frames: one for each run at a time, shared by all its groups.
class FramePool {
 public:
  class Lease {
   public:
    explicit Lease(FramePool& pool);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Frame& operator*() const { return *frame_; }

   private:
    FramePool& pool_;
    Frame* frame_;
  };

 private:
  // The last that was given back, which runs that do not overlap get without the lock.
  std::atomic<Frame*> spare_ = nullptr;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Frame>> all_;
  std::vector<Frame*> idle_;
};

}  // namespace kernlet::onnx
