#include "core/cpuid_mask.h"

#if defined(__x86_64__) && defined(__linux__)
#define KERNLET_CAN_TRAP_CPUID
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#endif

namespace kernlet {
namespace {

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

struct Hidden {
  Target up_to;  // the highest target that lacks these
  uint32_t leaf;
  uint32_t subleaf;
  Register place;
  uint32_t bits;
  bool is_avx_vnni = false;  // which `avx2_vnni` has all the same
};

constexpr Hidden kHidden[] = {
    {Target::portable, 1, 0, kEcx, 0x30001000},           // FMA, AVX, F16C
    {Target::portable, 7, 0, kEbx, 0x00000020},           // AVX2
    {Target::avx2_vnni, 7, 0, kEbx, 0xdc230000},          // AVX-512 F, DQ, IFMA, PF, ER, CD, BW, VL
    {Target::avx2_vnni, 7, 0, kEcx, 0x00005042},          // AVX-512 VBMI, VBMI2, BITALG, VPOPCNTDQ
    {Target::avx2_vnni, 7, 1, kEdx, 0x00080000},          // AVX10
    {Target::avx512_base, 7, 0, kEcx, 0x00000800},        // AVX-512 VNNI
    {Target::avx512_base, 7, 1, kEax, 0x00000010, true},  // AVX-VNNI
    {Target::avx512_base, 7, 1, kEdx, 0x00000430},        // AVX-VNNI-INT8, AVX-NE-CONVERT, AVX-VNNI-INT16
    {Target::avx512_vnni, 7, 1, kEax, 0x00000020},        // AVX-512 BF16
    {Target::avx512_vnni, 7, 0, kEdx, 0x00800000},        // AVX-512 FP16
    {Target::avx512_bf16, 7, 0, kEdx, 0x03400000},        // AMX BF16, TILE, INT8
};

#if defined(KERNLET_CAN_TRAP_CPUID)

Target ceiling;

bool allow_cpuid(bool allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, int{allowed}) == 0; }

void emulate_cpuid(int signal, siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* code = reinterpret_cast<const uint8_t*>(registers[REG_RIP]);  // NOLINT(*-int-to-ptr)
  if (info->si_code != SI_KERNEL || code[0] != 0x0f || code[1] != 0xa2) {
    // A real fault, which happens again on return.
    std::signal(signal, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<uint32_t>(registers[REG_RAX]),
             subleaf = static_cast<uint32_t>(registers[REG_RCX]);
  std::array<uint32_t, 4> answer{};
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, answer[kEax], answer[kEbx], answer[kEcx], answer[kEdx]);
  allow_cpuid(false);
  answer = masked_cpuid(ceiling, leaf, subleaf, answer);
  registers[REG_RAX] = answer[kEax];
  registers[REG_RBX] = answer[kEbx];
  registers[REG_RCX] = answer[kEcx];
  registers[REG_RDX] = answer[kEdx];
  registers[REG_RIP] += 2;
}

#endif

}  // namespace

std::array<uint32_t, 4> masked_cpuid(Target target, uint32_t leaf, uint32_t subleaf,
                                     std::array<uint32_t, 4> answer) {
  for (const Hidden& hidden : kHidden) {
    const bool lacks = target <= hidden.up_to && !(target == Target::avx2_vnni && hidden.is_avx_vnni);
    // Leaf 1 has no subleaves, so callers leave anything in ecx.
    if (lacks && leaf == hidden.leaf && (leaf == 1 || subleaf == hidden.subleaf))
      answer[hidden.place] &= ~hidden.bits;
  }
  return answer;
}

bool hide_cpu_features_above([[maybe_unused]] Target target) {
#if defined(KERNLET_CAN_TRAP_CPUID)
  if (!allow_cpuid(true)) return false;
  ceiling = target;
  struct sigaction action {};
  action.sa_sigaction = emulate_cpuid;
  action.sa_flags = SA_SIGINFO;
  return sigaction(SIGSEGV, &action, nullptr) == 0 && allow_cpuid(false);
#else
  return false;
#endif
}

}  // namespace kernlet
