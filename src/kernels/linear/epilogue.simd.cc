#include "kernels/linear/epilogue.simd.h"

#include "kernels/common/row_access.simd.h"
#include "simd/activations.h"

namespace kernlet::KERNLET_TARGET {
namespace {

KERNLET_INLINE F32 activated(Activation activation, F32 x) {
  return by_parts(x, [=](native::Floats part) KERNLET_LAMBDA_INLINE {
    if (activation == Activation::silu) return silu(part);
    return activation == Activation::gelu ? gelu(part) : gelu_tanh(part);
  });
}

}  // namespace

void finish_tile(const Product& product, const float* sums, int width, int64_t first_row, Range tokens) {
  const Epilogue epilogue = product.epilogue;
  const Row bias = product.bias;
  const auto loop = [&](auto access) {
    for (int64_t row = first_row; row < smaller(first_row + width, product.rows); row += kLanes) {
      const int count = lanes_left(row, product.rows);
      for (int64_t token = tokens.begin; token < tokens.end; ++token) {
        const Row out = advanced(product.out, token * product.out_stride);
        F32 y = load(sums + (token - tokens.begin) * width + (row - first_row));
        if (bias.data != nullptr) y = y + access.read(bias, row, count);
        if (epilogue == Epilogue::add) y = access.read(out, row, count) + y;
        if (epilogue == Epilogue::activate) y = activated(product.activation, y);
        if (epilogue == Epilogue::gate) y = activated(product.activation, access.read(out, row, count)) * y;
        access.write(out, row, count, y);
      }
    }
  };
  with_access(loop, product.out, bias);
}

}  // namespace kernlet::KERNLET_TARGET
