#pragma once

// Functions in double for tables that must have the same bits on every machine, which rules out
// the platform's libm. Each is within 1e-13, far below the f32 that it is rounded to.
namespace kernlet::exact {

// For a finite base > 0 and a result in the normal range.
double pow(double base, double exponent);

// For a result in the normal range.
double exp(double value);

struct SinCos {
  double sin;
  double cos;
};

// For |angle| < 2^32.
SinCos sin_cos(double angle);

}  // namespace kernlet::exact
