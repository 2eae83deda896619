// Threads, cores and caches on macOS. Level 0 is the fastest kind of core.

#include <sys/sysctl.h>

#include <algorithm>

#include "core/os.h"

namespace kernlet::os {
namespace {

// 0 if there is no such name. Some have 4 bytes, which fill the low half.
int64_t number(const char* name) {
  int64_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

// macOS does not pin threads.
std::vector<int> allowed_cpus() { return {}; }
int current_cpu() { return -1; }
void pin(std::thread& /*thread*/, int /*cpu*/) {}

int performance_cores() {
  const int64_t fastest = number("hw.perflevel0.physicalcpu");
  return static_cast<int>(fastest > 0 ? fastest : number("hw.physicalcpu"));
}

// All of it, since the system compresses other programs' pages to make room.
std::optional<int64_t> available_memory() {
  const int64_t bytes = number("hw.memsize");
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

ArmFeatures arm_features() {
  return {number("hw.optional.arm.FEAT_DotProd") != 0, number("hw.optional.arm.FEAT_I8MM") != 0};
}

int64_t l2_cache_bytes() {
  const int64_t sharers = number("hw.perflevel0.cpusperl2");
  return sharers > 0 ? number("hw.perflevel0.l2cachesize") / sharers : number("hw.l2cachesize");
}

int64_t last_level_cache_bytes() {
  return std::max({number("hw.l3cachesize"), number("hw.perflevel0.l2cachesize"), number("hw.l2cachesize")});
}

}  // namespace kernlet::os
