#include "support/allocations.h"

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <utility>

namespace {

std::atomic<int64_t> count = 0;
thread_local int uncounted = 0;
thread_local int64_t until_failure = -1;
thread_local size_t smallest_to_fail = 0;

void* counted(size_t bytes, size_t alignment) {
  if (uncounted == 0) ++count;
  if (until_failure >= 0 && bytes >= smallest_to_fail && until_failure-- == 0) throw std::bad_alloc();
  void* memory = std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) { return counted(bytes, alignof(std::max_align_t)); }
[[gnu::noinline]] void* operator new(size_t bytes, std::align_val_t alignment) {
  return counted(bytes, static_cast<size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace kernlet {

int64_t allocations() { return count; }

bool failing_allocation(int64_t index, size_t smallest, const std::function<void()>& body) {
  until_failure = index;
  smallest_to_fail = smallest;
  body();
  return std::exchange(until_failure, -1) < 0;
}

UncountedAllocations::UncountedAllocations() { ++uncounted; }
UncountedAllocations::~UncountedAllocations() { --uncounted; }

}  // namespace kernlet
