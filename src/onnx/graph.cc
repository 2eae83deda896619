#include "onnx/graph.h"

#include <algorithm>
#include <utility>

#include "onnx/tensors.h"

namespace kernlet::onnx {

std::optional<DType> dtype_from_onnx(int64_t element_type) {
  switch (element_type) {
    case 1: return DType::f32;
    case 2: return DType::u8;
    case 3: return DType::i8;
    case 6: return DType::i32;
    case 7: return DType::i64;
    case 9: return DType::boolean;
    case 10: return DType::f16;
    case 11: return DType::f64;
    case 16: return DType::bf16;
    default: return {};
  }
}

std::optional<double> Value::number() const {
  if (constant.absent() || constant.shape.product() != 1) return {};
  double wide = 0;
  cast(constant, {&wide, constant.shape}, this_thread());
  return wide;
}

void Graph::add(Node node) {
  nodes.emplace_back();
  put(static_cast<int>(nodes.size()) - 1, std::move(node));
}

void Graph::put(int place, Node node) {
  for (const int input : node.inputs) {
    if (input != kNone) values[input].consumers.push_back(place);
  }
  for (const int output : node.outputs) {
    if (output != kNone) values[output].producer = place;
  }
  nodes[place] = std::move(node);
}

Node Graph::take(int place) {
  for (const int input : nodes[place].inputs) {
    if (input != kNone) std::erase(values[input].consumers, place);
  }
  for (const int output : nodes[place].outputs) {
    if (output != kNone) values[output].producer = kNone;
  }
  return std::exchange(nodes[place], {});
}

int Graph::only_consumer(int value) const {
  const std::vector<int>& consumers = values[value].consumers;
  if (values[value].is_graph_output || consumers.empty()) return kNone;
  return std::ranges::count(consumers, consumers[0]) == std::ssize(consumers) ? consumers[0] : kNone;
}

bool fits_within(const Value& value, const Value& other) {
  if (&value == &other || value.rank() == 0) return true;
  return value.shape && value.rank() <= other.rank() &&
         std::equal(value.shape->rbegin(), value.shape->rend(), other.shape->rbegin(),
                    [](int64_t size, int64_t of_other) { return size == 1 || size == of_other; });
}

}  // namespace kernlet::onnx
