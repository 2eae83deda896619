#include "backends/cuda/host/round_trip.h"

#include "kernels/registry/inputs.h"

namespace kernlet::cuda {

std::vector<float> floats_of(const ConstView& view, const Dims& shape) {
  if (view.absent()) return {};
  std::vector<float> values(shape.product());
  cast(broadcast_view(view, shape), {values.data(), shape});
  return values;
}

Buffer RoundTrip::in(const ConstView& view, const Dims& broadcast_to) const {
  if (view.absent()) return {};
  const Buffer buffer = room_for(broadcast_to);
  operations_->upload_floats(floats_of(view, broadcast_to), buffer);
  return buffer;
}

void RoundTrip::out(const Buffer& buffer, const View& view) const {
  if (view.absent()) return;
  std::vector<float> values(view.shape.product());
  operations_->download(buffer, values);
  // cast() would report its own path in place of the device's.
  for (int64_t row = 0; row < row_count(view.shape); ++row) {
    const Row target = row_at(view, row);
    for (int64_t column = 0; column < view.shape.last(); ++column)
      set_element(tail_of(target, column).data, view.dtype, values[row * view.shape.last() + column]);
  }
}

}  // namespace kernlet::cuda
