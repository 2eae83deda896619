#include "core/target.h"

#include "core/require.h"
#include "support/targets.h"

namespace kernlet {
namespace {

// CPUID and XCR0 of a CPU with everything: FMA, OSXSAVE, AVX, F16C; AVX2, AVX-512 F, DQ, BW, VL; VNNI; BF16.
#if defined(__aarch64__)
constexpr const char* kHighestName = "neon";
constexpr const char* kValidNames = "portable, neon, neon-base, neon-dotprod, neon-i8mm";
constexpr const char* kForeignNames[] = {"avx2", "avx512-vnni"};
#else
constexpr const char* kHighestName = "avx512";
constexpr const char* kValidNames =
    "portable, avx2, avx2-base, avx2-vnni, avx512, avx512-base, avx512-vnni, avx512-bf16";
constexpr const char* kForeignNames[] = {"neon", "neon-i8mm"};
#endif

constexpr X86Features kEverything{0x38001000, 0xc0030020, 0x800, 0x20, 0xe7};

template <class Word>
Target best_without(Word X86Features::*word, int bit) {
  X86Features features = kEverything;
  features.*word &= ~(Word{1} << bit);
  return best_target(features);
}

TEST(Target, EachFeatureIsNeeded) {
  EXPECT_EQ(best_target(kEverything), Target::avx512_bf16);
  EXPECT_EQ(best_without(&X86Features::leaf7_1_eax, 5), Target::avx512_vnni);
  EXPECT_EQ(best_without(&X86Features::leaf7_ecx, 11), Target::avx512_base);
  for (const int bit : {16, 17, 30, 31})
    EXPECT_EQ(best_without(&X86Features::leaf7_ebx, bit), Target::avx2_base);
  for (const int bit : {12, 27, 28, 29})
    EXPECT_EQ(best_without(&X86Features::leaf1_ecx, bit), Target::portable);
  EXPECT_EQ(best_without(&X86Features::leaf7_ebx, 5), Target::portable);
}

TEST(Target, AvxVnniCountsOnlyWithoutAvx512) {
  X86Features features = kEverything;
  features.leaf7_1_eax |= 1 << 4;
  EXPECT_EQ(best_target(features), Target::avx512_bf16);
  features.leaf7_ebx = 1 << 5;  // AVX2 alone, as Alder Lake has
  EXPECT_EQ(best_target(features), Target::avx2_vnni);
  features.saved_state = 3;
  EXPECT_EQ(best_target(features), Target::portable);
}

TEST(Target, RegistersThatTheOsDoesNotSaveAreNotUsed) {
  for (const int bit : {1, 2}) EXPECT_EQ(best_without(&X86Features::saved_state, bit), Target::portable);
  for (const int bit : {5, 6, 7}) EXPECT_EQ(best_without(&X86Features::saved_state, bit), Target::avx2_base);
}

TEST(Target, OnlyZen4StreamsUnaided) {
  X86Features features = kEverything;
  EXPECT_FALSE(streams_best_unaided(features));
  features.is_amd = true;
  features.family = 26;
  EXPECT_FALSE(streams_best_unaided(features));
  features.family = 25;
  EXPECT_TRUE(streams_best_unaided(features));
  features.leaf7_ebx = 1 << 5;  // AVX2 alone, as Zen 3 has
  EXPECT_FALSE(streams_best_unaided(features));
#if defined(__x86_64__)
  EXPECT_EQ(streams_best_unaided(), __builtin_cpu_is("amdfam19h") && __builtin_cpu_supports("avx512f"));
#endif
}

TEST(Target, TheBf16DotPaysOnlyOnAmd) {
  X86Features features = kEverything;
  EXPECT_FALSE(bf16_dot_pays(features));
  features.is_amd = true;
  EXPECT_TRUE(bf16_dot_pays(features));
  features.leaf7_1_eax = 0;
  EXPECT_FALSE(bf16_dot_pays(features));
#if defined(__x86_64__)
  EXPECT_EQ(bf16_dot_pays(), __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16"));
#endif
}

TEST(Target, WideFloatsLowerTheClockOfTheFirstAvx512Cores) {
  X86Features features = kEverything;
  features.leaf7_ecx |= 1 << 1;
  EXPECT_FALSE(wide_floats_lower_clock(features));
  features.leaf7_ecx &= ~(1U << 1);
  EXPECT_TRUE(wide_floats_lower_clock(features));
  features.leaf7_ebx &= ~(1U << 16);
  EXPECT_FALSE(wide_floats_lower_clock(features));
#if defined(__x86_64__)
  EXPECT_EQ(wide_floats_lower_clock(),
            __builtin_cpu_supports("avx512vl") && !__builtin_cpu_supports("avx512vbmi"));
#endif
}

TEST(Target, ACeilingLowersThePickAndNeverRaisesIt) {
  set_max_isa("portable");
  EXPECT_EQ(isa(), "portable");
  set_max_isa(kHighestName);
  EXPECT_EQ(isa_variant(), available_isas().back());
  EXPECT_LE(active_target(), Target::KERNLET_TOP_TARGET);
}

TEST(Target, AMisspeltOrForeignCeilingListsTheNames) {
  EXPECT_REFUSED(set_max_isa("avx3"), text_of("unknown target 'avx3'; expected one of ", kValidNames));
  for (const char* foreign : kForeignNames) {
    EXPECT_REFUSED(set_max_isa(foreign),
                   text_of("another architecture's target '", foreign, "'; expected one of ", kValidNames));
  }
}

TEST(Target, ArmVariantsNeedAllThatTheyAreCompiledWith) {
  constexpr uint64_t kCortexA53 = 0x887, kCortexA76 = 0x119fff, kI8mm = 0x2000;
  const auto best = [](uint64_t first, uint64_t second) {
    return best_target(from_hardware_capabilities(first, second));
  };
  EXPECT_EQ(best(kCortexA53, 0), Target::neon_base);
  EXPECT_EQ(best(kCortexA76, ~kI8mm), Target::neon_dotprod);
  EXPECT_EQ(best(kCortexA76, kI8mm), Target::neon_i8mm);
  for (const int bit : {7, 8, 12, 20})
    EXPECT_EQ(best(kCortexA76 & ~(uint64_t{1} << bit), kI8mm), Target::neon_base);
}

// Emulated runs say what they expect, since passing on `portable` would prove nothing about the rest.
TEST(Target, IsTheOneThatTheRunExpects) {
  const char* expected = std::getenv("KERNLET_EXPECTED_ISA");
  if (expected == nullptr) GTEST_SKIP() << "KERNLET_EXPECTED_ISA is not set";
  EXPECT_EQ(available_isas().back(), expected);
}

}  // namespace
}  // namespace kernlet
