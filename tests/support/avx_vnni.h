#pragma once

#include <csignal>
#include <cstdint>

namespace kernlet {

// While one lives, a CPU with AVX2 alone can run the `avx2-vnni` variant as it was compiled: each vpdpbusd
// traps, and a signal handler works it out. That takes microseconds, so keep the products small.
class EmulatedAvxVnni {
 public:
  EmulatedAvxVnni();
  EmulatedAvxVnni(const EmulatedAvxVnni&) = delete;
  EmulatedAvxVnni& operator=(const EmulatedAvxVnni&) = delete;
  ~EmulatedAvxVnni();

  // How many instructions have been emulated. None are on a CPU that has them.
  static int64_t count();

 private:
  bool of_this_cpu_;
  struct sigaction before_ {};
};

}  // namespace kernlet
