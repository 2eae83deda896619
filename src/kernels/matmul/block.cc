// Goto's loops around the micro-kernel: a slice of B sits in L2, and every row of A passes it.

#include "kernels/matmul/block.h"

#include <bit>
#include <cstring>

namespace kernlet {
namespace {

// A slab has more rows than the CPU's prefetcher follows. Fetching the next tile's part of each, rather than
// a few rows down, gains 10-40% on a B from beyond L2, and costs up to a tenth on one within it.
constexpr int64_t kNextTileBytes = 192;

// A zero point, shifted as its operand is on the way to `wanted`.
int32_t shifted_zero(const Matrix& zero, DType operand, DType wanted) {
  const auto byte = zero.data == nullptr ? 0 : static_cast<int32_t>(*zero.data);
  const int32_t value = operand == DType::i8 ? (byte ^ 128) - 128 : byte;
  return operand == wanted ? value : wanted == DType::u8 ? value + 128 : value - 128;
}

class Block {
 public:
  Block(const Problem& problem, const Plan& plan, int64_t row, int64_t column, Scratch& scratch)
      : problem_(problem),
        plan_(plan),
        math_(*plan.arithmetic),
        scratch_(scratch),
        row_(row),
        column_(column),
        rows_(smaller(plan.block_rows, problem.m - row)),
        columns_(smaller(plan.block_columns, problem.n - column)),
        sums_columns_(needs_column_sums(problem) && !problem.constant_b),
        has_b_zeros_(problem.is_integer() &&
                     (problem[kB].dtype == DType::u8 || problem[kBZero].data != nullptr)),
        in_out_(sums_in_out(problem, plan)) {
    const int64_t line = 64 / element_bytes(math_.sum_type);
    // The sums of B's columns are row -1.
    sums_ = in_out_ ? problem[kOut].from(row, column)
                    : Matrix{scratch.sums, round_up(columns_, 16) + line, 1, math_.sum_type}.from(
                          sums_columns_, 0);
  }

  void compute() {
    if (problem_.is_integer()) load_zero_points();
    Tiles tiles;
    tiles.sums_stride = sums_.row_bytes();
    tiles.columns = columns_;
    tiles.aids_streams = plan_.aids_streams;
    tiles.unsigned_b = problem_[kB].dtype == DType::u8;
    for (int64_t k = 0; k < problem_.k; k += plan_.slice) {
      const int64_t depth = smaller(plan_.slice, problem_.k - k);
      const Panels b = slice_of_b(k, depth);
      for (int64_t row = 0; row < rows_; row += kChunkRows) {
        const int64_t rows = smaller(kChunkRows, rows_ - row);
        set_chunk_of_a(tiles, row, rows, k, depth);
        multiply_slabs(tiles, b, row, k, depth);
        // While the sums are still in the cache.
        if (k + depth == problem_.k) finish(row, rows);
      }
    }
  }

 private:
  // With one slice, a chunk's sums are finished before the next one's begin, and so can use the same memory.
  Matrix sums_from(int64_t row) const { return sums_.from(in_out_ || problem_.k > plan_.slice ? row : 0, 0); }

  Panels constant_slice(int64_t k) const {
    Panels panels = constant_panels(problem_[kB].data, problem_[kB].dtype, problem_.k);
    panels.data = panels.at(problem_.is_integer() ? k / 4 : k, column_, 0);
    return panels;
  }

  Panels slice_of_b(int64_t k, int64_t depth) const {
    const Matrix& b = problem_[kB];
    const int64_t size = element_bytes(b.dtype);
    if (plan_.b_source == BSource::rows_in_place)
      return {b.from(k, column_).data, b.row_bytes(), kOnePanel, 0, false};
    if (plan_.b_source == BSource::columns_in_place)
      return {b.from(k, column_).data, b.column_stride * size, kOnePanel, 0, false};

    // A constant is converted a panel at a time, so there the widths have to divide each other.
    const int64_t width = kHasTriplePanels && problem_.constant_b
                              ? std::bit_ceil<uint32_t>(math_.panel_columns)
                              : math_.panel_columns;
    const int64_t lane_bytes = element_bytes(math_.sum_type), step_bytes = width * lane_bytes;
    Panels packed{scratch_.b, step_bytes, width, ceil_div(depth, math_.step_values) * step_bytes + 64, true};
    if (!problem_.constant_b) {
      math_.pack_b(b.from(k, column_), depth, columns_, packed);
      return packed;
    }
    const Panels constant = constant_slice(k);
    if (plan_.b_source == BSource::constant) return constant;
    for (int64_t column = 0; column < columns_; column += constant.columns) {
      Panels part = packed;
      part.data = packed.at(0, column, lane_bytes);
      math_.pack_b({constant.at(0, column, 0), constant.columns, 1, b.dtype}, depth, constant.columns, part);
    }
    return packed;
  }

  void set_chunk_of_a(Tiles& tiles, int64_t row, int64_t rows, int64_t k, int64_t depth) const {
    const Matrix a = problem_[kA].from(row_ + row, k);
    const int64_t ones = sums_columns_ && row == 0;
    tiles.rows = ones + rows;
    tiles.sums = sums_from(row).from(-ones, 0).data;
    tiles.a = plan_.packs_a ? scratch_.a : a.data;
    // The extra line keeps rows out of each other's cache sets.
    tiles.a_stride =
        plan_.packs_a ? plan_.slice / math_.step_values * math_.a_step_bytes + 64 : a.row_bytes();
    if (!plan_.packs_a) return;
    math_.pack_a(a, rows, depth, scratch_.a + ones * tiles.a_stride, tiles.a_stride, zero_points(row));
    if (ones == 0) return;
    std::memset(scratch_.a, 1, depth);
    std::memset(scratch_.a + depth, 0, 4);
  }

