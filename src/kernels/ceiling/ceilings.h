#pragma once

#include <cstdint>

#include "kernlet/executor.h"

namespace kernlet {

// What the machine can do at this moment on the active target, for benchmarks to compare against.
struct Ceilings {
  double f32_flops;
  // The fastest byte product: vpdpbusd with VNNI, else maddubs and a 16-bit add.
  double int8_ops;
  double read_bytes_per_second;
};

// Takes about half a second, on all the executor's threads. `read_bytes` is the size of the array read.
Ceilings measure_ceilings(int64_t read_bytes, Executor& executor);

// Bytes read and written per second, by a memcpy whose two arrays take `bytes` together.
double measure_copy(int64_t bytes, Executor& executor);

}  // namespace kernlet
