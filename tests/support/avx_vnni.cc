#include "support/avx_vnni.h"

#include <cstring>

#include "core/target.h"

namespace kernlet {
namespace {

std::atomic<int64_t> emulated;

// Clang turns other products into AVX-VNNI instructions too, with operands in memory.
#if defined(__x86_64__) && defined(__linux__) && !defined(__clang__)
constexpr bool kCanEmulate = true;

// The YMM registers in a signal frame's XSAVE area.
class SavedRegisters {
 public:
  explicit SavedRegisters(void* area) : area_(static_cast<uint8_t*>(area)) {
    // A part that the header does not list holds zeros, whatever its bytes say.
    for (const int half : {0, 1}) {
      if ((area_[kHeader] & 2 << half) == 0) std::memset(area_ + kHalves[half], 0, 256);
      area_[kHeader] |= 2 << half;
    }
  }

  uint8_t* lane(int number, int index) const {
    return area_ + kHalves[index / 4] + 16 * number + 4 * (index % 4);
  }

 private:
  static constexpr int kHeader = 512, kHalves[] = {160, 576};
  uint8_t* area_;
};

void emulate(int signal, siginfo_t* info, void* context) {
  mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
  // VEX.256.66.0F38.W0 50 /r, between registers.
  const auto* code = static_cast<const uint8_t*>(info->si_addr);
  if (code[0] != 0xc4 || (code[1] & 0x1f) != 2 || (code[2] & 0x87) != 5 || code[3] != 0x50 ||
      code[4] < 0xc0) {
    // A real fault, which happens again on return.
    std::signal(signal, SIG_DFL);
    return;
  }
  const int sums = (code[4] >> 3 & 7) | (~code[1] >> 4 & 8), unsigned_bytes = ~code[2] >> 3 & 15,
            signed_bytes = (code[4] & 7) | (~code[1] >> 2 & 8);
  const SavedRegisters saved(machine.fpregs);
  for (int lane = 0; lane < 8; ++lane) {
    uint32_t sum = 0;
    std::memcpy(&sum, saved.lane(sums, lane), sizeof sum);
    for (int i = 0; i < 4; ++i)
      sum += saved.lane(unsigned_bytes, lane)[i] * static_cast<int8_t>(saved.lane(signed_bytes, lane)[i]);
    std::memcpy(saved.lane(sums, lane), &sum, sizeof sum);
  }
  machine.gregs[REG_RIP] += 5;
  emulated.fetch_add(1, std::memory_order_relaxed);
}
#else
constexpr bool kCanEmulate = false;
void emulate(int /*signal*/, siginfo_t* /*info*/, void* /*context*/) {}
#endif

}  // namespace

EmulatedAvxVnni::EmulatedAvxVnni() : of_this_cpu_(has_avx_vnni()) {
  struct sigaction action {};
  action.sa_sigaction = emulate;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, kCanEmulate ? &action : nullptr, &before_);
  has_avx_vnni() = of_this_cpu_ || kCanEmulate;
}

EmulatedAvxVnni::~EmulatedAvxVnni() {
  has_avx_vnni() = of_this_cpu_;
  sigaction(SIGILL, &before_, nullptr);
}

int64_t EmulatedAvxVnni::count() { return emulated; }

}  // namespace kernlet
