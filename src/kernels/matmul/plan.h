#pragma once

#include "kernels/matmul/loops.h"
#include "kernels/matmul/problem.h"

namespace kernlet {

// A thread's scratch is these, whatever the size of the matrices.
// A is packed this many rows at a time: whole tiles, and whole cache lines of a transposed A.
inline constexpr int64_t kChunkRows = 48;
inline constexpr int64_t kPackedABytes = int64_t{144} << 10;
// A block of B takes half of L2, up to this.
inline constexpr int64_t kPackedBBytes = int64_t{512} << 10;
// Sums that cannot wait in `out`. The more rows fit, the less often B is packed again.
inline constexpr int64_t kSumBytes = int64_t{1} << 20;

// Of all the parts of K together.
inline constexpr int64_t kMaxPartialSums = int64_t{1} << 16;

enum class BSource : uint8_t { rows_in_place, columns_in_place, packed_here, constant };

// How to compute a problem. What decides the bits (the kernel, slices, slabs and parts) follows from
// the problem alone; threads only change the blocks.
struct Plan {
  const char* path;
  const Arithmetic* arithmetic;
  Multiply multiply;
  BSource b_source;
  bool packs_a;
  bool prefetches;
  bool prefetches_along_rows;  // of a B in place
  bool aids_streams = false;   // as in Tiles
  bool walks_panels;           // of a constant: the first rows finish each one before the next
  bool resumes_slabs;          // rather than adding each to the sums
  int64_t slice;               // of K: what is packed at a time
  int64_t slab;                // of a slice: what one call of the kernel takes
  int64_t part;                // of K: what one task sums, where tasks split K

  int team;
  int64_t block_rows;
  int64_t block_columns;
};

// May transpose the problem and its batch, to bring the thin side or the contiguous one into place.
Plan make_plan(Problem& problem, Batch& batch, int most_threads);

// Whether it is one short row by a matrix that fits L1: one call of the micro-kernel, with nothing to finish.
// The plan would come to the same call, and take longer than it.
bool needs_no_plan(const Problem& problem);

const Arithmetic& arithmetic_for(DType dtype);

// Whether sums can be kept in `out` itself.
bool sums_in_out(const Problem& problem, const Plan& plan);
// Whether an integer product needs the sums of B's columns. Unless B is a constant, a row of ones above A
// gives them.
bool needs_column_sums(const Problem& problem);

}  // namespace kernlet
