#include "onnx/fusions/pattern.h"

#include <cmath>

#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

// Leaves the match as it was, unless the pattern holds.
template <class Attempt>
bool attempt(Match& match, const Attempt& holds) {
  Match trial = match;
  if (!holds(trial)) return false;
  match = std::move(trial);
  return true;
}

std::optional<double> number_in(Match& match, int place) {
  const Value& value = match.graph->values[place];
  match.rank_of_numbers = std::max(match.rank_of_numbers, value.rank());
  return value.number();
}

}  // namespace

Pattern any(int capture) {
  return captured(capture, [](Match&, int) { return true; });
}

Pattern captured(int capture, Pattern pattern) {
  return [capture, inner = std::move(pattern)](Match& match, int value) {
    if (match.has(capture) && match.captured[capture] != value) return false;
    match.captured[capture] = value;
    return inner(match, value);
  };
}

Pattern number(int capture) {
  return captured(capture, [](Match& match, int value) { return number_in(match, value).has_value(); });
}

Pattern equal_to(double expected) {
  return [expected](Match& match, int value) {
    const std::optional<double> found = number_in(match, value);
    if (!found) return false;
    const DType dtype = *match.graph->values[value].dtype;
    const double rounding = dtype == DType::bf16  ? 0x1p-8
                            : dtype == DType::f16 ? 0x1p-11
                            : dtype == DType::f32 ? 0x1p-23
                                                  : 0x1p-52;
    return std::abs(*found - expected) <= rounding * std::abs(expected);
  };
}

Pattern op(const char* type, std::vector<Pattern> inputs) {
  return [type, patterns = std::move(inputs)](Match& match, int value) {
    const int place = match.graph->values[value].producer;
    if (place == kNone) return false;
    const Node& node = match.graph->nodes[place];
    if (!node.is(type) || node.output(0) != value || node.version > kNewestOpset) return false;
    match.nodes.push_back(place);
    const auto in_order = [&](size_t swapped) {
      return attempt(match, [&](Match& trial) {
        for (size_t index = 0; index < patterns.size(); ++index) {
          const int input = node.input(index ^ swapped);
          if (input == kNone || !patterns[index](trial, input)) return false;
        }
        return true;
      });
    };
    return in_order(0) || ((node.is("Add") || node.is("Mul")) && in_order(1));
  };
}

Pattern either(std::vector<Pattern> choices) {
  return [patterns = std::move(choices)](Match& match, int value) {
    return std::ranges::any_of(patterns, [&](const Pattern& choice) {
      return attempt(match, [&](Match& trial) { return choice(trial, value); });
    });
  };
}

Pattern provided(Pattern pattern, std::function<bool(const Match&)> condition) {
  return [inner = std::move(pattern), holds = std::move(condition)](Match& match, int value) {
    return inner(match, value) && holds(match);
  };
}

std::optional<Match> match_at(const Graph& graph, int place, const Pattern& pattern) {
  Match match(graph);
  const int result = graph.nodes[place].output(0);
  if (result == kNone || !pattern(match, result)) return {};
  std::ranges::sort(match.nodes);
  match.nodes.erase(std::unique(match.nodes.begin(), match.nodes.end()), match.nodes.end());
  const auto is_inside = [&](int node) { return std::ranges::binary_search(match.nodes, node); };
  for (const int node : match.nodes) {
    for (const int output : graph.nodes[node].outputs) {
      if (output == kNone || output == result) continue;
      if (graph.values[output].is_graph_output ||
          !std::ranges::all_of(graph.values[output].consumers, is_inside))
        return {};
    }
  }
  return match;
}

bool replace(Graph& graph, const std::vector<int>& nodes, int place, Node fused) {
  const auto is_made_inside = [&](int input) {
    return input != kNone && std::ranges::count(nodes, graph.values[input].producer) > 0;
  };
  if (std::ranges::any_of(fused.inputs, is_made_inside) || !refusal(graph, fused).empty()) return false;
  fused.sources.clear();
  for (const int each : nodes) std::ranges::copy(graph.take(each).sources, std::back_inserter(fused.sources));
  graph.put(place, std::move(fused));
  return true;
}

}  // namespace kernlet::onnx
