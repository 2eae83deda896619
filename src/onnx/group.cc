#include "onnx/group.h"

#include <cstring>

#include "core/path.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

int place_among(const std::vector<std::string>& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? kNone : static_cast<int>(found - names.begin());
}

ConstView kept(ConstView constant, Arena& weights) {
  const int64_t bytes = bytes_in(constant);
  if (bytes > 0) constant.data = std::memcpy(weights.allocate(bytes).data(), constant.data, bytes);
  return constant;
}

// The runtime computes half types in f32, and does not round them between its nodes. Nor does a group, where
// it can.
DType stored_type(const Graph& graph, const Value& value, bool leaves_group) {
  const bool widens = element_bytes(*value.dtype) == 2 && !leaves_group &&
                      may_give_f32(graph.nodes[value.producer]) &&
                      std::ranges::all_of(value.consumers,
                                          [&](int place) { return may_take_f32(graph, graph.nodes[place]); });
  return widens ? DType::f32 : *value.dtype;
}

Step::Output output_of(const Graph& graph, int place, const std::vector<std::string>& results) {
  if (place == kNone) return {kNone, DType::f32, kNone};
  const int result = place_among(results, graph.values[place].name);
  return {place, stored_type(graph, graph.values[place], result != kNone), result};
}

template <class Body>
void as_part_of(const Step& step, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    fail(step.label, ": ", error.what());
  }
}

}  // namespace

Group::Group(const Graph& graph, const std::vector<std::string>& inputs,
             const std::vector<std::string>& outputs, Constants& constants, Arena& weights)
    : value_count_(graph.values.size()) {
  std::vector<int> last_step(value_count_, kNone);
  for (int place = 0; place < std::ssize(graph.nodes); ++place) {
    const Node& node = graph.nodes[place];
    if (node.sources.empty()) continue;
    for (const int input : node.inputs) {
      if (input != kNone) constants.fetch(input);
    }
    NodeReader reader(graph, node, &weights);
    Step& step = steps_.emplace_back();
    nodes_.push_back(place);
    step.label = text_of(node.type, " node '", node.name, "'");
    as_part_of(step, [&] { step.compute = reader.build(); });
    step.inputs = reader.inputs_at_run_time();
    const auto note_use = [&](int value) {
      if (value == kNone) return;
      if (const ConstView& constant = graph.values[value].constant;
          !constant.absent() && last_step[value] == kNone)
        constants_.emplace_back(value, kept(constant, weights));
      last_step[value] = static_cast<int>(steps_.size()) - 1;
    };
    std::ranges::for_each(step.inputs, note_use);
    std::ranges::for_each(node.outputs, note_use);
    for (const int output : node.outputs) step.outputs.push_back(output_of(graph, output, outputs));
    for (const int input : node.inputs) {
      if (input != kNone && std::ranges::max(graph.values[input].consumers) == place)
        constants.release(input);
    }
  }

  for (int place = 0; place < std::ssize(graph.values); ++place) {
    const Value& value = graph.values[place];
    if (last_step[place] == kNone) continue;
    if (value.producer != kNone) {
      steps_[last_step[place]].last_uses.push_back(place);
    } else if (value.constant.absent()) {
      const int index = place_among(inputs, value.name);
      require(index != kNone, "the runtime does not pass the value '", value.name,
              "' to the nodes that take it");
      inputs_.emplace_back(place, index);
    }
  }
}

void Group::run_steps(Frame& frame, Results& results, Executor& executor, const Observer& observer) const {
  if (observer) forget_path();
  for (size_t index = 0; index < steps_.size(); ++index) {
    const Step& step = steps_[index];
    std::vector<std::string> paths;
    Run run(step, frame, results, executor, observer ? &paths : nullptr);
    as_part_of(step, [&] { step.compute(run); });
    run.finish();
    if (observer) observer(nodes_[index], paths);
  }
}

}  // namespace kernlet::onnx
