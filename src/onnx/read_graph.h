#pragma once

#include "onnx/graph.h"
#include "onnx/ort.h"

namespace kernlet::onnx {

// Its nodes are in the order of nodes_of(). Values that a node's subgraphs take count among its inputs.
// `tensors` gets the runtime's own for each value that is a constant, and null for the others.
Graph read_graph(const OrtGraph* graph, std::vector<const OrtValue*>* tensors = nullptr);

std::vector<const OrtNode*> nodes_of(const OrtGraph* graph);

std::vector<std::string> input_names(const OrtNode* node);
std::vector<std::string> output_names(const OrtNode* node);

}  // namespace kernlet::onnx
