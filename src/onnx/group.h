#pragma once

#include "core/arena.h"
#include "onnx/step.h"

namespace kernlet::onnx {

// The data of a graph's constants, which is there from fetch() to release(). Other values are passed over.
class Constants {
 public:
  virtual void fetch(int value) = 0;
  virtual void release(int value) = 0;

 protected:
  ~Constants() = default;
};

// The nodes that the runtime hands over as one, with their weights packed. Immutable, so runs may overlap.
class Group {
 public:
  // `inputs` and `outputs` name values, in the runtime's order.
  Group(const Graph& graph, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
        Constants& constants, Arena& weights);

  // Hears of each step that has run, by its node's place in the graph, with its kernels' paths.
  using Observer = std::function<void(int node, const std::vector<std::string>& paths)>;

  // input(index) gives each of the runtime's tensors.
  template <class Input>
  void run(Frame& frame, const Input& input, Results& results, Executor& executor,
           const Observer& observer) const {
    if (frame.slots.size() < value_count_) frame.slots.resize(value_count_);
    for (const auto& [value, index] : inputs_) frame.slots[value] = {input(index)};
    for (const auto& [value, view] : constants_) frame.slots[value] = {view};
    run_steps(frame, results, executor, observer);
  }

 private:
  void run_steps(Frame& frame, Results& results, Executor& executor, const Observer& observer) const;

  size_t value_count_;
  std::vector<std::pair<int, size_t>> inputs_;
  std::vector<std::pair<int, ConstView>> constants_;
  std::vector<Step> steps_;
  std::vector<int> nodes_;
};

}  // namespace kernlet::onnx
