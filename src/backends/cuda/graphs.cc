#include "backends/cuda/graphs.h"

#include <algorithm>

#include "backends/cuda/host/census.h"

namespace kernlet::cuda {
namespace {

using Captured = Owned<cudaGraph_t, cudaGraphDestroy>;
using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// The relaxed mode leaves other threads, and cuBLAS, free to allocate meanwhile.
template <class Issue>
Captured capture(Stream& stream, const Issue& issue) {
  cudaGraph_t graph = nullptr;
  KERNLET_CUDA_CALL(cudaStreamBeginCapture, stream.handle(), cudaStreamCaptureModeRelaxed);
  try {
    issue();
  } catch (...) {
    dismiss(cudaStreamEndCapture(stream.handle(), &graph));
    const Captured dropped(graph);
    throw;
  }
  KERNLET_CUDA_CALL(cudaStreamEndCapture, stream.handle(), &graph);
  return Captured(graph);
}

Executable instantiate(const Captured& graph) {
  cudaGraphExec_t executable = nullptr;
  KERNLET_CUDA_CALL(cudaGraphInstantiate, &executable, graph.get(), 0);
  return Executable(executable);
}

cudaGraphNode_t last_captured(Stream& stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
#if CUDART_VERSION >= 13000
  KERNLET_CUDA_CALL(cudaStreamGetCaptureInfo, stream.handle(), &status, nullptr, nullptr, &nodes, &edges,
                    &count);
#else
  KERNLET_CUDA_CALL(cudaStreamGetCaptureInfo_v3, stream.handle(), &status, nullptr, nullptr, &nodes, &edges,
                    &count);
#endif
  require(count == 1, "cuda: a captured kernel made ", count, " nodes; expected one");
  return nodes[0];
}

}  // namespace

// These take memory only as they fill.
Graphs::Graphs() {
  for (Graph& graph : graphs_) {
    graph.launches.reserve(kMaxLaunches);
    graph.nodes.reserve(kMaxLaunches);
  }
}

// The nodes that cuBLAS makes are its own, so those cannot take new arguments.
bool Graphs::Graph::serves(std::span<const Launch> wanted) const {
  return executable && std::ranges::equal(launches, wanted, [](const Launch& own, const Launch& other) {
           return own.function == other.function && (!own.is_cublas() || own.has_the_arguments_of(other));
         });
}

void Graphs::Graph::build(std::span<const Launch> wanted, Stream& stream) {
  executable.reset();
  nodes.clear();
  launches.assign(wanted.begin(), wanted.end());
  captured = capture(stream, [&] {
    const Launch* before = nullptr;
    for (const Launch& launch : launches) {
      stream.issue(launch, before);
      nodes.push_back(launch.is_cublas() ? nullptr : last_captured(stream));
      before = &launch;
    }
  });
  executable = instantiate(captured);
  ++counters().graphs_built;
}

void Graphs::Graph::update(std::span<const Launch> wanted) {
  for (size_t index = 0; index < wanted.size(); ++index) {
    const Launch& launch = wanted[index];
    if (launch.has_the_arguments_of(launches[index])) continue;
    void* arguments = const_cast<std::byte*>(launch.arguments);
    cudaKernelNodeParams node{};
    node.func = const_cast<void*>(launch.function);
    node.gridDim = dim3(launch.blocks);
    node.blockDim = dim3(launch.threads);
    node.kernelParams = &arguments;
    KERNLET_CUDA_CALL(cudaGraphExecKernelNodeSetParams, executable.get(), nodes[index], &node);
    launches[index] = launch;
    ++counters().nodes_updated;
  }
}

void Graphs::launch(std::span<const Launch> launches, Stream& stream) {
  auto graph = std::ranges::find_if(graphs_, [&](const Graph& each) { return each.serves(launches); });
  if (graph == graphs_.end()) {
    graph = std::ranges::min_element(graphs_, {}, &Graph::last_use);
    graph->build(launches, stream);
  } else {
    graph->update(launches);
  }
  graph->last_use = ++uses_;
  KERNLET_CUDA_CALL(cudaGraphLaunch, graph->executable.get(), stream.handle());
  ++counters().graphs_launched;
}

// In a graph too, or the host's own time for a launch would pass for a short kernel's.
void run_for_census(std::span<const Launch> launches, Stream& stream) {
  std::vector<Owned<cudaEvent_t, cudaEventDestroy>> events;
  const auto mark = [&] {
    cudaEvent_t event = nullptr;
    KERNLET_CUDA_CALL(cudaEventCreateWithFlags, &event, cudaEventDefault);
    events.emplace_back(event);
    KERNLET_CUDA_CALL(cudaEventRecordWithFlags, event, stream.handle(), cudaEventRecordExternal);
  };
  const Executable graph = instantiate(capture(stream, [&] {
    mark();
    for (const Launch& launch : launches) {
      stream.issue(launch, nullptr);
      mark();
    }
  }));
  KERNLET_CUDA_CALL(cudaGraphLaunch, graph.get(), stream.handle());
  stream.wait();
  for (size_t index = 0; index < launches.size(); ++index) {
    float milliseconds = 0;
    KERNLET_CUDA_CALL(cudaEventElapsedTime, &milliseconds, events[index].get(), events[index + 1].get());
    const auto& [kernel, type, variant] = launches[index].path;
    add_to_census({text_of(kernel, '/', type, "/cuda", variant != nullptr ? text_of('/', variant) : ""), 1,
                   milliseconds / 1e3, launches[index].weight_bytes});
  }
}

}  // namespace kernlet::cuda
