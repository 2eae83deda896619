#include "backends/cuda/queue.h"

#include <utility>

#include "backends/cuda/host/census.h"
#include "core/arithmetic.h"
#include "core/path.h"

namespace kernlet::cuda {

Queue::Queue(const Gpu& gpu) : gpu_(gpu), stream_(gpu) {
  launches_.reserve(kMaxLaunches);
  reserve_staging(kStagingBytes);
}

std::byte* Queue::allocate(int64_t bytes) {
  // Only loading allocates between launches.
  if (!launches_.empty()) skip_graph();
  const OnGpu on_gpu(gpu_);
  std::byte* memory = memory_.emplace_back(allocate_on_device(larger(bytes, 1))).get();
  KERNLET_CUDA_CALL(cudaMemsetAsync, memory, 0, bytes, stream_.handle());
  return memory;
}

void Queue::write(std::span<const std::byte> from, std::byte* to) {
  const OnGpu on_gpu(gpu_);
  KERNLET_CUDA_CALL(cudaMemcpyAsync, to, from.data(), from.size(), cudaMemcpyHostToDevice, stream_.handle());
  stream_.wait();
}

std::byte* Queue::scratch(int64_t bytes) {
  if (bytes > scratch_bytes_) {
    if (!launches_.empty()) make_room();
    const OnGpu on_gpu(gpu_);
    scratch_ = allocate_on_device(bytes);
    scratch_bytes_ = bytes;
  }
  return scratch_.get();
}

void Queue::reserve_staging(int64_t bytes) {
  if (bytes <= staging_bytes_) return;
  if (!launches_.empty()) make_room();
  const OnGpu on_gpu(gpu_);
  staging_ = allocate_pinned(bytes);
  staging_bytes_ = bytes;
}

std::byte* Queue::stage(int64_t bytes) {
  if (staged_bytes_ + bytes > staging_bytes_ || launches_.size() == kMaxLaunches) make_room();
  std::byte* staged = staging_.get() + staged_bytes_;
  staged_bytes_ = smaller(staged_bytes_ + round_up(bytes, kCacheLine), staging_bytes_);
  return staged;
}

void Queue::start_cublas() {
  const OnGpu on_gpu(gpu_);
  stream_.start_cublas();
}

void Queue::add(const Launch& launch) {
  record_path(launch.path.kernel, launch.path.type, "cuda", launch.path.variant);
  add_minor(launch);
}

void Queue::add_minor(const Launch& launch) {
  if (launch.blocks == 0) return;
  if (launches_.size() == kMaxLaunches) make_room();
  launches_.push_back(launch);
}

void Queue::make_room() {
  skip_graph();
  finish();
  skip_graph();
}

void Queue::run() {
  const OnGpu on_gpu(gpu_);
  if (launches_.empty()) return stream_.wait();
  if (is_census_open()) return run_for_census(launches_, stream_);
  if (makes_graph_) {
    graphs_.launch(launches_, stream_);
  } else {
    const Launch* before = nullptr;
    for (const Launch& launch : launches_) stream_.issue(launch, std::exchange(before, &launch));
    counters().kernels_launched += std::ssize(launches_);
  }
  stream_.wait();
}

void Queue::finish() {
  // Also after an error, so that nothing runs twice.
  struct Emptier {
    Queue& queue;
    ~Emptier() {
      queue.launches_.clear();
      queue.staged_bytes_ = 0;
      queue.makes_graph_ = true;
    }
  } const emptier{*this};
  run();
}

}  // namespace kernlet::cuda
