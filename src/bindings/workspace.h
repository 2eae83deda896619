#pragma once

#include "core/growing_workspace.h"

namespace kernlet::python {

inline Workspace workspace(int64_t bytes) {
  thread_local GrowingWorkspace of_thread;
  return of_thread.at_least(bytes);
}

}  // namespace kernlet::python
