#include <cmath>

#include "onnx/fusions/fusions.h"
#include "onnx/fusions/pattern.h"

namespace kernlet::onnx {
namespace {

enum Capture {
  kQ,
  kK,
  kV,
  kMask,
  kWeights,
  kFactor,
  kDivisor,
  kFactorOfQ,
  kFactorOfK,
  kShown,
  kHidden,
  kFill
};

// In f32, a score that is added to this is lost in it.
constexpr double kHighestFill = -1e30;

std::vector<Pattern> attention_forms() {
  const auto scaled = [](Capture value, Capture factor) {
    return either({op("Mul", {number(factor), any(value)}), any(value)});
  };
  std::vector<Pattern> forms;
  // A scaled operand may have other uses, and then stays as it is.
  for (const Pattern& product :
       {op("MatMul", {scaled(kQ, kFactorOfQ), scaled(kK, kFactorOfK)}), op("MatMul", {any(kQ), any(kK)})}) {
    const Pattern scores =
        either({op("Div", {product, number(kDivisor)}), op("Mul", {product, number(kFactor)}), product});
    const Pattern filled =
        provided(either({op("Where", {any(kShown), scores, number(kFill)}),
                         op("Where", {any(kHidden), number(kFill), scores})}),
                 [](const Match& match) { return match.value(kFill).number() <= kHighestFill; });
    const Pattern seen = either({filled, scores});
    const Pattern weights =
        captured(kWeights, op("Softmax", {either({op("Add", {seen, any(kMask)}), seen})}));
    // PyTorch's guard for a query that sees no key.
    const Pattern guarded = op("Where", {op("IsNaN", {weights}), equal_to(0), weights});
    forms.push_back(op("MatMul", {either({guarded, weights}), any(kV)}));
  }
  return forms;
}

}  // namespace

void fuse_attention(Graph& graph, int place) {
  static const std::vector<Pattern> forms = attention_forms();
  for (const Pattern& form : forms) {
    const std::optional<Match> match = match_at(graph, place, form);
    if (!match) continue;
    const int rank = match->value(kQ).rank();
    const auto* axis = match->producer(kWeights).find<int64_t>("axis");
    const auto factor = [&](Capture capture) {
      return match->has(capture) ? *match->value(capture).number() : 1;
    };
    const auto scale =
        static_cast<float>(factor(kFactor) * factor(kFactorOfQ) * factor(kFactorOfK) / factor(kDivisor));
    if (axis == nullptr || (*axis != -1 && *axis != rank - 1) || match->rank_of_numbers > rank ||
        !std::isfinite(scale))
      continue;
    const auto& values = match->captured;
    if (replace(graph, match->nodes, place,
                {match->producer(kWeights).name,
                 kFusedDomain,
                 "Attention",
                 1,
                 {values[kQ], values[kK], values[kV], values[kMask],
                  values[match->has(kShown) ? kShown : kHidden]},
                 graph.nodes[place].outputs,
                 {{"scale", scale},
                  {"fill", static_cast<float>(factor(kFill))},
                  {"shows_where_true", int64_t{match->has(kShown)}}},
                 {}}))
      return;
  }
}

}  // namespace kernlet::onnx
