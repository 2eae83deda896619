#include "backends/cuda/runtime.h"

#include <algorithm>

#include "backends/cuda/host/census.h"
#include "backends/cuda/kernels/kernels.h"
#include "core/arithmetic.h"
#include "kernlet/cuda.h"

namespace kernlet::cuda {
namespace {

constexpr int kOldestCapability = 75;
// A runtime works with any driver of its major version, but graphs of overlapping kernels came in 12.3.
constexpr int kOldestDriver = std::max(12030, CUDART_VERSION / 1000 * 1000);

std::string version_text(int version) { return text_of(version / 1000, '.', version % 1000 / 10); }

int64_t megabytes(size_t bytes) { return ceil_div(static_cast<int64_t>(bytes), 1'000'000); }

int attribute(cudaDeviceAttr name, int ordinal) {
  int value = 0;
  KERNLET_CUDA_CALL(cudaDeviceGetAttribute, &value, name, ordinal);
  return value;
}

int capability_of(int ordinal) {
  return 10 * attribute(cudaDevAttrComputeCapabilityMajor, ordinal) +
         attribute(cudaDevAttrComputeCapabilityMinor, ordinal);
}

int driver_version() {
  int version = 0;
  KERNLET_CUDA_CALL(cudaDriverGetVersion, &version);
  return version;
}

}  // namespace

void dismiss(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  dismiss(status);
  require(status != cudaErrorMemoryAllocation, "cuda: too little device memory for ", call);
  require(
      status != cudaErrorNoKernelImageForDevice,
      "cuda: this build has no code for the device; add its compute capability to CMAKE_CUDA_ARCHITECTURES");
  fail("cuda: ", call, " failed: ", cudaGetErrorString(status));
}

DeviceBytes allocate_on_device(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    dismiss(status);
    size_t free = 0, total = 0;
    KERNLET_CUDA_CALL(cudaMemGetInfo, &free, &total);
    fail("cuda: too little device memory: ", megabytes(bytes), " MB more are needed, and ", megabytes(free),
         " of ", megabytes(total), " MB are free");
  }
  check(status, "cudaMalloc");
  ++counters().allocations;
  return DeviceBytes(static_cast<std::byte*>(memory));
}

PinnedBytes allocate_pinned(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaHostAlloc(&memory, bytes, cudaHostAllocMapped);
  dismiss(status);
  require(status != cudaErrorMemoryAllocation, "cuda: cannot pin ", megabytes(bytes),
          " MB of the host's memory");
  check(status, "cudaHostAlloc");
  ++counters().allocations;
  return PinnedBytes(static_cast<std::byte*>(memory));
}

Gpu current_gpu() {
  int count = 0, ordinal = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  dismiss(status);
  const int driver = status == cudaErrorStubLibrary ? 0 : driver_version();
  require(driver != 0, "cuda: no NVIDIA driver is installed");
  require(status != cudaErrorInsufficientDriver && driver >= kOldestDriver,
          "cuda: the NVIDIA driver is too old: it has CUDA ", version_text(driver), ", and this build needs ",
          version_text(kOldestDriver));
  require(status != cudaErrorNoDevice,
          "cuda: the driver finds no device; see nvidia-smi and CUDA_VISIBLE_DEVICES");
  check(status, "cudaGetDeviceCount");
  KERNLET_CUDA_CALL(cudaGetDevice, &ordinal);
  const int capability = capability_of(ordinal);
  require(capability >= kOldestCapability, "cuda: the device has compute capability ", capability / 10, '.',
          capability % 10, "; expected 7.5 or later");
  // Code that was compiled for an older device does not wait for its inputs, whatever it runs on.
  cudaFuncAttributes code{};
  KERNLET_CUDA_CALL(cudaFuncGetAttributes, &code, read_all({}).function);
  return {ordinal, attribute(cudaDevAttrMultiProcessorCount, ordinal), code.ptxVersion >= 90};
}

DeviceInfo device_info() {
  const Gpu gpu = current_gpu();
  cudaDeviceProp properties{};
  KERNLET_CUDA_CALL(cudaGetDeviceProperties, &properties, gpu.ordinal);
  return {properties.name,     capability_of(gpu.ordinal),
          gpu.multiprocessors, static_cast<int64_t>(properties.totalGlobalMem),
          driver_version(),    CUDART_VERSION};
}

}  // namespace kernlet::cuda
