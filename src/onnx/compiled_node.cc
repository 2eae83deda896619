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

}  // namespace

CompiledNode::CompiledNode(const OrtGraph* source, const OrtNode* fused_node, Session& session)
    : OrtNodeComputeInfo{}, session_(session) {
  Graph& graph = source_->graph;
  std::vector<const OrtValue*> tensors;
  graph = read_graph(source, &tensors);
  fuse(graph);
  source_->constants.emplace(graph, tensors, session.freed_bytes);
  source_->inputs = input_names(fused_node);
  source_->outputs = output_names(fused_node);
  if (session.report) {
    session.report->write_group(graph);
    nodes_ = graph.nodes;
  }
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    static_cast<CompiledNode*>(self)->build();
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<CompiledNode*>(self)->compute(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

// The runtime would drop the message of an error here, so each run reports it.
void CompiledNode::build() noexcept {
  const std::unique_ptr<Source> source = std::move(source_);
  if (source == nullptr) return;
  try {
    group_.emplace(source->graph, source->inputs, source->outputs, *source->constants, session_.weights);
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void CompiledNode::compute(OrtKernelContext* context) {
  if (!group_) std::rethrow_exception(failure_);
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
  group_->run(*frame, input, host, host, observer);
}

}  // namespace kernlet::onnx
