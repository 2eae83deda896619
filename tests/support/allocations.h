#pragma once

#include <cstdint>
#include <functional>

namespace kernlet {

// Calls to operator new, in the whole test program. Kernlet's only other source of the host's memory is
// os::allocate_pages, whose shared_ptr comes through there too.
int64_t allocations();

// Among this thread's allocations of at least `smallest` bytes, fails the one with that index. Says whether
// `body` came that far.
bool failing_allocation(int64_t index, size_t smallest, const std::function<void()>& body);

// This thread's are left out while one of these lives.
class UncountedAllocations {
 public:
  UncountedAllocations();
  UncountedAllocations(const UncountedAllocations&) = delete;
  UncountedAllocations& operator=(const UncountedAllocations&) = delete;
  ~UncountedAllocations();
};

}  // namespace kernlet
