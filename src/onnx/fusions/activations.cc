#include <algorithm>
#include <numbers>

#include "onnx/fusions/fusions.h"
#include "onnx/fusions/pattern.h"

namespace kernlet::onnx {
namespace {

constexpr int kX = 0;

// x * (1 + curve) / 2, with its three factors in any order.
Pattern gated_by(const Pattern& curve) {
  const Pattern x = any(kX), half = equal_to(0.5), gate = op("Add", {curve, equal_to(1)});
  return either({op("Mul", {op("Mul", {gate, x}), half}), op("Mul", {gate, op("Mul", {half, x})}),
                 op("Mul", {op("Mul", {gate, half}), x})});
}

struct Form {
  Function function;
  Pattern pattern;
};

std::vector<Form> activation_forms() {
  using std::numbers::sqrt2, std::numbers::inv_sqrtpi;
  const Pattern x = any(kX),
                scaled = either({op("Div", {x, equal_to(sqrt2)}), op("Mul", {x, equal_to(1 / sqrt2)})}),
                cube = either({op("Pow", {x, equal_to(3)}), op("Mul", {op("Mul", {x, x}), x})}),
                cubic = op("Add", {op("Mul", {cube, equal_to(0.044715)}), x});
  return {{Function::gelu, gated_by(op("Erf", {scaled}))},
          {Function::gelu_tanh, gated_by(op("Tanh", {op("Mul", {cubic, equal_to(sqrt2 * inv_sqrtpi)})}))},
          {Function::silu, op("Mul", {op("Sigmoid", {x}), x})},
          {Function::mish, op("Mul", {op("Tanh", {op("Softplus", {x})}), x})}};
}

}  // namespace

void fuse_activation(Graph& graph, int place) {
  static const std::vector<Form> forms = activation_forms();
  for (const auto& [function, pattern] : forms) {
    const std::optional<Match> match = match_at(graph, place, pattern);
    if (!match || match->rank_of_numbers > std::max(match->value(kX).rank(), 0)) continue;
    const Node& root = graph.nodes[place];
    replace(graph, match->nodes, place,
            {root.name,
             kFusedDomain,
             "Chain",
             1,
             {match->captured[kX]},
             root.outputs,
             {{"formula", Formula{{}, {{function, {0}}}}}},
             {}});
    return;
  }
}

}  // namespace kernlet::onnx
