#include "core/os.h"
#include "kernels/common/iteration.h"
#include "kernels/common/views.h"
#include "kernels/copy/loops.h"
#include "kernlet/copy.h"

namespace kernlet {
namespace {

// A transpose goes by squares with sides of this many bytes, so that both arrays move in runs of lines.
constexpr int64_t kSquareBytes = 512;

// Whether the last axis only repeats each element of a run 2 or 4 times. A call for each run costs a fifth
// more.
bool repeats_runs(const Iteration& iteration) {
  const Matrix to = iteration.first_plane(0), from = iteration.first_plane(1);
  const int64_t count = iteration.columns();
  return (count == 2 || count == kMaxZipped) && iteration.planes() > 1 && iteration.rows() > 0 &&
         from.column_stride == 0 && from.row_stride == 1 && to.column_stride == 1 && to.row_stride == count;
}

void copy_repeating(const char* operation, Iteration& iteration, DType dtype, Executor& executor) {
  const auto& loops = active_loops<CopyLoops>();
  record_path(operation, type_name(dtype), loops.target, "repeat");
  const int count = static_cast<int>(iteration.columns()),
            team = team_size_moving(executor, 2 * element_bytes(dtype) * iteration.elements());
  iteration.drop_columns();
  share_blocks(executor, team, iteration,
               iteration.block_of(shared_block_elements(iteration.elements(), team)), [&](Blocks blocks) {
                 for (; blocks; blocks.next())
                   loops.repeat(blocks[1], blocks[0], blocks.rows(), blocks.columns(), count);
               });
}

// `traffic` is the bytes that the whole call reads and writes.
void copy_strided(const char* operation, const ConstView& x, const ConstView& out, int64_t traffic,
                  Executor& executor) {
  const auto& loops = active_loops<CopyLoops>();
  Iteration iteration(out.shape, {&out, &x});
  if (repeats_runs(iteration)) return copy_repeating(operation, iteration, out.dtype, executor);
  const bool transposes = iteration.expose_transpose(1);
  const Matrix to = iteration.first_plane(0), from = iteration.first_plane(1);
  const int64_t size = element_bytes(out.dtype);
  const bool in_rows = to.column_stride == 1 && from.column_stride == 1;
  const bool streams =
      in_rows && traffic >= streaming_threshold() && iteration.columns() * size >= kShortestStreamedRow;
  record_path(operation, type_name(out.dtype), loops.target,
              streams                   ? "rows-streamed"
              : in_rows                 ? "rows"
              : transposes              ? "transpose"
              : from.column_stride == 0 ? "fill"
                                        : "strided");

  const int team = team_size_moving(executor, 2 * size * iteration.elements());
  BlockShape shape = iteration.block_of(shared_block_elements(iteration.elements(), team));
  if (const int64_t side = kSquareBytes / size; transposes && iteration.columns() > side)
    shape = {side, larger(side, side * side / iteration.rows() / kCacheLine * kCacheLine)};
  const auto copy_block = streams ? loops.stream : loops.copy;
  share_blocks(executor, team, iteration, shape, [&](Blocks blocks) {
    for (; blocks; blocks.next()) copy_block(blocks[1], blocks[0], blocks.rows(), blocks.columns());
    if (streams) loops.finish_streaming();
  });
}

// The size of what each part has in a row of `whole`, if that is a single lane in 2 or 4 dense parts. Else 0.
template <class Part>
int64_t zipped_bytes(const ConstView& whole, int axis, std::span<const Part> parts) {
  if ((parts.size() != 2 && parts.size() != kMaxZipped) || bytes_in(whole) == 0) return 0;
  const int64_t bytes = parts[0].shape[axis] * dense_strides(whole.shape)[axis] * element_bytes(whole.dtype);
  const auto suits = [&](const Part& part) { return part.shape == parts[0].shape && is_dense(part); };
  return bytes <= 8 && (bytes & (bytes - 1)) == 0 && is_dense(whole) && std::ranges::all_of(parts, suits)
             ? bytes
             : 0;
}

template <class Part>
void require_parts(const char* operation, const ConstView& whole, int axis, std::span<const Part> parts) {
  require(!parts.empty(), operation, ": no parts; expected at least one");
  int64_t total = 0;
  for (const Part& part : parts) {
    Dims expected = whole.shape;
    if (part.rank() == whole.rank()) total += expected[axis] = part.shape[axis];
    if constexpr (std::is_same_v<Part, View>) {
      require_output(operation, part, expected, {whole.dtype});
      require_apart(operation, "x", whole, part);
      for (const Part* other = parts.data(); other < &part; ++other)
        require_apart(operation, "another output", *other, part);
    } else {
      require_shape(operation, "a part", part, expected, {whole.dtype});
      require_apart(operation, "a part", part, whole);
    }
  }
  require(total == whole.shape[axis], operation, ": the parts have ", total, " along axis ", axis,
          "; expected ", whole.shape[axis], ", for shape ", whole.shape);
}

// Writable parts are split from `whole`, and others are joined into it.
template <class Part>
void copy_parts(const char* operation, const ConstView& whole, int axis, std::span<const Part> parts,
                Executor& executor) {
  constexpr bool kSplits = std::is_same_v<Part, View>;
  axis = checked_axis(operation, axis, whole.shape);
  require_parts(operation, whole, axis, parts);
  const int64_t traffic = 2 * bytes_in(whole), size = zipped_bytes(whole, axis, parts);
  if (size == 0) {
    int64_t first = 0;
    for (const Part& given : parts) {
      const ConstView part = given;
      const ConstView place = slice(whole, axis, first, part.shape[axis]);
      copy_strided(operation, kSplits ? place : part, kSplits ? part : place, traffic, executor);
      first += part.shape[axis];
    }
    return;
  }

  const auto& loops = active_loops<CopyLoops>();
  record_path(operation, type_name(whole.dtype), loops.target, kSplits ? "unzip" : "zip");
  const int count = static_cast<int>(parts.size()), team = team_size_moving(executor, traffic);
  const int64_t length = bytes_in(parts[0]) / size, piece = shared_block_elements(length, team);
  parallel_shares(executor, team, ceil_div(length, piece), [&](int64_t begin, int64_t end, int) {
    std::byte* runs[kMaxZipped];
    for (int part = 0; part < count; ++part) runs[part] = as_operand(parts[part].data) + begin * piece * size;
    (kSplits ? loops.unzip : loops.zip)(as_operand(whole.data) + begin * piece * size * count, runs, count,
                                        size, smaller(end * piece, length) - begin * piece);
  });
}

}  // namespace

std::atomic<int64_t>& streaming_threshold() {
  static const int64_t cache = os::last_level_cache_bytes();
  static std::atomic<int64_t> bytes{cache > 0 ? cache : INT64_MAX};
  return bytes;
}

void copy_here(const ConstView& x, const ConstView& out) {
  Iteration iteration(out.shape, {&out, &x});
  iteration.expose_transpose(1);
  const auto copy_plane = active_loops<CopyLoops>().copy;
  for (Blocks plane(iteration); plane; plane.next())
    copy_plane(plane[1], plane[0], plane.rows(), plane.columns());
}

void copy(const ConstView& x, const View& out, Executor& executor) {
  require_broadcasts("copy", "x", x, out.shape, kAllTypes);
  require_output("copy", out, out.shape, {x.dtype});
  require_apart_or_in_place("copy", "x", x, out);
  if (!is_in_place(x, out)) copy_strided("copy", x, out, bytes_in(x) + bytes_in(out), executor);
}

void split(const ConstView& x, int axis, std::span<const View> outputs, Executor& executor) {
  require_valid("split", "x", x, kAllTypes);
  copy_parts("split", x, axis, outputs, executor);
}

void concat(std::span<const ConstView> parts, int axis, const View& out, Executor& executor) {
  require_output("concat", out, out.shape, kAllTypes);
  copy_parts("concat", out, axis, parts, executor);
}

}  // namespace kernlet
