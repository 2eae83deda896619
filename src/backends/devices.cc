#include "backends/backend.h"
#include "backends/cuda/host/operations.h"

namespace kernlet {

std::unique_ptr<Backend> open_backend(Device device, Precision precision, Executor& executor) {
  if (device == Device::cuda) return cuda::open(precision, executor);
  return cpu_backend(executor, precision);
}

}  // namespace kernlet
