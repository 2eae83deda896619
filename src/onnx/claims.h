#pragma once

// Which nodes the plugin takes, and in which groups.

#include "onnx/graph.h"

namespace kernlet::onnx {

enum class Claim : uint8_t { faster, all };

struct Claims {
  // Places in the graph. No path between two nodes of a group passes outside it.
  std::vector<std::vector<int>> groups;
  // For each place, why its node is left to the runtime. Empty if it is taken, or was fused away.
  std::vector<std::string> reasons;
};

Claims choose_claims(const Graph& fused, Claim claim);

}  // namespace kernlet::onnx
