#include "kernels/elementwise/program.h"

#include <bit>

#include "kernels/common/views.h"

namespace kernlet {
namespace {

// All of a program's buffers fit in half of the smallest L1. With few of them, a smaller block is no slower.
constexpr int64_t kPoolBytes = 16 << 10;
constexpr int64_t kLargestBuffer = 4 << 10;

// Shorter rows are laid end to end in a buffer, since each would be mostly tail.
constexpr int64_t kShortRow = 32;

template <class T>
bool holds_zero(const Matrix& plane, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < (plane.row_stride == 0 ? 1 : rows); ++row) {
    const T* first = reinterpret_cast<const T*>(plane.from(row, 0).data);
    const T* end = first + (plane.column_stride == 0 ? 1 : columns);
    if (std::find(first, end, 0) != end) return true;
  }
  return false;
}

}  // namespace

Program::Program(const Iteration& iteration, int inputs, std::span<const ChainStep> steps, DType working,
                 Target target, Traffic traffic)
    : iteration_(iteration),
      maps_(loops_for<MapLoops>(target)),
      copies_(loops_for<CopyLoops>(target)),
      operands_(inputs + 1),
      traffic_(traffic) {
  for (int operand = 0; operand < operands_; ++operand) {
    const Matrix plane = iteration.first_plane(operand);
    values_[operand] = {plane.dtype, plane.row_stride != 0, plane.column_stride != 0, -1, -1};
  }

  // The value that each of the chain's numbers stands for.
  int named[kMaxChainInputs + kMaxChainSteps];
  for (int input = 0; input < inputs; ++input) {
    int value = input + 1;
    const DType dtype = values_[value].dtype;
    if (!loops_can_reach(value)) value = emit(Action::copy, nullptr, {&value, 1}, dtype);
    named[input] = dtype == DType::boolean || steps.empty() ? value : cast(value, working);
  }
  int result = named[0];
  for (int index = 0; const ChainStep& step : steps) {
    const Form form = info(step.function).form;
    int operands[3];
    for (int i = 0; i < arity(form); ++i) operands[i] = named[step.operands[i]];
    result = named[inputs + index++] =
        emit(step.function == Function::divide && !is_real(working) ? Action::divide_integers : Action::map,
             loops_for<FunctionLoops>(target)
                 .functions.loops[static_cast<int>(step.function)][static_cast<int>(working)],
             std::span(operands, arity(form)), form == Form::comparison ? DType::boolean : working);
  }
  result = cast(result, values_[0].dtype);
  if (instruction_count_ == 0 || !loops_can_reach(0))
    emit(Action::copy, nullptr, {&result, 1}, values_[0].dtype);
  Instruction& last = instructions_[instruction_count_ - 1];
  last.out = 0;
  if (streams() && last.action == Action::copy) traffic_ = Traffic::prefetched;
  if (streams() && (last.action == Action::cast || element_bytes(values_[0].dtype) < kNarrowestStreamed))
    traffic_ = Traffic::streamed_from_buffer;
  stages_ = instruction_count_ > std::max<int>(1, static_cast<int>(steps.size()));
  assign_buffers();
}

bool Program::loops_can_reach(int operand) const {
  const Matrix plane = iteration_.first_plane(operand);
  const bool is_one_run =
      iteration_.rows() == 1 || plane.row_stride == iteration_.columns() * plane.column_stride;
  return (plane.column_stride == 0 || plane.column_stride == 1) &&
         (is_one_run || iteration_.columns() >= kShortRow);
}

int Program::emit(Action action, MapLoop loop, std::span<const int> inputs, DType dtype) {
  const int out = operands_ + instruction_count_;
  Instruction& instruction =
      instructions_[instruction_count_] = {action, loop, static_cast<int>(inputs.size()), {}, out};
  const bool fills_block = action == Action::copy;
  values_[out] = {dtype, fills_block, fills_block, -1, -1};
  for (int i = 0; const int input : inputs) {
    instruction.inputs[i++] = input;
    values_[input].last_reader = instruction_count_;
    values_[out].varies_by_row |= values_[input].varies_by_row;
    values_[out].varies_by_column |= values_[input].varies_by_column;
  }
  ++instruction_count_;
  return out;
}

int Program::cast(int value, DType dtype) {
  if (values_[value].dtype == dtype) return value;
  return emit(Action::cast,
              maps_.casts.loops[static_cast<int>(values_[value].dtype)][static_cast<int>(dtype)], {&value, 1},
              dtype);
}

// A buffer is free again once its value has been read for the last time.
void Program::assign_buffers() {
  uint64_t taken = 0;
  for (int index = 0; index < instruction_count_ - 1; ++index) {
    Value& out = values_[instructions_[index].out];
    out.buffer = std::countr_one(taken);
    taken |= uint64_t{out.last_reader >= 0} << out.buffer;
    buffers_ = std::max(buffers_, out.buffer + 1);
    widest_ = larger(widest_, element_bytes(out.dtype));
    for (const int input : std::span(instructions_[index].inputs, instructions_[index].count)) {
      if (input >= operands_ && values_[input].last_reader == index)
        taken &= ~(uint64_t{1} << values_[input].buffer);
    }
  }
}

int64_t Program::buffer_bytes() const {
  return buffers_ * kLargestBuffer <= kPoolBytes ? kLargestBuffer
                                                 : kPoolBytes / buffers_ & -int64_t{2 * kCacheLine};
}

bool Program::run(Blocks blocks, BlockShape shape) const {
  alignas(kCacheLine) std::byte pool[kPoolBytes];
  Matrix planes[kMaxValues];
  for (int index = operands_; index < operands_ + instruction_count_ - 1; ++index) {
    const Value& value = values_[index];
    planes[index] = {pool + value.buffer * buffer_bytes(),
                     !value.varies_by_row     ? 0
                     : value.varies_by_column ? shape.columns
                                              : 1,
                     value.varies_by_column, value.dtype};
  }
  bool is_defined = true;
  for (; blocks; blocks.next()) {
    for (int operand = 0; operand < operands_; ++operand) planes[operand] = blocks[operand];
    for (const Instruction& each : std::span(instructions_, instruction_count_)) {
      const Matrix& out = planes[each.out];
      const Matrix* inputs[] = {&planes[each.inputs[0]], &planes[each.inputs[1]], &planes[each.inputs[2]]};
      const int64_t rows = out.row_stride == 0 ? 1 : blocks.rows(),
                    columns = out.column_stride == 0 ? 1 : blocks.columns();
      if (each.action == Action::divide_integers)
        is_defined &=
            !(out.dtype == DType::i32 ? holds_zero<int32_t> : holds_zero<int64_t>)(*inputs[1], rows, columns);
      if (each.action == Action::copy) {
        copies_.copy(*inputs[0], out, rows, columns);
      } else {
        maps_.map(each.loop, inputs, each.count, out, rows, columns,
                  streams() && each.out != 0 ? Traffic::prefetched : traffic_);
      }
    }
  }
  if (streams()) copies_.finish_streaming();
  return is_defined;
}

}  // namespace kernlet
