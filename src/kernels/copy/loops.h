#pragma once

#include <atomic>

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"

namespace kernlet {

// A register is taken apart into 2 or 4 runs, or put together from them, without leaving the registers.
inline constexpr int kMaxZipped = 4;

struct CopyLoops {
  Target target;
  // Both have the type of `to`. By value, they would be copied through the store buffer, and wait there
  // behind the stores of the call before.
  void (*copy)(const Matrix& from, const Matrix& to, int64_t rows, int64_t columns);
  // The same past the caches, where both have contiguous rows. finish_streaming() has to follow.
  void (*stream)(const Matrix& from, const Matrix& to, int64_t rows, int64_t columns);
  void (*finish_streaming)();
  // Writes each element of contiguous rows 2 or 4 times over, as upsampling does.
  void (*repeat)(const Matrix& from, const Matrix& to, int64_t rows, int64_t columns, int count);
  // joined[i][part] = parts[part][i] for `length` elements of `size` bytes, and the reverse.
  void (*zip)(std::byte* joined, std::byte* const* parts, int count, int64_t size, int64_t length);
  void (*unzip)(std::byte* joined, std::byte* const* parts, int count, int64_t size, int64_t length);
};

// In bytes. Shorter rows have too many partial lines to stream.
inline constexpr int64_t kShortestStreamedRow = 1024;

// A call that reads and writes this many bytes together leaves nothing of use in the cache, so its stores
// pass it by. It starts as the size of the last level. Tests lower it.
std::atomic<int64_t>& streaming_threshold();

// copy() on this thread, for views that have been checked.
void copy_here(const ConstView& x, const ConstView& out);

}  // namespace kernlet
