// Threads, cores and caches on Linux.

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>

#include "core/os.h"
#include "core/topology.h"

namespace kernlet::os {
namespace {

// A line about one of a CPU's caches, or none. Not by a stream, since kernels may not allocate.
using Line = std::array<char, 320>;
Line cache_line(long cpu, int index, const char* name) {
  char path[96];
  Line line{};
  std::snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%ld/cache/index%d/%s", cpu, index, name);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return line;
  if (read(file, line.data(), line.size() - 1) < 0) line = {};
  close(file);
  return line;
}

// The bits that are set in a mask such as "00000000,0000000f".
int count_cpus(const Line& mask) {
  int count = 0;
  for (const char digit : mask) {
    const char text[] = {digit, 0};
    count += std::popcount(std::strtoul(text, nullptr, 16));
  }
  return count;
}

// Calls visit(level, bytes, the CPUs that share it).
template <class Visit>
void for_each_cache(long cpu, Visit visit) {
  const auto number = [&](int index, const char* name) {
    return std::strtoll(cache_line(cpu, index, name).data(), nullptr, 10);
  };
  for (int index = 0;; ++index) {
    const int64_t level = number(index, "level");
    if (level <= 0) return;
    visit(level, int64_t{number(index, "size")} << 10,
          std::max(1, count_cpus(cache_line(cpu, index, "shared_cpu_map"))));
  }
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

int current_cpu() { return sched_getcpu(); }

void pin(std::thread& thread, int cpu) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  CPU_SET(cpu, &mask);
  pthread_setaffinity_np(thread.native_handle(), sizeof mask, &mask);
}

int performance_cores() { return usable_cores(allowed_cpus()); }

std::optional<int64_t> available_memory() { return kernlet::available_memory(); }

ArmFeatures arm_features() { return from_hardware_capabilities(getauxval(AT_HWCAP), getauxval(AT_HWCAP2)); }

int64_t l2_cache_bytes() {
  // Only x86 tells the C library, which also serves where a sandbox hides /sys.
#if defined(__x86_64__) && defined(_SC_LEVEL2_CACHE_SIZE)
  return std::max<int64_t>(0, sysconf(_SC_LEVEL2_CACHE_SIZE));
#else
  // A chip's big cores come first or last, and a Raspberry Pi 4's all share one L2.
  int64_t largest = 0;
  for (const long cpu : {0L, sysconf(_SC_NPROCESSORS_CONF) - 1}) {
    for_each_cache(cpu, [&](int64_t level, int64_t bytes, int sharers) {
      if (level == 2) largest = std::max(largest, bytes / sharers);
    });
  }
  return largest;
#endif
}

// Not sysconf, which adds up all the caches of an AMD socket.
int64_t last_level_cache_bytes() {
  int64_t largest = 0;
  for_each_cache(0, [&](int64_t, int64_t bytes, int) { largest = std::max(largest, bytes); });
  return largest;
}

}  // namespace kernlet::os
