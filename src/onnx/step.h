#pragma once

// One node of a group, ready to run, and what it sees of a run.

#include <functional>

#include "kernlet/executor.h"
#include "onnx/frame.h"
#include "onnx/graph.h"
#include "onnx/tensors.h"

namespace kernlet::onnx {

class Run;
using Compute = std::function<void(Run&)>;

struct Step {
  struct Output {
    int value;
    DType dtype;
    // Its place among the group's outputs, or kNone.
    int result;
  };

  // The node's type and name, for errors.
  std::string label;
  Compute compute;
  std::vector<int> inputs;
  std::vector<Output> outputs;
  // The values that no later step reads.
  std::vector<int> last_uses;
};

// Where a run gets the memory for the group's outputs.
class Results {
 public:
  virtual void* allocate(int result, const Dims& shape) = 0;

 protected:
  ~Results() = default;
};

class Run {
 public:
  // `paths` is null unless they are to be reported.
  Run(const Step& step, Frame& frame, Results& results, Executor& executor, std::vector<std::string>* paths)
      : step_(step), frame_(frame), results_(results), executor_(executor), paths_(paths) {}

  Executor& executor() const { return executor_; }
  int threads() const { return executor_.width(); }

  int input_count() const { return static_cast<int>(step_.inputs.size()); }
  // Any strides. Absent if the node leaves it out.
  const ConstView& input(int index) const;

  int output_count() const { return static_cast<int>(step_.outputs.size()); }
  bool wants(int index) const { return index < output_count() && step_.outputs[index].value != kNone; }
  bool leaves_group(int index) const { return step_.outputs[index].result != kNone; }

  // Dense memory for an output. Absent if the node leaves it out.
  View output(int index, const Dims& shape);
  // Output 0 of four axes, with the middle two swapped in memory if it stays in the group.
  View output_by_tokens(const Dims& shape);
  // Output 0, in the place of one of the first inputs if it has that shape and no other use.
  View output_in_place(const Dims& shape, int candidates = 1);
  // Makes a view of input 0, or of the copy that reshape() made of it, an output. It is copied only if it
  // leaves the group.
  void forward(int index, const ConstView& view);

  // These last until the step ends.
  Workspace workspace(int64_t bytes);
  View scratch(const Dims& shape, DType dtype);
  // The view itself in that shape, if strides can give it, or else a copy.
  ConstView reshape(const ConstView& view, const Dims& shape);
  ConstView dense(const ConstView& view);

  // Notes the path of the last kernel, which finish() does anyway. For one that others follow.
  void note_path();

  // Frees what the step borrowed, and the values that it was the last to read.
  void finish();

 private:
  const Step& step_;
  Frame& frame_;
  Results& results_;
  Executor& executor_;
  std::vector<std::string>* paths_;
  // The buffer of the last copy that dense() made.
  int copied_to_ = kNone;
};

}  // namespace kernlet::onnx
