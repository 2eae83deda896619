// Each elementwise operator is a formula, so that neighbours can run as one pass.

#include "onnx/operators/elementwise.h"

#include <limits>

#include "kernels/elementwise/functions.h"

namespace kernlet::onnx {
namespace {

using enum Function;

// A lowered clock costs a run on 4096 floats a fifth. On 65,536, wide registers save more than that.
constexpr int64_t kNarrowElements = 8192;
// The divider is as slow for each value at any width, so those save nothing until the data leaves L2.
constexpr int64_t kNarrowQuotients = 131072;

struct Computation {
  // The node's inputs that the formula numbers from 0.
  std::vector<int> inputs;
  Formula formula;
  // Up to how many values it keeps to narrow registers, since it would be all that lowers the clock.
  int64_t narrow_elements = -1;

  void operator()(Run& run) const {
    // Clearing room for the most views would show in a small call.
    inputs.size() + formula.literals.size() <= 3 ? compute<3>(run) : compute<kMaxChainInputs>(run);
  }

  template <int kRoom>
  void compute(Run& run) const {
    ConstView views[kRoom];
    size_t count = 0;
    Dims shape;
    for (const int input : inputs)
      shape = broadcast_shape("the inputs", shape, (views[count++] = run.input(input)).shape);
    for (const float& literal : formula.literals) views[count++] = {&literal, {}, {}};
    const View out = run.output_in_place(shape, run.input_count());
    const Target target = shape.product() <= narrow_elements ? Target::portable : active_target();
    if (is_one_call(count) &&
        evaluate_plainly(formula.steps[0].function, {views, count}, out, run.executor(), target))
      return;
    evaluate(formula.steps.size() == 1 ? info(formula.steps[0].function).name : "chain", {views, count},
             formula.steps, out, run.executor(), target);
  }

