#include "core/topology.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <set>
#include <string>
#include <thread>
#include <vector>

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

// The groups of a controller that this process is in, with their ancestors.
std::vector<fs::path> cgroups(const fs::path& root, const char* controller) {
  const fs::path mounts = root / "sys/fs/cgroup";
  std::vector<fs::path> folders{mounts};
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    const bool version_2 = controllers.empty();
    if (!version_2 && text_of(',', controllers, ',').find(text_of(',', controller, ',')) == std::string::npos)
      continue;
    folders.push_back(version_2 ? mounts : mounts / controller);
    for (const fs::path& level : fs::path(group).relative_path()) folders.push_back(folders.back() / level);
  }
  return folders;
}

int64_t cgroup_quota(const fs::path& root) {
  int64_t quota = kUnlimited;
  for (const fs::path& group : cgroups(root, "cpu")) quota = std::min(quota, quota_of(group));
  return quota;
}

// The number after `name`, in a file with one such pair to a line.
std::optional<int64_t> field_of(const fs::path& path, std::string_view name) {
  std::ifstream file(path);
  int64_t value = 0;
  for (std::string key, rest; file >> key >> value; std::getline(file, rest)) {
    if (key == name) return value;
  }
  return {};
}

// Cached files do not count against the limit, since the system drops them first.
std::optional<int64_t> room_in(const fs::path& group) {
  int64_t limit = 0;
  if (std::ifstream(group / "memory.max") >> limit)
    return limit - field_of(group / "memory.stat", "anon").value_or(0);
  if (std::ifstream(group / "memory.limit_in_bytes") >> limit)
    return limit - field_of(group / "memory.stat", "total_rss").value_or(0);
  return {};
}

fs::path folder_of(int cpu, const fs::path& root) {
  return root / text_of("sys/devices/system/cpu/cpu", cpu);
}

// Intel's efficiency cores, from a list such as "8-11,14".
std::set<int> atom_cpus(const fs::path& root) {
  std::set<int> cpus;
  std::ifstream list(root / "sys/devices/cpu_atom/cpus");
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (int cpu = first; cpu <= last; ++cpu) cpus.insert(cpu);
  }
  return cpus;
}

// Arm's kernels rate each CPU up to 1024. Little cores are at half of the best or under, and the middle ones
// of a chip with three kinds at two thirds or over.
std::vector<int> fast_cpus(std::span<const int> cpus, const fs::path& root) {
  const std::set<int> atoms = atom_cpus(root);
  std::vector<int> capacities;
  for (const int cpu : cpus) {
    int rating = 1024;
    std::ifstream(folder_of(cpu, root) / "cpu_capacity") >> rating;
    capacities.push_back(atoms.contains(cpu) ? 0 : rating);
  }
  const auto best = std::ranges::max_element(capacities);
  std::vector<int> fast;
  for (size_t index = 0; index < cpus.size(); ++index) {
    if (5 * capacities[index] >= 3 * *best) fast.push_back(cpus[index]);
  }
  return fast;
}

int physical_cores(std::span<const int> cpus, const fs::path& root) {
  if (cpus.empty()) return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    std::string siblings = std::to_string(cpu);
    std::ifstream(folder_of(cpu, root) / "topology/thread_siblings_list") >> siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

}  // namespace

int usable_cores(std::span<const int> cpus, const fs::path& root) {
  return static_cast<int>(std::min<int64_t>(physical_cores(fast_cpus(cpus, root), root), cgroup_quota(root)));
}

std::optional<int64_t> available_memory(const fs::path& root) {
  const std::optional<int64_t> kilobytes = field_of(root / "proc/meminfo", "MemAvailable:");
  if (!kilobytes) return {};
  int64_t bytes = *kilobytes * 1024;
  for (const fs::path& group : cgroups(root, "memory"))
    bytes = std::min(bytes, room_in(group).value_or(bytes));
  return std::max<int64_t>(bytes, 0);
}

}  // namespace kernlet
