#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"

namespace kernlet {

// The most rows that lanes own at a time. Their totals stay in L1, and each read is still 2 KB long.
inline constexpr int64_t kMaxColumns = 512;

// Softmax's weights wait on the stack for their sum, if a row of them takes no more than this.
inline constexpr int64_t kHeldBytes = 16 << 10;

// In both of these, `along` goes row by row, and `across` gives each row to a lane. Either takes
// [rows, length].
struct SoftmaxLoops {
  using Loop = void (*)(bool logarithm, Matrix x, Matrix out, int64_t rows, int64_t length);

  Target target;
  Loop along;
  Loop across;
  // Like `along`, without the logarithm, for rows within kHeldBytes as f32, or as f64 if a plane has that
  // type.
  void (*short_rows)(Matrix x, Matrix out, int64_t rows, int64_t length);
};

enum class Reduction : uint8_t { sum, max, min };

struct ReduceLoops {
  // Folds each row into its total.
  using Loop = void (*)(Reduction reduction, bool in_f64, Matrix x, int64_t rows, int64_t length,
                        double* totals);

  Target target;
  Loop along;
  Loop across;
  // The first index at which each row has its value, where NaN equals NaN.
  void (*find_along)(Matrix x, int64_t rows, int64_t length, const double* values, int64_t* indices);
  void (*find_across)(Matrix x, int64_t rows, int64_t length, const double* values, int64_t* indices);
  // Rounds once to the type of `out`.
  void (*write)(const double* values, int64_t count, Row out);
};

}  // namespace kernlet
