#include "kernels/attention/loops.h"

#include "kernels/attention/chunk.simd.h"

namespace kernlet {
namespace KERNLET_TARGET {
namespace {

void load_query(Row query, int64_t dim, float scale, float* scaled) {
  for_each_vector(dim, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    store(scaled + first, AnyAccess::read(query, first, count) * scale);
  });
}

void merge(const float* partials, int rows, int64_t padded_dim, float* running) {
  const int64_t stride = partial_floats(padded_dim);
  for (int row = 0; row < rows; ++row, partials += stride, running += stride) {
    const auto added = load_as<PartialTotals>(partials + padded_dim);
    const auto kept = load_as<PartialTotals>(running + padded_dim);
    if (added.weight_sum == 0) continue;
    if (kept.weight_sum == 0) {
      for (int64_t first = 0; first < padded_dim; first += kLanes)
        store(running + first, load(partials + first));
      store_as(running + padded_dim, added);
      continue;
    }
    // The side with the lower maximum is scaled down to the other's.
    const bool rises = added.highest_score > kept.highest_score;
    const float* higher = rises ? partials : running;
    const float* lower = rises ? running : partials;
    const PartialTotals high = rises ? added : kept, low = rises ? kept : added;
    const F32 factor = exp_of_nonpositive(splat(low.highest_score - high.highest_score));
    for (int64_t first = 0; first < padded_dim; first += kLanes) {
      store(running + first, fma(load(lower + first), factor, load(higher + first)));
    }
    store_as(running + padded_dim,
             PartialTotals{high.highest_score, low.weight_sum * factor.part[0][0] + high.weight_sum});
  }
}

void finish(const float* running, int64_t dim, int64_t padded_dim, Row out) {
  const float weight_sum = load_as<PartialTotals>(running + padded_dim).weight_sum;
  const float scale = 1.0F / weight_sum;
  for_each_vector(dim, [&](int64_t first, int count) KERNLET_LAMBDA_INLINE {
    // Where every score was -infinity, nothing was merged.
    AnyAccess::write(out, first, count, weight_sum == 0 ? splat(0.0F) : load(running + first) * scale);
  });
}

template <class T>
constexpr AttentionLoops::ForType type_loops() {
  return {append<T>, attend<T>};
}

}  // namespace
}  // namespace KERNLET_TARGET

KERNLET_EXPORT_LOOPS(AttentionLoops, {type_loops<float>(), type_loops<Float16>(), type_loops<int8_t>()},
                     load_query, merge, finish)

}  // namespace kernlet
