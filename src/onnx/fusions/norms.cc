#include "onnx/fusions/fusions.h"
#include "onnx/fusions/pattern.h"
#include "onnx/tensors.h"

namespace kernlet::onnx {
namespace {

enum Capture { kX, kMean, kCentred, kVariance, kEpsilon, kWeight, kBias };

// The first axis, counted from the end, of a mean over all the axes from there on. Else 0.
int trailing_axes(const Graph& graph, const Node& mean) {
  if (const auto* keeps = mean.find<int64_t>("keepdims"); keeps != nullptr && *keeps == 0) return 0;
  std::vector<int64_t> axes;
  if (const auto* listed = mean.find<std::vector<int64_t>>("axes")) axes = *listed;
  if (mean.input(1) != kNone) {
    const ConstView& listed = graph.values[mean.inputs[1]].constant;
    for (int64_t index = 0; !listed.absent() && index < listed.shape.product(); ++index)
      axes.push_back(integer_at(listed, index));
  }
  const int rank = graph.values[mean.inputs[0]].rank(), count = static_cast<int>(axes.size());
  for (int64_t& axis : axes) axis -= axis >= 0 && rank > 0 ? rank : 0;
  for (int axis = -count; axis < 0; ++axis) {
    if (std::ranges::count(axes, axis) != 1) return 0;
  }
  return -count;
}

// x / sqrt(mean(x^2) + epsilon), in the ways that exporters write it.
Pattern normalized(const Pattern& x) {
  const Pattern square = either({op("Pow", {x, equal_to(2)}), op("Mul", {x, x})}),
                variance = op("Add", {captured(kVariance, op("ReduceMean", {square})), number(kEpsilon)}),
                deviation = op("Sqrt", {variance});
  return either({op("Div", {x, deviation}),
                 op("Mul", {x, either({op("Reciprocal", {deviation}), op("Div", {equal_to(1), deviation}),
                                       op("Pow", {variance, equal_to(-0.5)})})})});
}

// A weight or a bias that is larger than x would change the shape.
Pattern then(const char* type, const Pattern& before, Capture parameter) {
  return provided(op(type, {before, any(parameter)}), [=](const Match& match) {
    return match.value(parameter).producer == kNone && fits_within(match.value(parameter), match.value(kX));
  });
}

std::vector<Pattern> norm_forms() {
  const Pattern centred =
                    captured(kCentred, op("Sub", {any(kX), captured(kMean, op("ReduceMean", {any(kX)}))})),
                layer = normalized(centred), rms = normalized(any(kX));
  return {then("Add", then("Mul", layer, kWeight), kBias), then("Mul", layer, kWeight), layer,
          then("Mul", rms, kWeight), rms};
}

bool is_norm(const Node& node) {
  return node.is("LayerNormalization") || node.is("RMSNormalization") ||
         node.is("SimplifiedLayerNormalization");
}

}  // namespace

void fuse_norm(Graph& graph, int place) {
  static const std::vector<Pattern> forms = norm_forms();
  for (const Pattern& form : forms) {
    const std::optional<Match> match = match_at(graph, place, form);
    if (!match || match->rank_of_numbers > std::max(match->value(kX).rank(), 0)) continue;
    const int axis = trailing_axes(graph, match->producer(kVariance));
    const double epsilon = *match->value(kEpsilon).number();
    const bool centres = match->has(kMean);
    if (axis == 0 || (centres && axis != trailing_axes(graph, match->producer(kMean))) || !(epsilon >= 0) ||
        static_cast<float>(epsilon) != epsilon)
      continue;
    const Node& root = graph.nodes[place];
    if (replace(graph, match->nodes, place,
                {root.name,
                 "",
                 centres ? "LayerNormalization" : "RMSNormalization",
                 23,
                 {match->captured[kX], match->captured[kWeight], match->captured[kBias]},
                 root.outputs,
                 {{"axis", int64_t{axis}}, {"epsilon", static_cast<float>(epsilon)}},
                 {}}))
      return;
  }
}

// The norm moves up to the Add's place, since other nodes may take the sum.
void fuse_residual(Graph& graph, int place) {
  const Node& norm = graph.nodes[place];
  if (!is_norm(norm) || norm.input(0) == kNone || norm.output(1) != kNone || norm.output(2) != kNone) return;
  const int sum = norm.inputs[0], before = graph.values[sum].producer;
  const auto is_there_already = [&](int input) {
    return input == kNone || graph.values[input].producer < before;
  };
  if (before == kNone || !graph.nodes[before].is("Add") || !is_there_already(norm.input(1)) ||
      !is_there_already(norm.input(2)))
    return;
  const bool centres = norm.is("LayerNormalization");
  const std::vector<int>& terms = graph.nodes[before].inputs;
  Node fused{norm.name,
             kContribDomain,
             centres ? "SkipLayerNormalization" : "SkipSimplifiedLayerNormalization",
             1,
             {terms[0], terms[1], norm.input(1), norm.input(2)},
             {norm.output(0), kNone, kNone, graph.only_consumer(sum) == place ? kNone : sum},
             norm.attributes,
             {}};
  fused.attributes.try_emplace("epsilon", 1e-5F);
  replace(graph, {before, place}, before, std::move(fused));
}

}  // namespace kernlet::onnx
