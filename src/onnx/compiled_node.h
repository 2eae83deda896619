#pragma once

#include <atomic>
#include <exception>

#include "onnx/held_constants.h"
#include "onnx/report.h"

namespace kernlet::onnx {

// What the groups of one session share.
struct Session {
  int threads = 1;
  Arena weights;
  int64_t freed_bytes = 0;
  FramePool frames;
  std::optional<Report> report;
};

// A group as the runtime calls it.
class CompiledNode : public OrtNodeComputeInfo {
 public:
  CompiledNode(const OrtGraph* source, const OrtNode* fused_node, Session& session);

 private:
  struct Source {
    Graph graph;
    std::optional<HeldConstants> constants;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };

  void build() noexcept;
  void compute(OrtKernelContext* context);

  Session& session_;
  // Until the group is built.
  std::unique_ptr<Source> source_ = std::make_unique<Source>();
  std::optional<Group> group_;
  std::exception_ptr failure_;
  // Kept only for a report, which tells of the first run.
  std::vector<Node> nodes_;
  std::atomic<bool> is_reported_ = false;
};

}  // namespace kernlet::onnx
