#pragma once

// Patterns of nodes, matched backwards from the value that they give.

#include <functional>

#include "onnx/graph.h"

namespace kernlet::onnx {

struct Match {
  static constexpr int kMaxCaptures = 12;

  explicit Match(const Graph& of) : graph(&of) { captured.fill(kNone); }

  bool has(int capture) const { return captured[capture] != kNone; }
  const Value& value(int capture) const { return graph->values[captured[capture]]; }
  const Node& producer(int capture) const { return graph->nodes[value(capture).producer]; }

  const Graph* graph;
  std::array<int, kMaxCaptures> captured;
  std::vector<int> nodes;
  // The most axes in a constant that was matched as a number. Broadcasting gives the result as many.
  int rank_of_numbers = 0;
};

// A pattern that fails may leave anything in the match.
using Pattern = std::function<bool(Match&, int value)>;

// Any value, which is the same wherever the capture stands.
Pattern any(int capture);
Pattern captured(int capture, Pattern pattern);
// A constant of one element: any, or one that is `expected` to the precision of its type.
Pattern number(int capture);
Pattern equal_to(double expected);
// Output 0 of a standard operator, whose first inputs match. Add and Mul match in either order.
Pattern op(const char* type, std::vector<Pattern> inputs);
// The first that matches.
Pattern either(std::vector<Pattern> choices);
Pattern provided(Pattern pattern, std::function<bool(const Match&)> condition);

// A pattern whose root is at `place`, and whose inner values no other node takes.
std::optional<Match> match_at(const Graph& graph, int place, const Pattern& pattern);

// Replaces nodes by one that stands for them all, at `place`, unless the plugin would refuse that one.
bool replace(Graph& graph, const std::vector<int>& nodes, int place, Node fused);

}  // namespace kernlet::onnx
