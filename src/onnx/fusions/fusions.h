#pragma once

#include "onnx/graph.h"

namespace kernlet::onnx {

// Each rewrites the nodes that end at `place`, if they are what it looks for.
void fuse_activation(Graph& graph, int place);
void fuse_attention(Graph& graph, int place);
void fuse_chain(Graph& graph, int place);
void fuse_norm(Graph& graph, int place);
void fuse_product(Graph& graph, int place);
void fuse_product_chain(Graph& graph, int place);
void fuse_residual(Graph& graph, int place);

inline void fuse(Graph& graph) {
  // Chains come late, since they would hide what the others look for. From the end, the longest form of a
  // pattern is met first.
  for (const auto fusion : {fuse_norm, fuse_activation, fuse_attention, fuse_product, fuse_residual,
                            fuse_chain, fuse_product_chain}) {
    for (int place = static_cast<int>(graph.nodes.size()) - 1; place >= 0; --place) fusion(graph, place);
  }
}

}  // namespace kernlet::onnx
