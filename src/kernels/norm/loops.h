#pragma once

#include "kernels/common/dispatch.h"
#include "kernels/common/row.h"

namespace kernlet {

enum class NormKind : uint8_t { rms, layer };

// Planes of [rows, length]. All but `x` and `out` may be absent.
struct NormPlanes {
  Matrix x, out, weight, bias, residual, sum;
  int64_t rows;
  int64_t length;
  bool in_f64;
};

struct Moments {
  double mean;
  // The sum of the squares about the mean, until it becomes the factor that a row is scaled by.
  double spread;
};

struct NormLoops {
  Target target;
  // Both steps, for rows that are each one run.
  void (*normalize)(NormKind kind, double eps, const NormPlanes& planes, Moments* moments);
  // These take `count` of the rows from `first` on. The second's r-th takes moments[r * step].
  void (*measure)(NormKind kind, const NormPlanes& planes, int64_t first, int64_t count, Moments* moments);
  void (*apply)(const NormPlanes& planes, int64_t first, int64_t count, const Moments* moments, int64_t step);
};

// A norm that another kernel does on its way, with the bits of the public ones.
struct RowNorm {
  NormKind kind;
  double eps;
  Row weight;
  Row bias;
};

void normalize_row(const RowNorm& norm, Row x, Row out, int64_t length);

}  // namespace kernlet
