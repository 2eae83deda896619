#include "kernels/rope/table.h"
#include "kernlet/copy.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

// Each token's row of a cache of cosines or sines, as [batch, tokens, pairs].
ConstView angles_of(Run& run, int input, const Dims& shape) {
  const ConstView &cache = run.input(input), &positions = run.input(3);
  require(cache.rank() == (positions.absent() ? 3 : 2) && cache.shape.last() == shape[2],
          "a table of angles has shape ", cache.shape, "; expected ",
          positions.absent() ? "[batch, tokens, " : "[positions, ", shape[2], "]");
  if (positions.absent()) return broadcast_to("a table of angles", cache, shape);
  require(positions.rank() == 2, "position_ids has shape ", positions.shape, "; expected [batch, tokens]");
  const ConstView ids = run.dense(positions), table = run.dense(cache);
  const View rows = run.scratch({ids.shape[0], ids.shape[1], shape[2]}, table.dtype);
  const int64_t row_bytes = shape[2] * element_bytes(table.dtype);
  for (int64_t token = 0, count = ids.shape.product(); token < count; ++token) {
    const int64_t position = integer_at(ids, token);
    require(position >= 0 && position < table.shape[0], "position ", position,
            " is out of range for a table of ", table.shape[0]);
    std::copy_n(as_operand(table.data) + position * row_bytes, row_bytes,
                as_operand(rows.data) + token * row_bytes);
  }
  return broadcast_to("position_ids", rows, shape);
}

// The kernel's tables, as [batch, tokens, floats].
ConstView fill_tables(Run& run, const Dims& shape, RopePairing pairing) {
  const int64_t pairs = shape[2];
  const View tables = run.scratch({shape[0], shape[1], rope_table_floats(2 * pairs)}, DType::f32);
  const auto place = [&](int64_t of_sines, int64_t of_seconds) {
    const bool halves = pairing == RopePairing::halves;
    return stepped(tables, 2, of_sines * 2 * pairs + of_seconds * (halves ? pairs : 1), pairs,
                   halves ? 1 : 2);
  };
  const ConstView cosines = angles_of(run, 1, shape), sines = angles_of(run, 2, shape);
  cast(cosines, place(0, 0), run.executor());
  cast(cosines, place(0, 1), run.executor());
  neg(sines, place(1, 0), run.executor());
  cast(sines, place(1, 1), run.executor());
  return tables;
}

Compute build_rotary(NodeReader& node) {
  return [pairing = node.flag("interleaved") ? RopePairing::interleaved : RopePairing::halves,
          heads = node.integer("num_heads", 0), part = node.integer("rotary_embedding_dim", 0)](Run& run) {
    const ConstView& given = run.input(0);
    require(given.rank() == 3 || given.rank() == 4, "X has shape ", given.shape, "; expected 3 axes or 4");
    const auto by_tokens = [&](const auto& view) {
      return permuted(given.rank() == 3 ? by_heads("X", view, heads) : view, {0, 2, 1, 3});
    };
    const ConstView x = by_tokens(given);
    const View out = by_tokens(run.output(0, given.shape));
    const int64_t width = x.shape[3], turned = part == 0 ? width : part;
    require(part >= 0 && part <= width && turned % 2 == 0, "rotary_embedding_dim is ", part, " for heads of ",
            width, "; expected an even part of a head");
    if (x.shape.product() == 0) return;
    const ConstView tables = fill_tables(run, {x.shape[0], x.shape[1], turned / 2}, pairing);
    if (turned < width)
      copy(slice(x, 3, turned, width - turned), slice(out, 3, turned, width - turned), run.executor());
    for (int64_t batch = 0; batch < x.shape[0]; ++batch) {
      const auto turning = [&](const auto& view) { return slice(picked(view, 0, batch), 2, 0, turned); };
      apply_rope_tables(static_cast<const float*>(picked(tables, 0, batch).data), pairing, turning(x),
                        turning(out), run.executor());
    }
  };
}

constexpr Operator kOperators[] = {{"", "RotaryEmbedding", 23, kFloatTypes, Worth::joins, build_rotary}};

}  // namespace

std::span<const Operator> rotary_operators() { return kOperators; }

}  // namespace kernlet::onnx
