#pragma once

#include "onnx/operator.h"

namespace kernlet::onnx {

// The same node as one of type Chain, whose inputs are all present. Empty unless it is elementwise and is
// taken.
std::optional<Node> as_chain(const Graph& graph, const Node& node);

}  // namespace kernlet::onnx
