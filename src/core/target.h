#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace kernlet {

// Within an architecture each needs all that those before it need, except that some CPUs with AVX-512 lack
// AVX-VNNI. cmake/targets.cmake lists them in the same order.
enum class Target : uint8_t {
  portable,
  neon_base,
  neon_dotprod,
  neon_i8mm,
  avx2_base,
  avx2_vnni,
  avx512_base,
  avx512_vnni,
  avx512_bf16,
};

#if defined(__aarch64__)
inline constexpr bool kIsArm = true;
#else
inline constexpr bool kIsArm = false;
#endif

Target active_target();

// The best variant of the target that `ceiling` names. An error starts with `origin`.
Target parse_ceiling(std::string_view ceiling, std::string_view origin);

// What a CPU and its OS report, apart from the asking, so that tests can pose as any machine.
struct X86Features {
  uint32_t leaf1_ecx = 0;
  uint32_t leaf7_ebx = 0;
  uint32_t leaf7_ecx = 0;
  uint32_t leaf7_1_eax = 0;
  uint64_t saved_state = 0;  // XCR0
  bool is_amd = false;
  uint32_t family = 0;
};

Target best_target(const X86Features& features);

struct ArmFeatures {
  bool dotprod = false;  // with the rest of ARMv8.2, which the compiler may use beside it
  bool i8mm = false;
};

Target best_target(ArmFeatures features);

// From Linux's AT_HWCAP and AT_HWCAP2.
ArmFeatures from_hardware_capabilities(uint64_t first, uint64_t second);

// Whether this CPU has AVX-VNNI. Tests set it while they emulate its one instruction.
std::atomic<bool>& has_avx_vnni();

// Whether a CPU fetches a sequential stream faster unaided than with prefetch instructions.
bool streams_best_unaided(const X86Features& features);

// The same, for this CPU. Tests set it, to run both kinds of loop on any machine.
std::atomic<bool>& streams_best_unaided();

// Whether the bf16 dot instruction is faster than widening to f32, for any CPU and then for this one.
bool bf16_dot_pays(const X86Features& features);
std::atomic<bool>& bf16_dot_pays();

// Whether the clock falls by a quarter or so for a while after any arithmetic on wide registers, for any CPU
// and then for this one.
bool wide_floats_lower_clock(const X86Features& features);
bool wide_floats_lower_clock();

// "avx2" for avx2_base, and the whole name of any other variant.
const char* name_in_path(Target target);

}  // namespace kernlet
