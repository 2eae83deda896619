// Compiled in place of the other files in this folder when KERNLET_CUDA is off.

#include "backends/cuda/host/operations.h"
#include "core/require.h"

namespace kernlet::cuda {
namespace {

[[noreturn]] void refuse() {
  fail("cuda: this build of Kernlet has no CUDA; with the CUDA toolkit installed, build it with ",
       "`pip install . -C cmake.define.KERNLET_CUDA=ON`");
}

}  // namespace

DeviceInfo device_info() { refuse(); }

std::unique_ptr<Operations> open(Precision, Executor&) { refuse(); }

}  // namespace kernlet::cuda
