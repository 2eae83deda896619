#pragma once

#include <memory>
#include <vector>

#include "core/random.h"
#include "kernlet/quant.h"

namespace kernlet {

// What references take and give: an array's values in row-major order.
using Numbers = std::vector<double>;

Numbers numbers_of(const ConstView& view);
Numbers rounded_to_f32(Numbers numbers);

// Draws a trial's arguments, and owns their memory. Every buffer ends at a page that faults.
class Inputs {
 public:
  explicit Inputs(uint64_t seed) : random_(seed) {}

  // From `lowest` to `highest`, both included.
  int64_t between(int64_t lowest, int64_t highest);
  bool one_in(int64_t chances) { return between(1, chances) == 1; }

  // Gaussian values. One array in four is in a half type, and one in four has unusual strides.
  View gaussian(const Dims& shape, float deviation = 1, float mean = 0);
  // An f32 array full of NaN, at times with unusual strides.
  View output(const Dims& shape);
  // Filled with 0xff, which is NaN in every float type.
  std::span<std::byte> bytes(int64_t count);
  // Blocks with random codes and factors over their whole range, and finite scales.
  std::span<std::byte> blocks(Format format, int64_t rows, int64_t columns);

 private:
  View array(const Dims& shape, DType dtype);
  float next_gaussian();

  Random random_;
  std::vector<std::shared_ptr<std::byte>> buffers_;
};

}  // namespace kernlet
