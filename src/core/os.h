#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "core/target.h"

// Every call that Kernlet makes to the operating system, beyond the standard library. src/core/os/ has them
// for each system.
namespace kernlet::os {

// Zeroed pages that take memory only once touched. `huge` asks for huge pages, which spare a stream
// of weights most of its TLB misses but are committed 2 MB at a time.
std::shared_ptr<std::byte> allocate_pages(size_t bytes, bool huge);

// Zeroed bytes whose last is followed by a page that faults.
std::shared_ptr<std::byte> allocate_guarded(size_t bytes);

// Gives the system back the pages that malloc holds free, where the C library can.
void trim_heap();

class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);

  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }
  // Takes a part that has been read out of the process's resident set. It stays readable.
  void release(std::span<const std::byte> part) const;

 private:
  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
};

// The CPUs in the calling thread's affinity mask. None where threads are not pinned.
std::vector<int> allowed_cpus();
int current_cpu();
void pin(std::thread& thread, int cpu);

// The physical cores that this process can keep busy, leaving out those that are built to save power.
int performance_cores();

// The bytes that an allocation can hope for, if the system says.
std::optional<int64_t> available_memory();

ArmFeatures arm_features();

// One core's share, or 0 if the system does not say.
int64_t l2_cache_bytes();
// Of the one that the first CPU uses, or 0.
int64_t last_level_cache_bytes();

// Changes in the child of every fork.
unsigned fork_generation();

}  // namespace kernlet::os
