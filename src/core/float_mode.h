#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <cstdint>
#else
#include <cfenv>
#endif

namespace kernlet {

// Holds the default floating-point mode for a scope, then puts back the thread's own. Otherwise a
// host that flushes denormals on some threads would make results depend on who ran a task.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#if defined(__x86_64__)
  DefaultFloatMode() : saved_(_mm_getcsr()) {
    if ((saved_ & ~kFlags) != kDefault) _mm_setcsr(kDefault);
  }
  ~DefaultFloatMode() {
    if (_mm_getcsr() != saved_) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kFlags = 0x3f;
  static constexpr unsigned kDefault = 0x1f80;
  unsigned saved_;
#elif defined(__aarch64__)
  // Writing either register drains the pipeline, so neither is written unless it must change.
  DefaultFloatMode() : control_(control()), status_(status()) {
    if (control_ != 0) set_control(0);
  }
  ~DefaultFloatMode() {
    if (control_ != 0) set_control(control_);
    if (status() != status_) __asm__ volatile("msr fpsr, %0" : : "r"(status_) : "memory");
  }

 private:
  static uint64_t control() {
    uint64_t bits = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static uint64_t status() {
    uint64_t bits = 0;
    __asm__ volatile("mrs %0, fpsr" : "=r"(bits) : : "memory");
    return bits;
  }
  static void set_control(uint64_t bits) { __asm__ volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }

  uint64_t control_;
  uint64_t status_;
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace kernlet
