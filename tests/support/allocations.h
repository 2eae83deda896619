#pragma once

#include <cstdint>

namespace kernlet {

// Calls to operator new, in the whole test program. Kernlet's only other source of the host's memory is
// os::allocate_pages, whose shared_ptr comes through there too.
int64_t allocations();

// This thread's are left out while one of these lives.
class UncountedAllocations {
 public:
  UncountedAllocations();
  UncountedAllocations(const UncountedAllocations&) = delete;
  UncountedAllocations& operator=(const UncountedAllocations&) = delete;
  ~UncountedAllocations();
};

}  // namespace kernlet
