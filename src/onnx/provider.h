#pragma once

#include "onnx/compiled_node.h"

namespace kernlet::onnx {

// The plugin's part in one session.
class Provider : public OrtEp {
 public:
  explicit Provider(const OrtSessionOptions* options);

 private:
  void claim(const OrtGraph* source, OrtEpGraphSupportInfo* support);
  void compile(const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** results);

  Claim claim_ = Claim::faster;
  Session session_;
  std::vector<std::unique_ptr<CompiledNode>> compiled_;
};

}  // namespace kernlet::onnx
