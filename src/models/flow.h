#pragma once

#include "backends/backend.h"
#include "core/arena.h"
#include "kernlet/flow_head.h"

namespace kernlet {

struct FlowNetwork {
  FlowInfo info;
  Arena arena;  // holds the matrices, as they were packed on the host
  std::unique_ptr<Backend> backend;
  DeviceMatrix time, condition;
  std::vector<DeviceMatrix> layers;  // from in_proj to out_proj
};

}  // namespace kernlet
