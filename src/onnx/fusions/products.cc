#include "onnx/fusions/fusions.h"
#include "onnx/fusions/pattern.h"
#include "onnx/operators/elementwise.h"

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

// A product that can run a chain on each block of its result.
bool takes_a_chain(const Graph& graph, const Node& node) {
  if (!node.is("MatMul") && !node.is("Gemm") && node.type != "MatMulBias") return false;
  if (!refusal(graph, node).empty() || graph.values[node.inputs[1]].constant.rank() != 2) return false;
  if (node.is("Gemm")) {
    const auto* transposes = node.find<int64_t>("transA");
    return graph.values[node.inputs[0]].rank() == 2 && (transposes == nullptr || *transposes == 0);
  }
  // Any other bias may turn out larger than the product.
  return node.input(2) == kNone || graph.values[node.inputs[2]].constant.rank() == 1;
}

// The product, with the chain that reads it as input `link`.
Node chained(Node product, const Node& chain, int link) {
  product.domain = kFusedDomain;
  product.type = "MatMulChain";
  product.attributes.erase("transA");
  product.outputs = chain.outputs;
  product.inputs.resize(3, kNone);
  // The new number of each of the chain's inputs.
  std::vector<int> numbers;
  for (const int input : chain.inputs) {
    if (input != link) product.inputs.push_back(input);
    numbers.push_back(input == link ? 0 : static_cast<int>(product.inputs.size()) - 3);
  }
  const int count = static_cast<int>(numbers.size()),
            fewer = static_cast<int>(std::ranges::count(numbers, 0)) - 1;
  Formula formula = *chain.find<Formula>("formula");
  for (ChainStep& step : formula.steps) {
    for (int& operand : step.operands) operand = operand < count ? numbers[operand] : operand - fewer;
  }
  product.attributes["formula"] = std::move(formula);
  return product;
}

}  // namespace

void fuse_product_chain(Graph& graph, int place) {
  const std::optional<Node> chain = as_chain(graph, graph.nodes[place]);
  if (!chain || graph.values[chain->outputs[0]].dtype != DType::f32) return;
  for (const int link : chain->inputs) {
    const Value& product = graph.values[link];
    const auto suits = [&](int input) {
      const Value& value = graph.values[input];
      return (value.dtype == DType::f32 || value.dtype == DType::boolean) &&
             (input == link || fits_within(value, product));
    };
    if (product.producer == kNone || graph.only_consumer(link) != place ||
        !std::ranges::all_of(chain->inputs, suits) || !takes_a_chain(graph, graph.nodes[product.producer]))
      continue;
    if (replace(graph, {product.producer, place}, place,
                chained(graph.nodes[product.producer], *chain, link)))
      return;
  }
}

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
