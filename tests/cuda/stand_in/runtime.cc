// Memory is the heap's, so that ASan guards each allocation. Work runs as it is issued, or is kept if its
// stream is capturing.

#include <cublas_v2.h>

#include <chrono>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "stand_in.h"
#include "support/allocations.h"

using kernlet::stand_in::Arguments;
using kernlet::stand_in::machine;

struct StandInNode {
  size_t index;
  const void* kernel;
  unsigned blocks, threads;
  Arguments arguments;
  // For what is not a kernel.
  std::function<void()> other;

  void run() const { other ? other() : kernlet::stand_in::run_grid(kernel, blocks, threads, arguments); }
};
struct StandInGraph {
  std::deque<StandInNode> nodes;
};
struct StandInStream {
  StandInGraph* capture = nullptr;
  StandInNode* last = nullptr;
};

kernlet::stand_in::Machine& kernlet::stand_in::machine() {
  static Machine only;
  return only;
}

namespace {

std::mutex memory_lock;
std::map<void*, size_t> device_memory;
size_t used_bytes = 0;

// A driver's own allocations are not Kernlet's.
template <class Body>
cudaError_t unless_it_fails(const Body& body) {
  const kernlet::UncountedAllocations uncounted;
  if (int64_t& left = machine().calls_before_failure; left >= 0 && left-- == 0) return cudaErrorUnknown;
  body();
  return cudaSuccess;
}

void issue(cudaStream_t stream, StandInNode node) {
  if (stream->capture == nullptr) return node.run();
  node.index = stream->capture->nodes.size();
  stream->last = &stream->capture->nodes.emplace_back(std::move(node));
}

void issue(cudaStream_t stream, std::function<void()> other) {
  issue(stream, {0, nullptr, 0, 0, {}, std::move(other)});
}

// Like a device's, it is not zeros.
void* new_memory(size_t bytes) { return std::memset(std::malloc(bytes), 0xff, bytes); }

template <class Handle>
cudaError_t destroy(Handle handle) {
  delete handle;
  return cudaSuccess;
}

cublasStatus_t as_cublas(cudaError_t status) {
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "an error of the stand-in"; }
const char* cublasGetStatusString(cublasStatus_t) { return "an error of the stand-in"; }

cudaError_t cudaDriverGetVersion(int* version) {
  return unless_it_fails([&] { *version = machine().driver_version; });
}
cudaError_t cudaGetDeviceCount(int* count) {
  if (machine().driver_version < CUDART_VERSION) return cudaErrorInsufficientDriver;
  return machine().devices == 0 ? cudaErrorNoDevice : unless_it_fails([&] { *count = machine().devices; });
}
cudaError_t cudaGetDevice(int* ordinal) {
  return unless_it_fails([&] { *ordinal = 0; });
}
cudaError_t cudaSetDevice(int ordinal) { return ordinal == 0 ? cudaSuccess : cudaErrorInvalidValue; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) {
  const int values[] = {machine().compute_capability / 10, machine().compute_capability % 10, 8};
  return unless_it_fails([&] { *value = values[name]; });
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return unless_it_fails([&] {
    *properties = {"the host's stand-in", static_cast<size_t>(machine().memory_bytes)};
  });
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  return unless_it_fails([&] { attributes->ptxVersion = machine().compiled_for; });
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const std::scoped_lock lock(memory_lock);
  if (used_bytes + bytes > static_cast<size_t>(machine().memory_bytes)) return cudaErrorMemoryAllocation;
  return unless_it_fails([&] { used_bytes += device_memory[*memory = new_memory(bytes)] = bytes; });
}
cudaError_t cudaFree(void* memory) {
  const std::scoped_lock lock(memory_lock);
  used_bytes -= device_memory.extract(memory).mapped();
  return cudaFreeHost(memory);
}
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned) {
  return unless_it_fails([&] { *memory = new_memory(bytes); });
}
cudaError_t cudaFreeHost(void* memory) {
  std::free(memory);
  return cudaSuccess;
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::scoped_lock lock(memory_lock);
  return unless_it_fails([&] { *free = (*total = machine().memory_bytes) - used_bytes; });
}
cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t) {
  return unless_it_fails([&] { std::memset(memory, value, bytes); });
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, int, cudaStream_t) {
  return unless_it_fails([&] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return unless_it_fails([&] { *stream = new StandInStream; });
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return stream->capture != nullptr ? cudaErrorInvalidValue : unless_it_fails([] {});
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void** arguments) {
  if (config->gridDim.x == 0 || (config->numAttrs > 0 && machine().compiled_for < 90))
    return cudaErrorInvalidValue;
  return unless_it_fails([&] {
    issue(config->stream,
          {0, function, config->gridDim.x, config->blockDim.x, *static_cast<Arguments*>(*arguments), {}});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return unless_it_fails([&] { *event = new double; });
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  return unless_it_fails([&] {
    issue(stream,
          [=] { *event = Milliseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); });
  });
}
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return unless_it_fails([&] { *milliseconds = static_cast<float>(*end - *start); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) {
  return unless_it_fails([&] { stream->capture = new StandInGraph; });
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  return cudaSuccess;
}
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus*, unsigned long long*,
                                     cudaGraph_t*, const cudaGraphNode_t** nodes, const cudaGraphEdgeData**,
                                     size_t* count) {
  return unless_it_fails([&] { *nodes = &stream->last, *count = 1; });
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  return unless_it_fails([&] { *executable = new StandInGraph(*graph); });
}
cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  return unless_it_fails([&] {
    executable->nodes.at(node->index) = {node->index,
                                         parameters->func,
                                         parameters->gridDim.x,
                                         parameters->blockDim.x,
                                         *static_cast<Arguments*>(*parameters->kernelParams),
                                         {}};
  });
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t) {
  return unless_it_fails([&] {
    for (const StandInNode& node : executable->nodes) node.run();
  });
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return as_cublas(unless_it_fails([&] { *handle = new cudaStream_t; }));
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) { return as_cublas(destroy(handle)); }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return as_cublas(unless_it_fails([&] { *handle = stream; }));
}
cublasStatus_t cublasSetWorkspace(cublasHandle_t, void*, size_t) {
  return as_cublas(unless_it_fails([] {}));
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, int a_form, int b_form, int m, int n, int k,
                            const float* alpha, const void* a, int, int a_stride, const void* b, int,
                            int b_stride, const float* beta, void* c, int, int c_stride, int, int) {
  if (a_form != CUBLAS_OP_T || b_form != CUBLAS_OP_N || a_stride < k || b_stride < k || c_stride < m)
    return CUBLAS_STATUS_INVALID_VALUE;
  const auto multiply = [=, scale = *alpha, kept = *beta] {
    for (int64_t column = 0; column < n; ++column) {
      for (int64_t row = 0; row < m; ++row) {
        float sum = 0, &out = static_cast<float*>(c)[column * c_stride + row];
        for (int64_t step = 0; step < k; ++step)
          sum += static_cast<const float*>(a)[row * a_stride + step] *
                 static_cast<const float*>(b)[column * b_stride + step];
        out = scale * sum + (kept == 0 ? 0 : kept * out);
      }
    }
  };
  return as_cublas(unless_it_fails([&] { issue(*handle, multiply); }));
}
