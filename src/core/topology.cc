#include "core/topology.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <set>
#include <string>
#include <thread>

#include "core/arithmetic.h"
#include "core/require.h"

namespace kernlet {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUnlimited = std::numeric_limits<int>::max();

// Version 2 writes "max" for no quota and version 1 writes -1: neither reads as a positive number.
int64_t quota_of(const fs::path& group) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kUnlimited;
}

int64_t cgroup_quota(const fs::path& root) {
  const fs::path mounts = root / "sys/fs/cgroup";
  int64_t quota = quota_of(mounts);
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    const bool version_2 = controllers.empty();
    if (!version_2 && text_of(',', controllers, ',').find(",cpu,") == std::string::npos) continue;
    fs::path folder = version_2 ? mounts : mounts / "cpu";
    quota = std::min(quota, quota_of(folder));
    for (const fs::path& level : fs::path(group).relative_path())
      quota = std::min(quota, quota_of(folder /= level));
  }
  return quota;
}

}  // namespace

int physical_cores(std::span<const int> cpus, const fs::path& root) {
  if (cpus.empty()) return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    std::string siblings = std::to_string(cpu);
    std::ifstream(root / text_of("sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list")) >>
        siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

int usable_cores(std::span<const int> cpus, const fs::path& root) {
  return static_cast<int>(std::min<int64_t>(physical_cores(cpus, root), cgroup_quota(root)));
}

}  // namespace kernlet
