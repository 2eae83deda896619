#pragma once

#include "kernels/registry/registry.h"
#include "kernels/scan/gated.h"

namespace kernlet {

// For any device: `run` does the scan.
Trial scan_trial(Inputs& inputs, bool is_gated, void (*run)(const ScanOperands&, Executor&));

}  // namespace kernlet
