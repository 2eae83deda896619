#pragma once

// A model's graph as the plugin reasons about it. Nodes and values are named by their places in it.

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernlet/elementwise.h"

namespace kernlet::onnx {

// An optional input or output that is left out, or the producer of a value that no node produces.
inline constexpr int kNone = -1;

inline constexpr const char* kProviderName = "KernletExecutionProvider";

inline constexpr const char* kContribDomain = "com.microsoft";
// Of the nodes that only fusions make.
inline constexpr const char* kFusedDomain = "kernlet";

// For a number of TensorProto.DataType.
std::optional<DType> dtype_from_onnx(int64_t element_type);

struct Value {
  std::string name;
  // Empty for a type that no kernel takes.
  std::optional<DType> dtype;
  // Empty if not even the rank is known. A negative size is known only at run time, and is equal wherever the
  // same negative number stands.
  std::optional<std::vector<int64_t>> shape;
  // An initializer's data, which lasts only as long as the runtime's graph, or as Constants keeps it.
  ConstView constant;
  bool is_graph_output = false;

  int producer = kNone;
  // A node is here once for each time that it takes the value.
  std::vector<int> consumers;

  // Or -1.
  int rank() const { return shape ? static_cast<int>(shape->size()) : -1; }
  // The number in a constant of one element.
  std::optional<double> number() const;
};

// Elementwise steps. They number the node's inputs from 0, then the literals, then their own results.
struct Formula {
  std::vector<float> literals;
  std::vector<ChainStep> steps;
};

// monostate stands for the kinds that no supported operator has.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>,
                               std::vector<std::string>, Formula>;

struct Node {
  std::string name;
  std::string domain;
  std::string type;
  // The opset in which the operator last changed.
  int version = 1;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  // The model's nodes that it stands for, by their places before any fusion. None, once it is fused away.
  std::vector<int> sources;

  bool is(std::string_view standard_type) const { return domain.empty() && type == standard_type; }
  int input(size_t index) const { return index < inputs.size() ? inputs[index] : kNone; }
  int output(size_t index) const { return index < outputs.size() ? outputs[index] : kNone; }

  template <class T>
  const T* find(std::string_view attribute) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  }
};

struct Graph {
  std::vector<Value> values;
  // Each comes after the producers of its inputs.
  std::vector<Node> nodes;

  // Puts a node at the end, or in an empty place, and notes it in its values.
  void add(Node node);
  void put(int place, Node node);
  // Leaves an empty place, so that the others keep their numbers.
  Node take(int place);

  // The one node that takes a value which is no output of the graph, or kNone.
  int only_consumer(int value) const;
};

// Whether broadcasting `value` against `other` is sure to leave the shape of `other` as it is.
bool fits_within(const Value& value, const Value& other);

}  // namespace kernlet::onnx
