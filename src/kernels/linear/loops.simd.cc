#include "kernels/linear/loops.h"

#include "kernels/linear/block_product.simd.h"
#include "kernels/linear/float_product.simd.h"
#include "kernels/linear/paired_product.simd.h"
#include "kernels/linear/round_activations.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

template <DType kType, class T>
constexpr LinearLoops::ForFormat float_loops() {
  return {
      kFloatBlockValues, sizeof(FloatActivations), sizeof(FloatActivations), kFloatGroupTokens, kStreamTokens,
      kStreamTokens,     prepare_floats,           multiply_floats<kType, T>};
}

// Neither changes a result or a path's name, so no test would notice one switched off.
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(__AVXVNNI__)
static_assert(BlockTile<ReadQ4K, 1, kStreamGroupTokens, kPrefetchBytes>::kRunsInLaps);
static_assert(BlockTile<Decoded<ReadQ6K>, kBlockTilePanels, kBlockTileTokens, 0>::kFetchesUpcoming);
#endif

template <class Reader>
constexpr int kMostPhases = Reader::kIsFull ? 2 : 1;

template <class Reader>
constexpr LinearLoops::ForFormat block_loops() {
  LinearLoops::ForFormat loops{
      Reader::kValues,
      sizeof(ActivationsFor<Reader>),
      larger(sizeof(BlockActivations<Reader::kValues, kMostPhases<Reader>>),
             sizeof(PairedActivations<Reader::kValues>) / 2),
      kBlockTileTokens,
      kStreamGroupTokens,
      static_cast<int>(larger(kStreamTokens, most_streamed_groups<Reader>() * kStreamGroupTokens)),
      round_activations<Reader>,
      multiply_blocks<Reader>};
#if defined(KERNLET_HAS_PAIR_DOT)
  loops.multiply = multiply_blocks_or_pairs<Reader>;
  loops.prepare_paired = round_paired_activations<Reader>;
#endif
  return loops;
}

constexpr LinearLoops::ForFormat kFormats[] = {
    float_loops<DType::f32, float>(),
    float_loops<DType::f16, Float16>(),
    float_loops<DType::bf16, BFloat16>(),
    {},  // q8_k
#define KERNLET_BLOCK_FORMAT(name, Block, Reader) block_loops<Reader>(),
#include "kernels/quant/formats.inc"
#undef KERNLET_BLOCK_FORMAT
};

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(LinearLoops, kFormats)

}  // namespace kernlet
