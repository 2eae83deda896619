#pragma once

#include <map>

#include "backends/cuda/host/calls.h"
#include "backends/cuda/host/census.h"
#include "support/targets.h"

namespace kernlet {

// Skips on a machine without a GPU. Any other reason that there is none fails.
class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (refused(cuda::device_info, "no NVIDIA driver") || refused(cuda::device_info, "finds no device"))
      GTEST_SKIP() << "there is no GPU";
  }
};

// By path.
inline std::map<std::string, int64_t> launches_of(const std::function<void()>& call) {
  std::map<std::string, int64_t> launches;
  for (const cuda::CensusEntry& entry : cuda::take_census(call)) launches[entry.path] = entry.launches;
  return launches;
}

}  // namespace kernlet
