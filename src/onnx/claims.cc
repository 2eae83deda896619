#include "onnx/claims.h"

#include "kernels/matmul/fused.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

// These give the runtime's very bits.
bool works_on_levels(const Node& node) {
  return node.is("DynamicQuantizeLinear") || node.is("MatMulInteger") || node.type == "MatMulIntegerToFloat";
}

class Chooser {
 public:
  explicit Chooser(const Graph& graph)
      : graph_(graph), count_(static_cast<int>(graph.nodes.size())), reasons_(count_) {
    for (int place = 0; place < count_; ++place) {
      if (!graph.nodes[place].sources.empty()) reasons_[place] = refusal(graph, graph.nodes[place]);
    }
  }

  // The runtime runs f32 images through its convolutions in a blocked layout, and keeps that between them.
  void leave_blocked_layouts() {
    std::vector<bool> is_blocked(count_);
    for (int place = 0; place < count_; ++place) {
      const Node& node = graph_.nodes[place];
      if (node.output(0) == kNone || graph_.values[node.outputs[0]].dtype != DType::f32 ||
          graph_.values[node.outputs[0]].rank() != 4)
        continue;
      is_blocked[place] =
          node.is("Conv") || (!node.is("Transpose") && !node.is("Reshape") &&
                              any_producer(node, [&](int before) { return is_blocked[before]; }));
      if (is_blocked[place])
        leave(place, "the runtime fuses it with its convolutions, in a layout of its own");
    }
  }

  // It turns DequantizeLinear, an operator and QuantizeLinear into one integer operator.
  void leave_quantized_operators() {
    for (int place = 0; place < count_; ++place) {
      const Node& node = graph_.nodes[place];
      if (!any_producer(node, [&](int before) { return graph_.nodes[before].is("DequantizeLinear"); }))
        continue;
      if (node.is("MatMul") || node.is("Gemm") || node.is("Conv") || node.type == "MatMulBias" ||
          node.type == "MatMulChain" || any_consumer(node, [&](int after) {
            return after != kNone && graph_.nodes[after].is("QuantizeLinear");
          }))
        leave(place, "the runtime runs it on the quantized values");
    }
  }

  // A value that one quantizer rounds the other way makes many do so at the next. A few layers on, the
  // outputs differ by all that quantizing loses.
  void leave_what_quantizers_magnify() {
    // For each node, the most that lie on one way from its inputs to the end.
    std::vector<int> quantizers(count_);
    for (int place = count_ - 1; place >= 0; --place) {
      const Node& node = graph_.nodes[place];
      for (const int after : consumers(node))
        quantizers[place] = std::max(quantizers[place], quantizers[after]);
      quantizers[place] += node.is("DynamicQuantizeLinear") || node.is("QuantizeLinear");
      if (quantizers[place] > 1 && !works_on_levels(node))
        leave(place, "later quantizers would magnify a change in its last bits");
    }
  }

  void leave_byte_products() {
    for (int place = 0; place < count_; ++place) {
      if (works_on_levels(graph_.nodes[place]))
        leave(place, "on this CPU the runtime's byte products, which may saturate, are faster");
    }
  }

  // At a group's edge a new view would cost a copy, where the runtime gives it for nothing.
  void leave_loose_joints() {
    const auto is_joint = [&](int place) {
      return is_taken(place) && find_operator(graph_.nodes[place])->worth == Worth::joins;
    };
    for (int place = 0; place < count_; ++place) {
      // A table that is only picked from stays the runtime's, so that it is not copied.
      const Node& node = graph_.nodes[place];
      if (is_joint(place) && !is_taken(graph_.values[node.inputs[0]].producer)) leave(place, kNoGain);
    }
    for (int place = count_ - 1; place >= 0; --place) {
      if (is_joint(place) && !any_consumer(graph_.nodes[place], [&](int after) { return is_taken(after); }))
        leave(place, kNoGain);
    }
  }

  // A node's stage counts the changes of hands on the longest way from it to the end, so nothing leads back
  // into a stage. Counted from the start, a layer would be cut where it waits for a mask.
  std::vector<std::vector<int>> groups() const {
    std::vector<int> stages(count_);
    std::map<int, std::vector<int>> by_stage;
    for (int place = count_ - 1; place >= 0; --place) {
      int& stage = stages[place] = is_taken(place);
      for (const int after : consumers(graph_.nodes[place]))
        stage = std::max(stage, stages[after] + (is_taken(after) != is_taken(place)));
    }
    for (int place = 0; place < count_; ++place) {
      if (is_taken(place)) by_stage[stages[place]].push_back(place);
    }
    std::vector<std::vector<int>> found;
    found.reserve(by_stage.size());
    for (auto& [stage, group] : by_stage) found.push_back(std::move(group));
    return found;
  }

  Claims finish(Claim claim) && {
    Claims claims;
    for (std::vector<int>& group : groups()) {
      const auto gives_a_result = [&](int place) {
        return any_consumer(graph_.nodes[place],
                            [&](int after) { return !std::ranges::binary_search(group, after); });
      };
      if (std::ranges::any_of(group, gives_a_result) &&
          (claim == Claim::all || std::ranges::any_of(group, [&](int place) { return gains(place); }))) {
        claims.groups.push_back(std::move(group));
      } else {
        for (const int place : group) leave(place, kNoGain);
      }
    }
    claims.reasons = std::move(reasons_);
    return claims;
  }

 private:
  static constexpr const char* kNoGain = "on its own it would gain nothing";

  bool is_taken(int place) const {
    return place != kNone && !graph_.nodes[place].sources.empty() && reasons_[place].empty();
  }

  void leave(int place, const char* reason) {
    if (is_taken(place)) reasons_[place] = reason;
  }

  // Arithmetic on a shape does not count.
  bool gains(int place) const {
    const Node& node = graph_.nodes[place];
    const auto is_data = [&](int input) {
      return input != kNone && (graph_.values[input].dtype != DType::i64 || graph_.values[input].rank() > 1);
    };
    return find_operator(node)->worth == Worth::gains && std::ranges::any_of(node.inputs, is_data);
  }

  template <class Test>
  bool any_producer(const Node& node, const Test& test) const {
    return std::ranges::any_of(node.inputs, [&](int input) {
      return input != kNone && graph_.values[input].producer != kNone && test(graph_.values[input].producer);
    });
  }

  std::vector<int> consumers(const Node& node) const {
    std::vector<int> all;
    for (const int output : node.outputs) {
      if (output != kNone) std::ranges::copy(graph_.values[output].consumers, std::back_inserter(all));
    }
    return all;
  }

  // The graph's caller is tested as kNone.
  template <class Test>
  bool any_consumer(const Node& node, const Test& test) const {
    return std::ranges::any_of(node.outputs, [&](int output) {
      return output != kNone && ((graph_.values[output].is_graph_output && test(kNone)) ||
                                 std::ranges::any_of(graph_.values[output].consumers, test));
    });
  }

  const Graph& graph_;
  int count_;
  std::vector<std::string> reasons_;
};

}  // namespace

Claims choose_claims(const Graph& fused, Claim claim) {
  Chooser chooser(fused);
  if (claim == Claim::faster) {
    chooser.leave_blocked_layouts();
    chooser.leave_quantized_operators();
    chooser.leave_what_quantizers_magnify();
    if (!has_byte_dot()) chooser.leave_byte_products();
    chooser.leave_loose_joints();
  }
  return std::move(chooser).finish(claim);
}

}  // namespace kernlet::onnx
