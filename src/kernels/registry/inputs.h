#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/arithmetic.h"
#include "core/random.h"
#include "kernlet/quant.h"

namespace kernlet {

// What references take and give: an array's values in row-major order.
using Numbers = std::vector<double>;

Numbers numbers_of(const ConstView& view);
// Those of a view as it broadcasts to `shape`.
Numbers numbers_of(const ConstView& view, const Dims& shape);
Numbers rounded_to_f32(Numbers numbers);
// Each expected number, moved towards its result by as much as one rounding to a half type can account for.
// Results of other types get no such allowance.
Numbers allowing_for_rounding(Numbers expected, const ConstView& result);
// For all but the byte types.
void set_element(void* element, DType dtype, double value);

// Draws a trial's arguments, and owns their memory. Every buffer ends at a page that faults.
class Inputs {
 public:
  // A benchmark's sizes. Every kernel takes [m, k] as its input, and n is the width of a product.
  struct Sizes {
    int64_t m;
    int64_t n;
    int64_t k;
  };

  explicit Inputs(uint64_t seed) : random_(seed) {}
  // For timing: these sizes, and nothing unusual.
  explicit Inputs(const Sizes& sizes) : random_(0), fixed_(sizes) {}

  // From `lowest` to `highest`, both included.
  int64_t between(int64_t lowest, int64_t highest);
  bool one_in(int64_t chances) { return !fixed_ && between(1, chances) == 1; }
  // Each is the benchmark's size, up to a `multiple`, or else `drawn`.
  int64_t m(int64_t drawn) const { return fixed_ ? fixed_->m : drawn; }
  int64_t n(int64_t drawn) const { return fixed_ ? fixed_->n : drawn; }
  int64_t k(int64_t drawn, int64_t multiple = 1) const {
    return fixed_ ? round_up(fixed_->k, multiple) : drawn;
  }
  // `drawn`, or else what a benchmark takes.
  int64_t unless_timed(int64_t drawn, int64_t plain) const { return fixed_ ? plain : drawn; }
  // How many threads a workspace is for.
  int threads() { return static_cast<int>(unless_timed(between(1, 8), kernlet::threads())); }

  // Gaussian values. One array in four is in a half type, and one in four has unusual strides.
  View gaussian(const Dims& shape, float deviation = 1, float mean = 0);
  // f32 more often than not, else a half type.
  DType float_type() { return one_in(3) ? static_cast<DType>(between(1, 2)) : DType::f32; }
  // Mostly `usual` itself, and at times f32, which mixes types.
  DType mostly(DType usual) { return usual != DType::f64 && one_in(6) ? DType::f32 : usual; }
  // A shape that broadcasts to `shape`, and often is it.
  Dims broadcasting_to(const Dims& shape);
  // Gaussian numbers, or bytes over their whole range. One array in four has unusual strides.
  View values(const Dims& shape, DType dtype, float deviation = 1, float mean = 0);
  // An array full of NaN or -1, at times with unusual strides.
  View output(const Dims& shape, DType dtype = DType::f32);
  // Filled with 0xff, which is NaN in every float type.
  std::span<std::byte> bytes(int64_t count);
  // Blocks with random codes and factors over their whole range, and finite scales.
  std::span<std::byte> blocks(Format format, int64_t rows, int64_t columns);

 private:
  float next_gaussian();

  Random random_;
  std::optional<Sizes> fixed_;
  std::vector<std::shared_ptr<std::byte>> buffers_;
};

}  // namespace kernlet
