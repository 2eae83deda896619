// A product's activation and residual need no fusion: as a chain, they run in the place of its result.

#include "onnx/fusions/fusions.h"
#include "onnx/fusions/pattern.h"

namespace kernlet::onnx {
namespace {

enum Capture { kProduct, kBias, kScaleOfA, kScaleOfB };

// Whether a value is one number, or one for each column of the product.
bool is_by_column(const Match& match, Capture capture) {
  const Value &value = match.value(capture), &b = match.graph->values[match.producer(kProduct).inputs[1]];
  return value.rank() == 0 || (value.rank() == 1 && b.rank() >= 2 &&
                               (value.shape->back() == 1 || value.shape->back() == b.shape->back()));
}

Pattern with_bias(const Pattern& product) {
  return provided(op("Add", {product, any(kBias)}), [](const Match& match) {
    return is_by_column(match, kBias) ||
           (!match.has(kScaleOfA) && fits_within(match.value(kBias), match.value(kProduct)));
  });
}

std::vector<Pattern> product_forms() {
  const Pattern scaled = provided(op("Mul", {op("Cast", {captured(kProduct, op("MatMulInteger", {}))}),
                                             op("Mul", {any(kScaleOfA), any(kScaleOfB)})}),
                                  [](const Match& match) {
                                    return match.value(kScaleOfA).dtype == DType::f32 &&
                                           is_by_column(match, kScaleOfA) && is_by_column(match, kScaleOfB);
                                  });
  return {with_bias(captured(kProduct, op("MatMul", {}))), with_bias(scaled), scaled};
}

}  // namespace

void fuse_product(Graph& graph, int place) {
  static const std::vector<Pattern> forms = product_forms();
  for (const Pattern& form : forms) {
    const std::optional<Match> match = match_at(graph, place, form);
    if (!match) continue;
    const Node& product = match->producer(kProduct);
    Node fused{
        product.name, kFusedDomain, "MatMulBias", 1, product.inputs, graph.nodes[place].outputs, {}, {}};
    if (match->has(kScaleOfA)) {
      fused.type = "MatMulIntegerToFloat";
      fused.inputs = {product.input(0), product.input(1),           product.input(2),
                      product.input(3), match->captured[kScaleOfA], match->captured[kScaleOfB]};
    }
    fused.inputs.push_back(match->captured[kBias]);
    if (replace(graph, match->nodes, place, std::move(fused))) return;
  }
}

}  // namespace kernlet::onnx
