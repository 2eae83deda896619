#include "core/arena.h"

#include <cstdlib>

#include "core/os.h"
#include "core/require.h"

namespace kernlet {

std::span<std::byte> Arena::allocate(int64_t bytes) {
#if defined(KERNLET_SANITIZED)
  // A sanitizer sees where an allocation ends, but not where a piece of a slab does.
  const auto room = static_cast<size_t>(bytes + kAlignment);
  const std::shared_ptr<std::byte> slab(static_cast<std::byte*>(std::calloc(room, 1)), std::free);
  if (slab == nullptr) throw OutOfMemory(text_of("cannot allocate ", room >> 20, " MiB"));
  slabs_.push_back(slab);
  return aligned_part({slab.get(), room}).first(static_cast<size_t>(bytes));
#else
  // The untouched end of a slab costs no memory, but its last huge page does: 2 MB in 128 at worst.
  constexpr int64_t kSlabBytes = int64_t{128} << 20;
  const auto padded = static_cast<size_t>(round_up(bytes, kAlignment));
  if (padded > free_.size()) {
    const auto size = static_cast<size_t>(larger(round_up(bytes, kAlignment), kSlabBytes));
    slabs_.push_back(os::allocate_pages(size, true));
    free_ = {slabs_.back().get(), size};
  }
  const auto piece = free_.first(static_cast<size_t>(bytes));
  free_ = free_.subspan(padded);
  return piece;
#endif
}

std::shared_ptr<std::byte> borrow_or_allocate(const char* owner, std::span<std::byte> lent, int64_t bytes,
                                              bool huge) {
  if (lent.empty()) return os::allocate_pages(static_cast<size_t>(bytes), huge);
  require(std::ssize(lent) >= bytes, owner, ": storage of ", lent.size(), " bytes; expected at least ",
          bytes);
  return {std::shared_ptr<void>(), aligned_part(lent).data()};
}

}  // namespace kernlet
