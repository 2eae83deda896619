#include "core/arena.h"
#include "kernels/common/views.h"
#include "kernels/linear/packing.h"
#include "kernels/quant/format.h"
#include "kernels/quant/loops.h"

namespace kernlet {

// Reads the packed form, so that a model whose output head is its embedding table keeps it once.
void embedding(std::span<const int32_t> ids, const Weights& table, const View& out, Executor& executor) {
  require_output("embedding", out, {std::ssize(ids), table.columns()});
  for (const int32_t id : ids) {
    require(id >= 0 && id < table.rows(), "embedding: id ", id, " is out of range; expected 0 to ",
            table.rows() - 1);
  }
  const auto& loops = active_loops<QuantLoops>();
  record_path("embedding", info(table.format()).name, loops.target);
  const auto dequantize = loops.formats[static_cast<int>(table.format())].dequantize;
  for_each_row(executor, out.shape, 4, [&](int64_t token) {
    for (int64_t first = 0; first < table.columns(); first += kMaxBlockValues) {
      const int64_t columns = smaller(kMaxBlockValues, table.columns() - first);
      alignas(kAlignment) std::byte stored[kMaxBlockValues * sizeof(float)];
      unpack_row(table, ids[token], first, columns, stored);
      dequantize(stored, tail_of(row_at(out, token), first), columns);
    }
  });
}

}  // namespace kernlet
