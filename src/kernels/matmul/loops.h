#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/matmul/matrix.h"

namespace kernlet {

enum class Accumulate : uint8_t {
  store,   // sums = product
  add,     // sums = sums + product, which rounds less than one long chain
  resume,  // the chain of FMAs goes on from sums, so that slicing K changes no bit
};

// Memory that a later call will read, to prefetch a little at a time during this one.
struct Lookahead {
  const std::byte* data;
  int64_t stride;
  int64_t row_bytes;
  int64_t rows;
};

// One call of a micro-kernel: [rows, depth] of A by [depth, columns] of B. Strides are in bytes.
struct Tiles {
  const std::byte* a;
  int64_t a_stride;
  Panels b;  // for dots, B's columns lie `step_bytes` apart
  std::byte* sums;
  int64_t sums_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Accumulate accumulate;
  Lookahead next_a;
  int64_t b_ahead;  // the first rows prefetch this many bytes past what they read of B
  // Whether even a row or two prefetch the panels of a constant.
  bool aids_streams = false;
  bool unsigned_b;  // of bytes that are read in place
  // The next panel of a constant, which AVX2's f32 tiles prefetch evenly over this one. It is as deep.
  const std::byte* next_panel = nullptr;
};

// Integer products are of u8 (on NEON, s8) by s8, so an operand of the other sign is shifted by 128, along
// with its zero point. These are the shifted zero points, and the sums that take them out again.
struct ZeroPoints {
  const int32_t* of_rows;
  uint32_t* row_sums;           // of a - zero point; pack_a adds to them
  const int32_t* of_columns;    // null if all are 0
  const uint32_t* column_sums;  // of b; null if pack_a has subtracted the rows' zero points
};

// out = alpha * sums + beta * c, where c may be absent. Integers are only added, unless they have a scale:
// then out = float(sums) * scale + c, with two roundings.
struct Finish {
  Matrix sums;
  Matrix c;
  Matrix out;
  int64_t rows;
  int64_t columns;
  double alpha;
  double beta;
  Matrix scale = {};
  const ZeroPoints* zeros = nullptr;  // if they are still to be taken out of the sums
};

// A slice of K has this many steps: rows of A then take 1 KB each, and a tile's stay in L1.
inline constexpr int64_t kSliceSteps = 256;

inline constexpr int64_t kL1Bytes = int64_t{32} << 10;

inline constexpr int64_t kMaxBlockSide = 4096;

using Multiply = void (*)(const Tiles&);

// One way to multiply one type of operand.
struct Arithmetic {
  Target target;
  DType sum_type;
  int step_values;
  int a_step_bytes;
  int panel_columns;
  // Rows of A, `stride` bytes apart.
  void (*pack_a)(const Matrix& a, int64_t rows, int64_t depth, std::byte* to, int64_t stride,
                 const ZeroPoints&);
  void (*pack_b)(const Matrix& b, int64_t depth, int64_t columns, const Panels& to);
  // As pack_b, but half types stay half.
  void (*pack_constant)(const Matrix& b, int64_t depth, int64_t columns, const Panels& to);
  Multiply packed;    // B from pack_b
  Multiply constant;  // B from pack_constant
  Multiply stream;    // B in place, with contiguous rows
  Multiply one_row;   // the same, for one row of A by long rows of B
  Multiply dots;      // B in place, with contiguous columns
  void (*finish)(const Finish&);
  DType a_bytes = DType::u8;  // of integers: what pack_a shifts A to
};

struct FloatProductLoops {
  using HasByteDotVariants = void;
  Target target;
  Arithmetic types[4];  // by DType
};

struct IntegerProductLoops {
  using HasByteDotVariants = void;
  Target target;
  Arithmetic bytes;
  // With it, A's zero points are left to the finish, which then needs B's column sums.
  bool has_byte_dot;
};

// Only `avx512_bf16` has these, and they leave out the members for constants and streams.
struct Bf16DotLoops {
  Target target;
  Arithmetic pairs;
};

}  // namespace kernlet
