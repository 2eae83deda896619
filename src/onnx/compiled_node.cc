#include "onnx/compiled_node.h"

#include "onnx/fusions/fusions.h"
#include "onnx/read_graph.h"

namespace kernlet::onnx {
namespace {

// The runtime's own pool and memory, for one call.
class Host final : public Executor, public Results {
 public:
  Host(OrtKernelContext* context, int threads) : context_(context), threads_(threads) {}

  int width() const override { return threads_; }

  void run(int count, Task task) override {
    const auto call = [](void* shared, size_t index) {
      (*static_cast<Task*>(shared))(static_cast<int>(index));
    };
    check(ort->KernelContext_ParallelFor(context_, call, count, 0, &task));
  }

  void* allocate(int result, const Dims& shape) override {
    auto* tensor =
        ask<OrtValue*>(ort->KernelContext_GetOutput, context_, result, span_of(shape).data(), shape.rank());
    return ask<void*>(ort->GetTensorMutableData, tensor);
  }

 private:
  OrtKernelContext* context_;
  int threads_;
};

Graph fused(Graph graph) {
  fuse(graph);
  return graph;
}

}  // namespace

CompiledNode::CompiledNode(const OrtGraph* source, const OrtNode* fused_node, Session& session)
    : CompiledNode(fused(read_graph(source)), fused_node, session) {}

CompiledNode::CompiledNode(const Graph& graph, const OrtNode* fused_node, Session& session)
    : OrtNodeComputeInfo{},
      session_(session),
      group_(graph, input_names(fused_node), output_names(fused_node), session.weights) {
  if (session.report) {
    session.report->write_group(graph);
    nodes_ = graph.nodes;
  }
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<CompiledNode*>(self)->compute(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void CompiledNode::compute(OrtKernelContext* context) {
  Group::Observer observer;
  if (session_.report && !is_reported_.exchange(true))
    observer = [this](int node, const std::vector<std::string>& paths) {
      session_.report->write_step(nodes_[node], paths);
    };
  Host host(context, session_.threads);
  const FramePool::Lease frame(session_.frames);
  const auto input = [&](size_t index) {
    return view_of(ask<const OrtValue*>(ort->KernelContext_GetInput, context, index));
  };
  group_.run(*frame, input, host, host, observer);
}

}  // namespace kernlet::onnx
