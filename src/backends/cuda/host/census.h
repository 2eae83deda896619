#pragma once

// What the CUDA back end has done, for tests and for `kernlet bench`.

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace kernlet::cuda {

// Of the whole process.
struct Counters {
  // Of the device's memory, and of pinned memory.
  std::atomic<int64_t> allocations;
  std::atomic<int64_t> graphs_built, graphs_launched, nodes_updated;
  // Those outside a graph.
  std::atomic<int64_t> kernels_launched;
  // Weights are not counted.
  std::atomic<int64_t> bytes_in, bytes_out;
};

Counters& counters();

struct CensusEntry {
  std::string path;
  int64_t launches = 0;
  double seconds = 0;
  int64_t weight_bytes = 0;
};

// Every kernel that `call` runs on this thread, in the order of their first launches. To be timed, each runs
// alone between two events, so they take longer than they do otherwise.
std::vector<CensusEntry> take_census(const std::function<void()>& call);

bool is_census_open();
void add_to_census(const CensusEntry& entry);

// Bytes a second, in the best of a few passes over `bytes`.
double measure_bandwidth(int64_t bytes);

}  // namespace kernlet::cuda
