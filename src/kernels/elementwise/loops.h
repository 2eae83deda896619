#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"
#include "kernels/elementwise/functions.h"

namespace kernlet {

// A run of an operand. A step of 0 reads the same 16 elements again and again, so one loop serves every
// kind of broadcast.
struct Lanes {
  const std::byte* data;
  int64_t step;  // the bytes of an element, or 0
};

// How a map treats the caches. The last two prefetch too, and CopyLoops::finish_streaming() has to follow
// them.
enum class Traffic : uint8_t { plain, prefetched, streamed, streamed_from_buffer };

// A function's results of this size fill whole registers, so its loop can stream them itself.
inline constexpr int64_t kNarrowestStreamed = 4;
// Past this many cycles for 16 floats, even AVX-512 does not wait for memory.
inline constexpr int64_t kMostStreamedCycles = 7;

// `count` is a multiple of 16. To be `streamed`, `out` is at the start of a cache line.
using MapLoop = void (*)(const Lanes* inputs, std::byte* out, int64_t count, Traffic traffic);

inline constexpr int kTypeCount = static_cast<int>(DType::boolean) + 1;

struct FunctionLoops {
  struct Table {
    MapLoop loops[kFunctionCount][kTypeCount];
  };

  Target target;
  Table functions;
};

struct MapLoops {
  struct Table {
    MapLoop loops[kTypeCount][kTypeCount];  // from, to
  };

  Target target;
  Table casts;
  // Runs a loop over planes of any size, whose rows are each contiguous or one value.
  void (*map)(MapLoop loop, const Matrix* const* inputs, int count, const Matrix& out, int64_t rows,
              int64_t columns, Traffic traffic);
};

}  // namespace kernlet
