#pragma once

#include "backends/cuda/graphs.h"

namespace kernlet::cuda {

// Holds launches back until a result is wanted, and then runs them all as one graph. It also owns the memory
// that they use.
class Queue {
 public:
  explicit Queue(const Gpu& gpu);

  const Gpu& gpu() const { return gpu_; }

  // Zeros, which last as long as the queue.
  std::byte* allocate(int64_t bytes);
  // At once, ahead of what is queued. It is for weights.
  void write(std::span<const std::byte> from, std::byte* to);
  // One area, for what a launch hands to the next. It moves when it grows.
  std::byte* scratch(int64_t bytes);
  // Pinned memory, for one launch to read or write, which is the next to be added.
  std::byte* stage(int64_t bytes);
  void reserve_staging(int64_t bytes);
  void start_cublas();

  void add(const Launch& launch);
  // The same for a launch that only finishes the work of another, whose path is the one to report.
  void add_minor(const Launch& launch);
  // For a run that is not likely to come again.
  void skip_graph() { makes_graph_ = false; }
  // Runs what is queued, and waits for it.
  void finish();

  // The least that it stages without a wait in between.
  static constexpr int64_t kStagingBytes = int64_t{4} << 20;

 private:
  // Cuts a run in two. Neither part is worth a graph.
  void make_room();
  void run();

  Gpu gpu_;
  Stream stream_;
  std::vector<DeviceBytes> memory_;
  DeviceBytes scratch_;
  PinnedBytes staging_;
  int64_t scratch_bytes_ = 0;
  int64_t staging_bytes_ = 0;
  int64_t staged_bytes_ = 0;
  std::vector<Launch> launches_;
  bool makes_graph_ = true;
  Graphs graphs_;
};

}  // namespace kernlet::cuda
