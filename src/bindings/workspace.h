#pragma once

#include "core/os.h"
#include "kernlet/view.h"

namespace kernlet::python {

// Each thread keeps its largest workspace, so that repeated calls touch no new pages. Huge pages let
// a packed block use all of a physically indexed L2.
inline Workspace workspace(int64_t bytes) {
  thread_local std::shared_ptr<std::byte> memory;
  thread_local size_t size = 0;
  if (size < static_cast<size_t>(bytes)) {
    memory = os::allocate_pages(bytes, true);
    size = bytes;
  }
  return {memory.get(), size};
}

}  // namespace kernlet::python
