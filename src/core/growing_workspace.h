#pragma once

#include "core/os.h"
#include "kernlet/view.h"

namespace kernlet {

// Keeps the largest that was asked for, so that repeated calls touch no new pages. Huge pages let a packed
// block use all of a physically indexed L2.
class GrowingWorkspace {
 public:
  Workspace at_least(int64_t bytes) {
    if (size_ < static_cast<size_t>(bytes)) {
      memory_ = os::allocate_pages(bytes, true);
      size_ = bytes;
    }
    return {memory_.get(), size_};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
};

}  // namespace kernlet
