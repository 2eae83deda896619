#include <utility>

#include "kernels/elementwise/functions.h"
#include "onnx/fusions/fusions.h"
#include "onnx/fusions/pattern.h"
#include "onnx/operators/elementwise.h"

namespace kernlet::onnx {
namespace {

const Formula& formula_of(const Node& chain) { return *chain.find<Formula>("formula"); }

// `second`, with the steps of `first` in the place of that one's result.
Node joined(const Node& first, const Node& second) {
  const int link = first.outputs[0];
  Node chain = second;
  chain.inputs.clear();
  Formula formula;
  for (const Node* part : {&first, &second}) {
    for (const int input : part->inputs) {
      if (input != link && std::ranges::count(chain.inputs, input) == 0) chain.inputs.push_back(input);
    }
    std::ranges::copy(formula_of(*part).literals, std::back_inserter(formula.literals));
  }

  const int first_result = static_cast<int>(chain.inputs.size() + formula.literals.size());
  int next_literal = static_cast<int>(chain.inputs.size());
  for (const Node* part : {&first, &second}) {
    const auto next_result = [&] { return first_result + static_cast<int>(formula.steps.size()); };
    // The new number of each of the part's values.
    std::vector<int> numbers;
    for (const int input : part->inputs)
      numbers.push_back(
          input == link ? next_result() - 1
                        : static_cast<int>(std::ranges::find(chain.inputs, input) - chain.inputs.begin()));
    for (size_t count = 0; count < formula_of(*part).literals.size(); ++count)
      numbers.push_back(next_literal++);
    for (ChainStep step : formula_of(*part).steps) {
      for (int index = 0; index < arity(info(step.function).form); ++index)
        step.operands[index] = numbers[step.operands[index]];
      numbers.push_back(next_result());
      formula.steps.push_back(step);
    }
  }
  chain.attributes["formula"] = std::move(formula);
  return chain;
}

// A chain works in one type, so i32 that should wrap around or f32 that should be rounded may not meet wider
// ones.
bool has_one_type(const Graph& graph, const Node& chain) {
  std::optional<DType> seen;
  return std::ranges::all_of(chain.inputs, [&](int input) {
    const DType dtype = *graph.values[input].dtype;
    return dtype == DType::boolean || std::exchange(seen, dtype).value_or(dtype) == dtype;
  });
}

bool absorb_a_producer(Graph& graph, int place) {
  const std::optional<Node> second = as_chain(graph, graph.nodes[place]);
  if (!second) return false;
  for (const int link : second->inputs) {
    const int before = graph.values[link].producer;
    if (before == kNone || graph.only_consumer(link) != place) continue;
    const std::optional<Node> first = as_chain(graph, graph.nodes[before]);
    if (!first) continue;
    // Broadcast to a larger shape, the first's steps would be computed many times over.
    const auto keeps_the_shape = [&](int input) {
      const Value& value = graph.values[input];
      return fits_within(value, graph.values[link]) || std::ranges::count(first->inputs, input) > 0;
    };
    if (!std::ranges::all_of(second->inputs, keeps_the_shape)) continue;
    Node chain = joined(*first, *second);
    if (has_one_type(graph, chain) && replace(graph, {before, place}, place, std::move(chain))) return true;
  }
  return false;
}

}  // namespace

void fuse_chain(Graph& graph, int place) {
  while (absorb_a_producer(graph, place)) {
  }
}

}  // namespace kernlet::onnx
