#include "kernels/common/views.h"
#include "kernels/elementwise/program.h"

namespace kernlet {
namespace {

constexpr Types kIntegerTypes = {DType::i32, DType::i64};

// A block of a transposed operand is this many columns, so that it reads whole lines of a few rows.
constexpr int64_t kTransposedColumns = 64;

// Prefetches gain nothing on less than this, and push the caller's own data out of L2: between calls from
// Python, that costs a tenth.
constexpr int64_t kPrefetchedBytes = int64_t{4} << 20;

// Up to here, only a power would gain from a second thread.
constexpr int64_t kPlainElements = 4096;

int64_t cycles_of(Function function, DType working) {
  return int64_t{info(function).cycles} * (element_bytes(working) == 8 ? 3 : 1);
}

// Checks that each step can take its operands, and gives the type that the loops work in.
DType working_type(const char* operation, std::span<const ConstView> inputs, std::span<const ChainStep> steps,
                   const View& out) {
  const int count = static_cast<int>(inputs.size());
  const auto is_flag = [&](int value) {
    return value < count ? inputs[value].dtype == DType::boolean
                         : info(steps[value - count].function).form == Form::comparison;
  };
  const auto first_number =
      std::ranges::find_if(inputs, [](const ConstView& view) { return view.dtype != DType::boolean; });
  const DType first = first_number == inputs.end() ? DType::boolean : first_number->dtype;
  const Types family = is_real(first) ? kRealTypes : element_bytes(first) > 1 ? kIntegerTypes : kNumberTypes;
  bool is_wide = false, is_uniform = true;
  const auto include = [&](DType dtype) {
    is_wide |= element_bytes(dtype) == 8;
    is_uniform &= dtype == first;
  };

  // Even an input that no step takes.
  for (int value = 0; value < count; ++value) {
    if (inputs[value].dtype == DType::boolean) continue;
    require_type(operation, input_name(value, count), inputs[value].dtype, family);
    include(inputs[value].dtype);
  }

  for (int index = 0; const ChainStep& step : steps) {
    require(static_cast<int>(step.function) < kFunctionCount, operation, ": step ", index,
            " has no known function");
    const FunctionInfo& function = info(step.function);
    for (int i = 0; i < arity(function.form); ++i) {
      const int value = step.operands[i];
      require(value >= 0 && value < count + index, operation, ": step ", index, " takes value ", value,
              "; expected an input or an earlier result, from 0 to ", count + index - 1);
      const bool wants_flag = function.form == Form::choice && i == 0;
      if (value >= count) {
        require(is_flag(value) == wants_flag, operation, ": step ", index, " takes value ", value,
                "; expected ", wants_flag ? "booleans" : "numbers");
      } else {
        require_type(operation, input_name(value, count), inputs[value].dtype,
                     wants_flag                       ? Types{DType::boolean}
                     : function.takes == Takes::reals ? kRealTypes
                                                      : family);
      }
    }
    require(function.takes == Takes::numbers || is_real(first), operation, ": step ", index, " is ",
            function.name, ", which takes floats; the inputs have type ", name(first));
    ++index;
  }
  const bool gives_flags = is_flag(count + static_cast<int>(steps.size()) - 1);
  require_type(operation, "out", out.dtype, gives_flags ? Types{DType::boolean} : family);
  if (!gives_flags) include(out.dtype);
  if (is_uniform && steps.size() == 1) return first;
  if (is_real(first)) return is_wide ? DType::f64 : DType::f32;
  return is_wide ? DType::i64 : DType::i32;
}

void require_operands(const char* operation, std::span<const ConstView> inputs, const View& out) {
  Dims shape;
  for (size_t index = 0; index < inputs.size(); ++index) {
    require_valid(operation, input_name(index, inputs.size()), inputs[index], kAllTypes);
    shape = broadcast_shape(operation, shape, inputs[index].shape);
  }
  require_output(operation, out, shape, kAllTypes);
  for (size_t index = 0; index < inputs.size(); ++index)
    require_apart_or_in_place(operation, input_name(index, inputs.size()), inputs[index], out);
}

// Only x86 has streaming stores. Narrow results reach them through a buffer, whose copy does not overlap the
// arithmetic: that costs exp a quarter on Zen 5.
bool gains_by_streaming(int64_t cycles, DType result, Target target) {
  const bool is_quick = target >= Target::avx512_base && element_bytes(result) >= kNarrowestStreamed;
  return target >= Target::avx2_base && cycles <= (is_quick ? kMostStreamedCycles : 3);
}

// The most particular way in which any input is broadcast.
const char* broadcast_name(const Iteration& iteration, int inputs) {
  bool scalar = false, row = false, channel = false;
  for (int operand = 1; operand <= inputs && iteration.elements() > 1; ++operand) {
    const Matrix plane = iteration.first_plane(operand);
    scalar |= plane.column_stride == 0 && plane.row_stride == 0;
    channel |= plane.column_stride == 0 && plane.row_stride != 0;
    row |= plane.column_stride != 0 && plane.row_stride == 0 && iteration.rows() > 1;
  }
  return row && channel ? "outer" : channel ? "channel" : row ? "row" : scalar ? "scalar" : "same";
}

const char* path_name(const Program& program, const Iteration& iteration, int inputs) {
  if (program.traffic() == Traffic::streamed) return "streamed";
  if (program.traffic() == Traffic::streamed_from_buffer) return "streamed-from-buffer";
  if (program.stages()) return "staged";
  return program.traffic() == Traffic::prefetched ? "prefetched" : broadcast_name(iteration, inputs);
}

}  // namespace

const char* input_name(size_t index, size_t count) {
  constexpr const char* kNames[] = {"the first input", "the second input", "the third input",
                                    "a later input"};
  return count == 1 ? "the input" : kNames[std::min<size_t>(index, 3)];
}

void evaluate(const char* operation, std::span<const ConstView> inputs, std::span<const ChainStep> steps,
              const View& out, Executor& executor, Target target) {
  require_operands(operation, inputs, out);
  const DType working = steps.empty() ? inputs[0].dtype : working_type(operation, inputs, steps, out);
  const int count = static_cast<int>(inputs.size());
  const ConstView written = out;
  const ConstView* operands[Iteration::kMaxOperands];
  operands[0] = &written;
  const int64_t elements = out.shape.product();
  int64_t bytes = elements * element_bytes(out.dtype), cycles = 0;
  bool in_place = false;
  for (int input = 0; input < count; ++input) {
    operands[input + 1] = &inputs[input];
    bytes += inputs[input].shape.product() * element_bytes(inputs[input].dtype);
    in_place |= inputs[input].data == out.data;
  }
  for (const ChainStep& step : steps) cycles += cycles_of(step.function, working);

  Iteration iteration(out.shape, std::span(operands, count + 1));
  bool transposes = false;
  for (int operand = 1; operand <= count && !transposes; ++operand)
    transposes = iteration.expose_transpose(operand);
  const int team = team_size_moving(executor, bytes, elements / kLanes * cycles);
  // Two threads fill the path to memory, so for them a cache that holds most of the arrays is still faster.
  const bool overflows_cache = (team > 1 ? bytes - bytes / 5 : bytes) >= streaming_threshold();
  // In place, the lines are in the cache already. Elements out of alignment never start at a line.
  const bool may_stream = overflows_cache && !in_place && !transposes &&
                          reinterpret_cast<uintptr_t>(out.data) % element_bytes(out.dtype) == 0 &&
                          gains_by_streaming(cycles, out.dtype, target) &&
                          iteration.columns() * element_bytes(out.dtype) >= kShortestStreamedRow;
  const Program program(iteration, count, steps, working, target,
                        may_stream                  ? Traffic::streamed
                        : bytes >= kPrefetchedBytes ? Traffic::prefetched
                                                    : Traffic::plain);
  record_path(operation, type_name(working), program.target(), path_name(program, iteration, count));
  if (elements == 0) return;

  const int64_t limit = program.block_elements();
  BlockShape shape = iteration.block_of(limit > 0 ? limit : shared_block_elements(elements, team));
  if (transposes && shape.columns > kTransposedColumns && limit > 0)
    shape = {limit / kTransposedColumns, kTransposedColumns};
  std::atomic<bool> is_defined = true;
  share_blocks(executor, team, iteration, shape, [&, shape](const Blocks& blocks) {
    if (!program.run(blocks, shape)) is_defined.store(false, std::memory_order_relaxed);
  });
  require(is_defined, operation, ": a divisor is 0; integers need one that is not");
}

bool evaluate_plainly(Function function, std::span<const ConstView> inputs, const View& out,
                      const Executor& executor, Target target) {
  const FunctionInfo& about = info(function);
  const int64_t elements = out.shape.product();
  const DType dtype = inputs[0].dtype;
  if (!is_real(dtype) || out.dtype != (about.form == Form::comparison ? DType::boolean : dtype) ||
      elements < 2)
    return false;
  Matrix planes[3];
  int64_t bytes = elements * element_bytes(out.dtype);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ConstView& input = inputs[index];
    const bool is_run = input.shape == out.shape && input.strides == out.strides;
    if (input.dtype != dtype || (!is_run && input.shape.product() != 1)) return false;
    planes[index] = {as_operand(input.data), 0, is_run, dtype};
    bytes += (is_run ? elements : 1) * element_bytes(dtype);
  }
  if (elements > kPlainElements &&
      (bytes >= std::min(kPrefetchedBytes, streaming_threshold().load()) ||
       team_size_moving(executor, bytes, elements / kLanes * cycles_of(function, dtype)) > 1))
    return false;
  const auto& maps = loops_for<MapLoops>(target);
  record_path(about.name, type_name(dtype), maps.target, "direct");
  const Matrix* operands[] = {&planes[0], &planes[1], &planes[2]};
  const DefaultFloatMode mode;
  maps.map(
      loops_for<FunctionLoops>(target).functions.loops[static_cast<int>(function)][static_cast<int>(dtype)],
      operands, static_cast<int>(inputs.size()), {as_operand(out.data), 0, 1, out.dtype}, 1, elements,
      Traffic::plain);
  return true;
}

void chain(std::span<const ConstView> inputs, std::span<const ChainStep> steps, const View& out,
           Executor& executor) {
  require(!inputs.empty() && inputs.size() <= kMaxChainInputs, "chain: ", inputs.size(),
          " inputs; expected 1 to ", kMaxChainInputs);
  require(!steps.empty() && steps.size() <= kMaxChainSteps, "chain: ", steps.size(), " steps; expected 1 to ",
          kMaxChainSteps);
  evaluate("chain", inputs, steps, out, executor);
}

}  // namespace kernlet
