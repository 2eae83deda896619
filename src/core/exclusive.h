#pragma once

#include <atomic>
#include <memory>

#include "core/require.h"

namespace kernlet {

// Lets an object that serves one call at a time refuse a second, which would corrupt it.
class Exclusive {
 public:
  explicit Exclusive(const char* name) : name_(name) {}

  struct Release {
    void operator()(std::atomic<bool>* busy) const { busy->store(false, std::memory_order_release); }
  };
  using Claim = std::unique_ptr<std::atomic<bool>, Release>;

  [[nodiscard]] Claim claim() {
    require(!busy_.exchange(true, std::memory_order_acquire), "the ", name_,
            " is in use by another call; give each thread its own");
    return Claim(&busy_);
  }

 private:
  const char* name_;
  std::atomic<bool> busy_ = false;
};

}  // namespace kernlet