  // Whether it is one function of all its values, in their order.
  bool is_one_call(size_t count) const {
    const ChainStep& step = formula.steps[0];
    constexpr std::array kInOrder{0, 1, 2};
    return formula.steps.size() == 1 && static_cast<int>(count) == arity(info(step.function).form) &&
           std::equal(kInOrder.begin(), kInOrder.begin() + count, step.operands.begin());
  }
};

bool is_lone_light_node(const NodeReader& node, const Formula& formula) {
  const FunctionInfo& function = info(formula.steps[0].function);
  return formula.steps.size() == 1 && is_light(function.form, function.cycles) &&
         node.input(0).dtype == DType::f32 && std::ranges::all_of(node.graph().nodes, [&](const Node& each) {
           return each.sources.empty() || &each == &node.node();
         });
}

// Takes all the inputs that are present.
Compute computation(NodeReader& node, std::vector<ChainStep> steps, std::vector<float> literals = {}) {
  Computation result{{}, {std::move(literals), std::move(steps)}};
  const bool is_choice = result.formula.steps[0].function == where || node.node().domain == kFusedDomain;
  std::optional<bool> has_reals;
  for (int index = 0; index < std::ssize(node.node().inputs); ++index) {
    if (!node.has_input(index)) continue;
    result.inputs.push_back(index);
    const DType dtype = *node.input(index).dtype;
    if (dtype == DType::boolean && is_choice && (index == 0 || node.node().domain == kFusedDomain)) continue;
    node.require_type(index, kNumberTypes);
    require(has_reals.value_or(is_real(dtype)) == is_real(dtype), "it mixes floats and integers");
    has_reals = is_real(dtype);
  }
  require(result.inputs.size() + result.formula.literals.size() <= kMaxChainInputs, "it has over ",
          kMaxChainInputs, " inputs");
  if (is_lone_light_node(node, result.formula) && wide_floats_lower_clock())
    result.narrow_elements = result.formula.steps[0].function == divide ? kNarrowQuotients : kNarrowElements;
  return result;
}

template <Function kFunction>
Compute plain(NodeReader& node) {
  return computation(node, {{kFunction, {0, 1, 2}}});
}

template <Function kFunction>
Compute folded(NodeReader& node) {
  const int count = static_cast<int>(node.node().inputs.size());
  require(std::ranges::count(node.node().inputs, kNone) == 0, "an input is left out");
  if (count == 1) return [](Run& run) { run.forward(0, run.input(0)); };
  std::vector<ChainStep> steps;
  for (int index = 1; index < count; ++index)
    steps.push_back({kFunction, {index == 1 ? 0 : count + index - 2, index}});
  return computation(node, steps);
}

Compute build_power(NodeReader& node) {
  const Value &base = node.input(0), &exponent = node.input(1);
  // Exporters write squares and cubes this way.
  if (fits_within(exponent, base) && is_real(*base.dtype)) {
    if (exponent.number() == 2) return Computation{{0}, {{}, {{multiply, {0, 0}}}}};
    if (exponent.number() == 3) return Computation{{0}, {{}, {{multiply, {0, 0}}, {multiply, {1, 0}}}}};
  }
  return plain<power>(node);
}

Compute build_gelu(NodeReader& node) {
  const std::string form = node.text("approximate", "none");
  require(form == "none" || form == "tanh", "approximate is ", form, "; none and tanh are taken");
  return form == "none" ? plain<gelu>(node) : plain<gelu_tanh>(node);
}

Compute build_fast_gelu(NodeReader& node) {
  return node.has_input(1) ? computation(node, {{add, {0, 1}}, {gelu_tanh, {2}}}) : plain<gelu_tanh>(node);
}

// x * sigmoid(alpha * x)
Compute swish(NodeReader& node, float alpha) {
  if (alpha == 1) return plain<silu>(node);
  return computation(node, {{multiply, {0, 1}}, {sigmoid, {2}}, {multiply, {0, 3}}}, {alpha});
}

Compute build_clip(NodeReader& node) {
  const bool has_low = node.has_input(1), has_high = node.has_input(2);
  if (has_low && has_high) return plain<clip>(node);
  // A bound that is left out is the type's largest number, which infinities come down to.
  const DType dtype = *node.input(0).dtype;
  require(dtype != DType::f64, "in f64 it is taken with both bounds");
  const float largest = dtype == DType::f16    ? 65504
                        : dtype == DType::bf16 ? 0x1.fep127F
                                               : std::numeric_limits<float>::max();
  if (is_real(dtype)) {
    if (has_low) return computation(node, {{clip, {0, 1, 2}}}, {largest});
    return has_high ? computation(node, {{clip, {0, 2, 1}}}, {-largest})
                    : computation(node, {{clip, {0, 1, 2}}}, {-largest, largest});
  }
  if (!has_low && !has_high) return [](Run& run) { run.forward(0, run.input(0)); };
  return has_low ? plain<maximum>(node) : plain<minimum>(node);
}

Compute build_cast(NodeReader& node) {
  // The first is the output's type. The others are for 8-bit floats.
  for (const char* name : {"to", "saturate", "round_mode"}) node.ignore(name);
  return [](Run& run) { cast(run.input(0), run.output_in_place(run.input(0).shape), run.executor()); };
}

Compute build_chain(NodeReader& node) {
  const Formula formula = *node.attribute<Formula>("formula");
  require(formula.steps.size() <= kMaxChainSteps, "it has over ", kMaxChainSteps, " steps");
  return computation(node, formula.steps, formula.literals);
}

constexpr Types kFlagType = {DType::boolean};

constexpr Operator kOperators[] = {
    {"", "Abs", 6, kNumberTypes, Worth::gains, plain<abs>},
    {"", "Neg", 6, kNumberTypes, Worth::gains, plain<neg>},
    {"", "Exp", 6, kRealTypes, Worth::gains, plain<exp>},
    {"", "Log", 6, kRealTypes, Worth::gains, plain<log>},
    {"", "Tanh", 6, kRealTypes, Worth::gains, plain<tanh>},
    {"", "Erf", 9, kRealTypes, Worth::gains, plain<erf>},
    {"", "Sigmoid", 6, kRealTypes, Worth::gains, plain<sigmoid>},
    {"", "Softplus", 1, kRealTypes, Worth::gains, plain<softplus>},
    {"", "Mish", 18, kRealTypes, Worth::gains, plain<mish>},
    {"", "Relu", 6, kRealTypes, Worth::gains, plain<relu>},
    {"", "Sqrt", 6, kRealTypes, Worth::gains, plain<sqrt>},
    {"", "Reciprocal", 6, kRealTypes, Worth::gains, plain<reciprocal>},
    {"", "Sin", 7, kRealTypes, Worth::gains, plain<sin>},
    {"", "Cos", 7, kRealTypes, Worth::gains, plain<cos>},
    {"", "Floor", 6, kRealTypes, Worth::gains, plain<floor>},
    {"", "Ceil", 6, kRealTypes, Worth::gains, plain<ceil>},
    {"", "Round", 11, kRealTypes, Worth::gains, plain<round>},
    {"", "LeakyRelu", 6, kRealTypes, Worth::gains,
     [](NodeReader& node) {
       return computation(node, {{leaky_relu, {0, 1}}}, {node.real("alpha", 0.01F)});
     }},
    {"", "PRelu", 7, kRealTypes, Worth::gains, plain<leaky_relu>},
    {"", "Swish", 24, kRealTypes, Worth::gains,
     [](NodeReader& node) { return swish(node, node.real("alpha", 1)); }},
    {"", "Gelu", 20, kRealTypes, Worth::gains, build_gelu},
    {kContribDomain, "Gelu", 1, kRealTypes, Worth::gains, plain<gelu>},
    {kContribDomain, "BiasGelu", 1, kRealTypes, Worth::gains, plain<bias_gelu>},
    {kContribDomain, "FastGelu", 1, kRealTypes, Worth::gains, build_fast_gelu},
    {kContribDomain, "QuickGelu", 1, kRealTypes, Worth::gains,
     [](NodeReader& node) { return swish(node, node.real("alpha", 1.702F)); }},
    {"", "Add", 7, kNumberTypes, Worth::gains, plain<add>},
    {"", "Sub", 7, kNumberTypes, Worth::gains, plain<subtract>},
    {"", "Mul", 7, kNumberTypes, Worth::gains, plain<multiply>},
    {"", "Div", 7, kNumberTypes, Worth::gains, plain<divide>},
    {"", "Pow", 7, kNumberTypes, Worth::gains, build_power},
    {"", "Min", 8, kNumberTypes, Worth::gains, folded<minimum>},
    {"", "Max", 8, kNumberTypes, Worth::gains, folded<maximum>},
    {"", "Sum", 8, kRealTypes, Worth::gains, folded<add>},
    {"", "Equal", 7, kNumberTypes, Worth::gains, plain<equal>},
    {"", "Less", 7, kNumberTypes, Worth::gains, plain<less>},
    {"", "LessOrEqual", 12, kNumberTypes, Worth::gains, plain<less_equal>},
    {"", "Greater", 7, kNumberTypes, Worth::gains, plain<greater>},
    {"", "GreaterOrEqual", 12, kNumberTypes, Worth::gains, plain<greater_equal>},
    {"", "Where", 9, kFlagType, Worth::gains, plain<where>},
    {"", "Clip", 11, kNumberTypes, Worth::gains, build_clip},
    {"", "Cast", 6, kAllTypes, Worth::gains, build_cast},
    {"", "CastLike", 15, kAllTypes, Worth::gains, build_cast},
    {kFusedDomain, "Chain", 1, kAllTypes, Worth::gains, build_chain},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

std::optional<Node> as_chain(const Graph& graph, const Node& node) {
  const Operator* entry = find_operator(node);
  const auto is_entry = [&](const Operator& each) { return &each == entry; };
  if (std::ranges::none_of(kOperators, is_entry) || !refusal(graph, node).empty()) return {};
  const Compute compute = NodeReader(graph, node, nullptr).build();
  const auto* found = compute.target<Computation>();
  if (found == nullptr) return {};
  Node chain{node.name,   kFusedDomain, "Chain", 1, {}, node.outputs, {{"formula", found->formula}},
             node.sources};
  for (const int input : found->inputs) chain.inputs.push_back(node.inputs[input]);
  return chain;
}

}  // namespace kernlet::onnx
