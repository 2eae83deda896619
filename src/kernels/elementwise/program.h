#pragma once

#include "kernels/common/iteration.h"
#include "kernels/copy/loops.h"
#include "kernels/elementwise/loops.h"

namespace kernlet {

// A chain as it runs on one block: the steps, and the copies and casts that bring each operand into the
// form that their loops take. Operand 0 of the iteration is the output, and the inputs follow.
class Program {
 public:
  // The steps have been checked, and their loops take `working`.
  Program(const Iteration& iteration, int inputs, std::span<const ChainStep> steps, DType working,
          Target target, Traffic traffic);

  // The most elements that a block may have, or 0 for no limit.
  int64_t block_elements() const { return buffers_ == 0 ? 0 : buffer_bytes() / widest_; }
  // Whether any operand is copied or cast on its way.
  bool stages() const { return stages_; }
  Traffic traffic() const { return traffic_; }
  Target target() const { return maps_.target; }

  // False if an integer was divided by zero.
  bool run(Blocks blocks, BlockShape shape) const;

 private:
  static constexpr int kMaxInstructions = 2 * Iteration::kMaxOperands + kMaxChainSteps + 1;
  static constexpr int kMaxValues = Iteration::kMaxOperands + kMaxInstructions;

  enum class Action : uint8_t { map, divide_integers, cast, copy };

  struct Instruction {
    Action action;
    MapLoop loop;
    int count;
    int inputs[3];
    int out;
  };

  // An operand, or a block in a buffer. What does not vary along an axis is computed once for all of it.
  struct Value {
    DType dtype;
    bool varies_by_row;
    bool varies_by_column;
    int last_reader;
    int buffer;
  };

  bool streams() const { return traffic_ >= Traffic::streamed; }
  int64_t buffer_bytes() const;
  bool loops_can_reach(int operand) const;
  int emit(Action action, MapLoop loop, std::span<const int> inputs, DType dtype);
  int cast(int value, DType dtype);
  void assign_buffers();

  const Iteration& iteration_;
  const MapLoops& maps_;
  const CopyLoops& copies_;
  int operands_;
  int instruction_count_ = 0;
  int buffers_ = 0;
  int64_t widest_ = 1;
  bool stages_ = false;
  Traffic traffic_;
  Instruction instructions_[kMaxInstructions];
  // The operands, then the result of each instruction.
  Value values_[kMaxValues];
};

}  // namespace kernlet
