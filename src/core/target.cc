#include "core/target.h"

#include <algorithm>
#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "core/os.h"
#include "core/require.h"
#include "kernlet/cpu.h"

namespace kernlet {
namespace {

struct TargetNames {
  std::string_view family;
  std::string_view variant;
  const char* in_path;
};

constexpr TargetNames kNames[] = {{"portable", "portable", "portable"},
                                  {"neon", "neon-base", "neon"},
                                  {"neon", "neon-dotprod", "neon-dotprod"},
                                  {"neon", "neon-i8mm", "neon-i8mm"},
                                  {"avx2", "avx2-base", "avx2"},
                                  {"avx2", "avx2-vnni", "avx2-vnni"},
                                  {"avx512", "avx512-base", "avx512"},
                                  {"avx512", "avx512-vnni", "avx512-vnni"},
                                  {"avx512", "avx512-bf16", "avx512-bf16"}};

// Whether it is for the architecture of this build.
bool is_native(const TargetNames& names) {
#if defined(__aarch64__)
  if (names.family == "neon") return true;
#elif defined(__x86_64__)
  if (names.family.starts_with("avx")) return true;
#endif
  return names.family == "portable";
}

const TargetNames& names_of(Target target) { return kNames[static_cast<int>(target)]; }

X86Features read_features() {
  X86Features features;
#if defined(__x86_64__)
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_max(0, &ebx);
  features.is_amd = ebx == signature_AMD_ebx;
  __get_cpuid(1, &eax, &ebx, &features.leaf1_ecx, &edx);
  features.family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
  __get_cpuid_count(7, 0, &eax, &features.leaf7_ebx, &features.leaf7_ecx, &edx);
  if (eax >= 1) __get_cpuid_count(7, 1, &features.leaf7_1_eax, &ebx, &ecx, &edx);
  if ((features.leaf1_ecx & bit_OSXSAVE) != 0) {
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    features.saved_state = uint64_t{edx} << 32 | eax;
  }
#endif
  return features;
}

bool has(uint64_t word, std::initializer_list<int> bits) {
  return std::ranges::all_of(bits, [&](int bit) { return (word >> bit & 1) != 0; });
}

constexpr uint32_t kAvxVnni = 1 << 4;  // leaf 7.1, eax

bool is_skipped(Target target) {
  return target == Target::avx2_vnni && !has_avx_vnni().load(std::memory_order_relaxed);
}

// It may be one that is skipped.
Target best_for_this_cpu() {
#if defined(__aarch64__)
  return best_target(os::arm_features());
#else
  X86Features features = read_features();
  features.leaf7_1_eax |= kAvxVnni;
  return best_target(features);
#endif
}

Target highest_available() {
  static const Target highest = [] {
    const Target target = std::min(best_for_this_cpu(), Target::KERNLET_TOP_TARGET);
    const char* ceiling = std::getenv("KERNLET_MAX_ISA");
    if (ceiling == nullptr || *ceiling == '\0') return target;
    return std::min(target, parse_ceiling(ceiling, "KERNLET_MAX_ISA"));
  }();
  return highest;
}

std::atomic<Target> run_time_ceiling{Target::KERNLET_TOP_TARGET};

}  // namespace

Target parse_ceiling(std::string_view ceiling, std::string_view origin) {
  const char* fault = "unknown target";
  for (int index = std::size(kNames) - 1; index >= 0; --index) {
    if (kNames[index].family != ceiling && kNames[index].variant != ceiling) continue;
    if (is_native(kNames[index])) return static_cast<Target>(index);
    fault = "another architecture's target";
  }
  std::vector<std::string_view> valid;
  for (const TargetNames& names : kNames) {
    for (const std::string_view name : {names.family, names.variant}) {
      if (is_native(names) && std::ranges::find(valid, name) == valid.end()) valid.push_back(name);
    }
  }
  fail(origin, ": ", fault, " '", ceiling, "'; expected one of ",
       join(valid, [](auto name) { return name; }));
}

Target best_target(ArmFeatures features) {
  if (!features.dotprod) return Target::neon_base;
  return features.i8mm ? Target::neon_i8mm : Target::neon_dotprod;
}

ArmFeatures from_hardware_capabilities(uint64_t first, uint64_t second) {
  enum { kCrc32 = 7, kAtomics = 8, kRoundingMultiply = 12, kDotProduct = 20 };  // AT_HWCAP
  enum { kI8mm = 13 };                                                          // AT_HWCAP2
  return {has(first, {kCrc32, kAtomics, kRoundingMultiply, kDotProduct}), has(second, {kI8mm})};
}

Target best_target(const X86Features& features) {
  enum { kFma = 12, kOsSavesState = 27, kAvx = 28, kF16c = 29 };               // leaf 1, ecx
  enum { kAvx2 = 5, kFoundation = 16, kDq = 17, kBw = 30, kVl = 31 };          // leaf 7, ebx
  enum { kVnni = 11 };                                                         // leaf 7, ecx
  enum { kBf16 = 5 };                                                          // leaf 7.1, eax
  enum { kXmm = 1, kYmm = 2, kMasks = 5, kZmmUpperHalves = 6, kHighZmm = 7 };  // XCR0

  if (!has(features.leaf1_ecx, {kFma, kOsSavesState, kAvx, kF16c}) || !has(features.leaf7_ebx, {kAvx2}) ||
      !has(features.saved_state, {kXmm, kYmm})) {
    return Target::portable;
  }
  if (!has(features.leaf7_ebx, {kFoundation, kDq, kBw, kVl}) ||
      !has(features.saved_state, {kMasks, kZmmUpperHalves, kHighZmm})) {
    return (features.leaf7_1_eax & kAvxVnni) != 0 ? Target::avx2_vnni : Target::avx2_base;
  }
  if (!has(features.leaf7_ecx, {kVnni})) return Target::avx512_base;
  return has(features.leaf7_1_eax, {kBf16}) ? Target::avx512_bf16 : Target::avx512_vnni;
}

std::atomic<bool>& has_avx_vnni() {
  static std::atomic<bool> present{(read_features().leaf7_1_eax & kAvxVnni) != 0};
  return present;
}

// Zen 4, which is family 25 with AVX-512. Without prefetches, Zen 5 loses up to half its speed.
bool streams_best_unaided(const X86Features& features) {
  return features.is_amd && features.family == 25 && best_target(features) >= Target::avx512_base;
}

std::atomic<bool>& streams_best_unaided() {
  static std::atomic<bool> unaided{streams_best_unaided(read_features())};
  return unaided;
}

// Skylake to Cooper Lake, which are the CPUs with AVX-512 and without its VBMI.
bool wide_floats_lower_clock(const X86Features& features) {
  constexpr uint32_t kVbmi = 1 << 1;  // leaf 7, ecx
  return best_target(features) >= Target::avx512_base && (features.leaf7_ecx & kVbmi) == 0;
}

bool wide_floats_lower_clock() {
  static const bool lowers = wide_floats_lower_clock(read_features());
  return lowers;
}

// It does twice the work of FMAs in the same time on Zen 4 and 5, and half of it on Sapphire Rapids.
bool bf16_dot_pays(const X86Features& features) {
  return features.is_amd && best_target(features) >= Target::avx512_bf16;
}

std::atomic<bool>& bf16_dot_pays() {
  static std::atomic<bool> pays{bf16_dot_pays(read_features())};
  return pays;
}

Target active_target() {
  const Target target = std::min(highest_available(), run_time_ceiling.load(std::memory_order_relaxed));
  return is_skipped(target) ? Target::avx2_base : target;
}

std::string_view isa() { return names_of(active_target()).family; }

std::string_view isa_variant() { return names_of(active_target()).variant; }

std::vector<std::string_view> available_isas() {
  std::vector<std::string_view> variants;
  for (int index = 0; index <= static_cast<int>(highest_available()); ++index) {
    if (is_native(kNames[index]) && !is_skipped(static_cast<Target>(index)))
      variants.push_back(kNames[index].variant);
  }
  return variants;
}

void set_max_isa(std::string_view ceiling) { run_time_ceiling = parse_ceiling(ceiling, "set_max_isa"); }

const char* name_in_path(Target target) { return names_of(target).in_path; }

}  // namespace kernlet