  void multiply_slabs(Tiles& tiles, const Panels& b, int64_t row, int64_t k, int64_t depth) const {
    const std::byte* a = tiles.a;
    tiles.b = b;
    for (int64_t done = 0; done < depth; done += plan_.slab) {
      // Only rows in place come in several slabs.
      tiles.a = a + done * (element_bytes(math_.sum_type) / math_.step_values);
      tiles.b.data = b.data + done * b.step_bytes;
      tiles.depth = smaller(plan_.slab, depth - done);
      tiles.accumulate = k + done == 0         ? Accumulate::store
                         : plan_.resumes_slabs ? Accumulate::resume
                                               : Accumulate::add;
      tiles.next_a = plan_.prefetches ? next_chunk_of_a(row, k + done, tiles.depth) : Lookahead{};
      tiles.b_ahead = plan_.prefetches && row == 0 ? distance_to_next(b, k + done) : 0;
      if (plan_.prefetches_along_rows) tiles.b_ahead = kNextTileBytes;
      if (plan_.walks_panels && row == 0) {
        walk_panels(tiles, k);
      } else {
        plan_.multiply(tiles);
      }
    }
  }

  void walk_panels(const Tiles& whole, int64_t k) const {
    const bool is_last_slice = k + whole.depth == problem_.k;
    Tiles tiles = whole;
    tiles.b_ahead = 0;
    for (int64_t column = 0; column < columns_; column += kConstantPanelColumns) {
      tiles.b.data = whole.b.at(0, column, sizeof(float));
      tiles.sums = whole.sums + column * sizeof(float);
      tiles.columns = smaller(kConstantPanelColumns, columns_ - column);
      const bool is_last_panel = column + tiles.columns == columns_;
      // Then comes the first panel's next slice or, right behind the last slice, the next block.
      tiles.next_panel = !is_last_panel ? tiles.b.data + whole.b.panel_bytes
                                        : (is_last_slice ? tiles.b : whole.b).at(whole.depth, 0, 0);
      tiles.next_a = is_last_panel ? whole.next_a : Lookahead{};
      plan_.multiply(tiles);
    }
  }

  Lookahead next_chunk_of_a(int64_t row, int64_t k, int64_t depth) const {
    const Matrix& a = problem_[kA];
    const int64_t size = element_bytes(a.dtype), rows = smaller(kChunkRows, rows_ - row - kChunkRows);
    if (rows <= 0) return {};
    const std::byte* next = a.from(row_ + row + kChunkRows, k).data;
    if (a.column_stride == 1) return {next, a.row_bytes(), depth * size, rows};
    return {next, a.column_stride * size, rows * size, a.row_stride == 1 ? depth : 0};
  }

  // How far it is to the same place in the next panel or slab.
  int64_t distance_to_next(const Panels& b, int64_t k) const {
    if (plan_.b_source == BSource::constant) return plan_.aids_streams ? 0 : b.panel_bytes;
    // Rows of floats go by too fast: prefetched lines would push each other out of their one set of L1.
    const bool zips = plan_.b_source == BSource::rows_in_place && problem_.is_integer();
    return zips && k + plan_.slab < problem_.k ? plan_.slab * b.step_bytes : 0;
  }

  void finish(int64_t row, int64_t rows) const {
    const auto part = [&](Operand operand) { return problem_[operand].from(row_ + row, column_); };
    if (!in_out_ || problem_.alpha != 1 || problem_[kC].data != nullptr || has_b_zeros_) {
      const ZeroPoints zeros = zero_points(row);
      math_.finish({sums_from(row), part(kC), part(kOut), rows, columns_, problem_.alpha, problem_.beta,
                    part(kScale), &zeros});
    }
    if (problem_.visitor != nullptr) problem_.visitor->visit(part(kOut), rows, columns_);
  }

  ZeroPoints zero_points(int64_t row) const {
    if (!problem_.is_integer()) return {};
    return {scratch_.row_zeros + row, scratch_.row_sums + row, has_b_zeros_ ? scratch_.column_zeros : nullptr,
            column_sums()};
  }

  const uint32_t* column_sums() const {
    if (sums_columns_) return reinterpret_cast<const uint32_t*>(scratch_.sums);
    if (!needs_column_sums(problem_)) return nullptr;
    return constant_column_sums(problem_[kB].data, problem_.k, problem_.n) + column_;
  }

  void load_zero_points() const {
    for (int64_t row = 0; row < rows_; ++row) {
      scratch_.row_zeros[row] =
          shifted_zero(problem_[kAZero].from(row_ + row, 0), problem_[kA].dtype, math_.a_bytes);
      scratch_.row_sums[row] = 0;
    }
    for (int64_t column = 0; has_b_zeros_ && column < columns_; ++column) {
      scratch_.column_zeros[column] =
          shifted_zero(problem_[kBZero].from(0, column_ + column), problem_[kB].dtype, DType::i8);
    }
  }

  const Problem& problem_;
  const Plan& plan_;
  const Arithmetic& math_;
  Scratch& scratch_;
  int64_t row_;
  int64_t column_;
  int64_t rows_;
  int64_t columns_;
  bool sums_columns_;
  bool has_b_zeros_;
  bool in_out_;
  Matrix sums_;
};

}  // namespace

void compute_block(const Problem& problem, const Plan& plan, int64_t row, int64_t column, Scratch& scratch) {
  Block(problem, plan, row, column, scratch).compute();
}

}  // namespace kernlet
