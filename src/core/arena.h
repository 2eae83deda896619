#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/arithmetic.h"

namespace kernlet {

inline constexpr int64_t kAlignment = 64;

// The part of `bytes` from its first aligned address on. Size queries add kAlignment to pay for it.
inline std::span<std::byte> aligned_part(std::span<std::byte> bytes) {
  const size_t skipped = -reinterpret_cast<uintptr_t>(bytes.data()) & (kAlignment - 1);
  return bytes.subspan(skipped < bytes.size() ? skipped : bytes.size());
}

// Zeroed, aligned memory that is all freed together. Small pieces share slabs, and so huge pages.
class Arena {
 public:
  std::span<std::byte> allocate(int64_t bytes);

  template <class T>
  std::span<T> allocate_array(int64_t count) {
    return {reinterpret_cast<T*>(allocate(count * int64_t{sizeof(T)}).data()), static_cast<size_t>(count)};
  }

 private:
  std::vector<std::shared_ptr<std::byte>> slabs_;
  std::span<std::byte> free_;
};

// Memory for a container: the caller's if it lent any, else pages of its own.
std::shared_ptr<std::byte> borrow_or_allocate(const char* owner, std::span<std::byte> lent, int64_t bytes,
                                              bool huge);

}  // namespace kernlet
