#pragma once

#include <cstdint>

#include "backends/cuda/launch.h"

namespace kernlet::stand_in {

// What the stand-in poses as. Tests change it.
struct Machine {
  int driver_version = 13000;
  int devices = 1;
  int compute_capability = 90;
  int compiled_for = 90;
  int64_t memory_bytes = int64_t{1} << 30;
  // The call that fails, counted down by every call that makes or does something. Below 0, none does.
  int64_t calls_before_failure = -1;
};

Machine& machine();

// Whatever struct a kernel takes. The ABIs of x86-64 and Arm pass a longer one in the same place.
struct Arguments {
  alignas(8) std::byte bytes[cuda::Launch::kArgumentBytes];
};

// Each warp runs until it needs another, in an order that flips with every block, so that a missing barrier
// shows. It aborts if threads wait for each other for ever.
void run_grid(const void* kernel, unsigned blocks, unsigned threads, const Arguments& arguments);

}  // namespace kernlet::stand_in
