#include "kernels/quant/loops.h"

#include "kernels/quant/dequantize.simd.h"
#include "kernels/quant/quantize.simd.h"
#include "kernels/quant/vec_dot.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

void copy(Row from, Row to, int64_t length) {
  for_each_vector(length, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    AnyAccess::write(to, first, count, AnyAccess::read(from, first, count));
  });
}

template <DType kType>
constexpr QuantLoops::ForFormat float_loops() {
  return {[](const void* stored, Row out, int64_t length) {
            copy({as_operand(stored), 1, kType}, out, length);
          },
          [](Row x, void* stored, int64_t length) {
            copy(x, {stored, 1, kType}, length);
            return true;
          },
          nullptr};
}

template <class Block>
constexpr QuantLoops::ForFormat block_loops() {
  bool (*quantize)(Row, void*, int64_t) = nullptr;
  if constexpr (kIsQuantizable<Block>) quantize = quantize_blocks<Block>;
  if constexpr (Block::kValues == BlockQ8K::kValues) {
    return {dequantize_super_blocks<Block>, quantize, vec_dot_super_blocks<Block>};
  } else {
    return {dequantize_small_blocks<Block>, quantize, vec_dot_small_blocks<Block>};
  }
}

constexpr QuantLoops::ForFormat kFormats[] = {
    float_loops<DType::f32>(),
    float_loops<DType::f16>(),
    float_loops<DType::bf16>(),
    {dequantize_q8_k, quantize_blocks<BlockQ8K>, nullptr},
#define KERNLET_BLOCK_FORMAT(name, Block, Reader) block_loops<Block>(),
#include "kernels/quant/formats.inc"
#undef KERNLET_BLOCK_FORMAT
};

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(QuantLoops, kFormats)

}  // namespace kernlet
