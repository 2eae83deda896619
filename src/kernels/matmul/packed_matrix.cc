#include <algorithm>

#include "core/arena.h"
#include "kernels/matmul/arguments.h"
#include "kernels/matmul/plan.h"

namespace kernlet {
namespace {

int64_t panels_bytes(DType dtype, int64_t depth, int64_t columns) {
  return ceil_div(columns, kConstantPanelColumns) * constant_panels(nullptr, dtype, depth).panel_bytes;
}

// A panel's bytes are signed, and a step of it holds four of each column in turn.
void sum_panel(const std::byte* panel, int64_t depth, uint32_t* sums) {
  constexpr int64_t kStepBytes = 4 * kConstantPanelColumns;
  const auto* step = reinterpret_cast<const int8_t*>(panel);
  uint32_t parts[kStepBytes] = {};
  for (int64_t left = depth; left >= 4; left -= 4, step += kStepBytes) {
    for (int64_t i = 0; i < kStepBytes; ++i) parts[i] += static_cast<uint32_t>(step[i]);
  }
  std::fill_n(sums, kConstantPanelColumns, 0);
  for (int64_t i = 0; i < kStepBytes; ++i)
    sums[i / 4] += parts[i] + (i % 4 < depth % 4 ? static_cast<uint32_t>(step[i]) : 0);
}

}  // namespace

uint32_t* constant_column_sums(std::byte* data, int64_t depth, int64_t columns) {
  return reinterpret_cast<uint32_t*>(data + panels_bytes(DType::i8, depth, columns));
}

Panels constant_panels(std::byte* data, DType dtype, int64_t depth) {
  const int64_t size = element_bytes(dtype), step_values = size == 1 ? 4 : 1;
  const int64_t step_bytes = kConstantPanelColumns * size * step_values;
  return {data, step_bytes, kConstantPanelColumns, ceil_div(depth, step_values) * step_bytes, true};
}

int64_t PackedMatrix::storage_bytes(DType dtype, int64_t rows, int64_t columns) {
  // Padding can make it 128 times as many elements, of which there must be few enough to count in bytes.
  require(rows >= 0 && columns >= 0 && static_cast<double>(rows) * static_cast<double>(columns) <= 0x1p48,
          "PackedMatrix: shape ", Dims{rows, columns},
          "; expected sizes of 0 or more, and at most 2^48 elements");
  if (rows == 0 || columns == 0) return kAlignment;
  const int64_t sums = element_bytes(dtype) == 1 ? round_up(columns, kConstantPanelColumns) : 0;
  return panels_bytes(dtype, rows, columns) + sums * int64_t{sizeof(uint32_t)} + kAlignment;
}

PackedMatrix::PackedMatrix(const ConstView& b, std::span<std::byte> storage, Executor& executor)
    : dtype_(b.dtype) {
  require_valid("PackedMatrix", "b", b,
                {DType::f32, DType::f64, DType::f16, DType::bf16, DType::u8, DType::i8});
  require(b.rank() == 2, "PackedMatrix: b has shape ", b.shape, "; expected [K, N]");
  rows_ = b.shape[0];
  columns_ = b.shape[1];
  data_ = borrow_or_allocate("PackedMatrix", storage, storage_bytes(dtype_, rows_, columns_), true);

  const Arithmetic& math = arithmetic_for(dtype_);
  const Matrix source{as_operand(b.data), b.strides[0], b.strides[1], dtype_};
  const Panels panels = constant_panels(data_.get(), dtype_, rows_);
  // Square pieces, so that both the reads and the writes come in long runs.
  constexpr int64_t kSide = 256;
  const int64_t down = ceil_div(rows_, kSide);
  parallel_for(executor, team_size(executor, rows_ * columns_), down * ceil_div(columns_, kSide),
               [&](int64_t begin, int64_t end, int) {
                 for (int64_t piece = begin; piece < end; ++piece) {
                   const int64_t row = piece % down * kSide, column = piece / down * kSide;
                   Panels to = panels;
                   to.data = panels.at(row / math.step_values, column, 0);
                   math.pack_constant(source.from(row, column), smaller(kSide, rows_ - row),
                                      smaller(kSide, columns_ - column), to);
                 }
               });
  if (element_bytes(dtype_) != 1 || rows_ == 0) return;
  uint32_t* sums = constant_column_sums(data_.get(), rows_, columns_);
  parallel_for(executor, team_size(executor, rows_ * columns_), ceil_div(columns_, kConstantPanelColumns),
               [&](int64_t begin, int64_t end, int) {
                 for (int64_t panel = begin; panel < end; ++panel)
                   sum_panel(panels.data + panel * panels.panel_bytes, rows_,
                             sums + panel * kConstantPanelColumns);
               });
}

RightOperand::RightOperand(const PackedMatrix& matrix)
    : view_(matrix.data_.get(), matrix.dtype_, {matrix.rows_, matrix.columns_}, {0, 0}), packed_(true) {}

}  // namespace kernlet
