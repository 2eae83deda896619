#pragma once

// The table of operators, and how an entry reads its node.

#include <set>

#include "core/arena.h"
#include "onnx/step.h"

namespace kernlet::onnx {

class NodeReader;

// What the default claim makes of an operator.
enum class Worth : uint8_t {
  // It is faster here, and so a reason to take the nodes around it.
  gains,
  // It is taken only between others, to keep their group whole.
  joins,
};

struct Operator {
  const char* domain;
  const char* type;
  // The first opset whose form of the operator is understood.
  int since;
  // Of the first input.
  Types types;
  Worth worth;
  // Reads every attribute that it accepts: one that is left unread refuses the node.
  Compute (*build)(NodeReader& node);
};

// A later form of an operator may mean something else, so it is left to the runtime.
inline constexpr int kNewestOpset = 28;

inline constexpr Types kSingleType = {DType::f32};

std::span<const Operator> attention_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> norm_operators();
std::span<const Operator> product_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> rotary_operators();
std::span<const Operator> row_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> window_operators();

const Operator* find_operator(const Node& node);

// Whether a node's outputs, or its inputs, may be f32 where they are declared with a half type.
bool may_give_f32(const Node& node);
bool may_take_f32(const Graph& graph, const Node& node);

// Why the plugin cannot run a node. Empty if it can.
std::string refusal(const Graph& graph, const Node& node);

// A builder refuses its node by throwing Error, as require() does.
class NodeReader {
 public:
  // Without `weights` the node is only checked, and nothing is packed.
  NodeReader(const Graph& graph, const Node& node, Arena* weights)
      : graph_(graph), node_(node), weights_(weights), inputs_(node.inputs) {}

  Compute build();
  // Those of the node, but for the constants that were packed.
  const std::vector<int>& inputs_at_run_time() const { return inputs_; }

  const Graph& graph() const { return graph_; }
  const Node& node() const { return node_; }
  bool has_input(int index) const { return node_.input(index) != kNone; }
  bool has_output(int index) const { return node_.output(index) != kNone; }
  const Value& input(int index) const;
  const Value& output(int index) const { return graph_.values.at(node_.output(index)); }
  // Refuses the node if the rank is not known.
  int known_rank(int index) const;
  // For an input that may be left out.
  void require_type(int index, Types types) const;

  // Whether an input is a constant to be packed now. If so, the step does not get it.
  bool packs(int index) const { return weights_ != nullptr && !input(index).constant.absent(); }
  const ConstView& take_constant(int index);
  std::span<std::byte> storage(int64_t bytes) const { return weights_->allocate(bytes); }

  template <class T>
  std::optional<T> attribute(std::string_view name) {
    read_.emplace(name);
    const T* found = node_.find<T>(name);
    require(found != nullptr || !node_.attributes.contains(name), "the attribute ", name,
            " has an unexpected type");
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  int64_t integer(std::string_view name, int64_t usual) { return attribute<int64_t>(name).value_or(usual); }
  bool flag(std::string_view name, bool usual = false) { return integer(name, usual) != 0; }
  float real(std::string_view name, float usual) { return attribute<float>(name).value_or(usual); }
  std::string text(std::string_view name, const char* usual) {
    return attribute<std::string>(name).value_or(usual);
  }
  int axis(int usual);
  // A list of at most kMaxRank, which is empty if the node has none.
  Dims integers(std::string_view name);
  // Accepts an attribute only with the one value.
  void expect(std::string_view name, int64_t value);
  // For an attribute that has no effect on the types that are taken.
  void ignore(std::string_view name) { read_.emplace(name); }

 private:
  const Graph& graph_;
  const Node& node_;
  Arena* weights_;
  std::vector<int> inputs_;
  std::set<std::string, std::less<>> read_;
};

// Axes that older opsets give as an attribute, and newer ones as an input.
class AxisList {
 public:
  AxisList(NodeReader& node, int input) : fixed_(node.integers("axes")), input_(input) {}

  Dims operator()(const Run& run) const {
    return run.input(input_).absent() ? fixed_ : integers_of("axes", run.input(input_));
  }

 private:
  Dims fixed_;
  int input_;
};

// An axis of a tensor of this rank, counted from the start.
int normal_axis(int64_t axis, int rank);

}  // namespace kernlet::onnx
