#include "core/cpuid_mask.h"

#include <gtest/gtest.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace kernlet {
namespace {

TEST(CpuidMask, ACpuWithEverythingThenLooksLikeTheTarget) {
  constexpr std::array<uint32_t, 4> kAll{~0U, ~0U, ~0U, ~0U};
  for (const Target target : {Target::portable, Target::avx2_base, Target::avx2_vnni, Target::avx512_base,
                              Target::avx512_vnni, Target::avx512_bf16}) {
    const auto seven = masked_cpuid(target, 7, 0, kAll), more = masked_cpuid(target, 7, 1, kAll);
    EXPECT_EQ(best_target({masked_cpuid(target, 1, 99, kAll)[2], seven[1], seven[2], more[0], 0xe7}), target);
    EXPECT_EQ(seven[3] >> 24 & 1, 0) << "AMX";
    EXPECT_EQ(more[0] >> 4 & 1, target == Target::avx2_vnni || target >= Target::avx512_vnni) << "AVX-VNNI";
    EXPECT_EQ(masked_cpuid(target, 4, 0, kAll), kAll);
  }
}

#if defined(__x86_64__) && !defined(KERNLET_SANITIZED)
TEST(CpuidMaskDeathTest, TheInstructionItselfAnswersSo) {
  constexpr int kHidden = 0, kVisible = 1, kCannotTrap = 2;
  const auto in_child = [] {
    if (!hide_cpu_features_above(Target::portable)) _Exit(kCannotTrap);
    uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    _Exit((ecx & bit_AVX) == 0 && (edx & bit_SSE2) != 0 ? kHidden : kVisible);
  };
  bool trapped = true;
  const auto hid_or_cannot = [&](int status) {
    trapped = !testing::ExitedWithCode(kCannotTrap)(status);
    return !trapped || testing::ExitedWithCode(kHidden)(status);
  };
  EXPECT_EXIT(in_child(), hid_or_cannot, "");
  if (!trapped) GTEST_SKIP() << "this system cannot trap CPUID";
}
#endif

}  // namespace
}  // namespace kernlet
