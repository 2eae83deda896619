#include "backends/cuda/host/census.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "backends/cuda/host/operations.h"

namespace kernlet::cuda {
namespace {

thread_local std::vector<CensusEntry>* open_census = nullptr;

}  // namespace

Counters& counters() {
  static Counters all;
  return all;
}

std::vector<CensusEntry> take_census(const std::function<void()>& call) {
  std::vector<CensusEntry> entries;
  struct Closer {
    std::vector<CensusEntry>* outer;
    ~Closer() { open_census = outer; }
  } const closer{std::exchange(open_census, &entries)};
  call();
  return entries;
}

bool is_census_open() { return open_census != nullptr; }

void add_to_census(const CensusEntry& entry) {
  const auto found = std::ranges::find(*open_census, entry.path, &CensusEntry::path);
  if (found == open_census->end()) return open_census->push_back(entry);
  found->launches += entry.launches;
  found->seconds += entry.seconds;
  found->weight_bytes += entry.weight_bytes;
}

double measure_bandwidth(int64_t bytes) {
  constexpr int kTries = 5, kPasses = 8;
  constexpr int64_t kColumns = 1024;
  const auto operations = open(Precision::exact, default_executor());
  const Buffer values = operations->allocate(bytes / 4 / kColumns, kColumns);
  std::chrono::duration<double> best = std::chrono::duration<double>::max();
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    for (int pass = 0; pass < kPasses; ++pass) operations->read(values);
    operations->finish();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(4 * kPasses * values.rows * kColumns) / best.count();
}

}  // namespace kernlet::cuda
