#pragma once

#include <atomic>

#include "onnx/group.h"
#include "onnx/ort.h"
#include "onnx/report.h"

namespace kernlet::onnx {

// What the groups of one session share.
struct Session {
  int threads = 1;
  Arena weights;
  FramePool frames;
  std::optional<Report> report;
};

// A group as the runtime calls it.
class CompiledNode : public OrtNodeComputeInfo {
 public:
  CompiledNode(const OrtGraph* source, const OrtNode* fused_node, Session& session);

 private:
  CompiledNode(const Graph& graph, const OrtNode* fused_node, Session& session);

  void compute(OrtKernelContext* context);

  Session& session_;
  Group group_;
  // Kept only for a report, which tells of the first run.
  std::vector<Node> nodes_;
  std::atomic<bool> is_reported_ = false;
};

}  // namespace kernlet::onnx
