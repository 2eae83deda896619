#include "onnx/operator.h"

namespace kernlet::onnx {

namespace {

using Family = std::span<const Operator> (*)();

const Operator* find_among(std::initializer_list<Family> families, const Node& node) {
  for (const Family family : families) {
    for (const Operator& entry : family()) {
      if (node.type == entry.type && node.domain == entry.domain) return &entry;
    }
  }
  return nullptr;
}

bool mixes_floats(const Node& node) {
  return find_among({elementwise_operators, norm_operators, row_operators}, node) != nullptr;
}

bool is_matmul(const Node& node) { return node.is("MatMul") || node.type == "MatMulBias"; }

}  // namespace

const Operator* find_operator(const Node& node) {
  return find_among(
      {attention_operators, elementwise_operators, movement_operators, norm_operators, product_operators,
       recurrent_operators, rotary_operators, row_operators, shape_operators, window_operators},
      node);
}

bool may_give_f32(const Node& node) {
  return (mixes_floats(node) && !node.type.starts_with("Cast")) || is_matmul(node) || node.is("Gemm");
}

bool may_take_f32(const Graph& graph, const Node& node) {
  return mixes_floats(node) || (is_matmul(node) && graph.values[node.inputs[1]].constant.absent());
}

std::string refusal(const Graph& graph, const Node& node) {
  try {
    NodeReader(graph, node, nullptr).build();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Compute NodeReader::build() {
  const Operator* entry = find_operator(node_);
  require(entry != nullptr, "no kernel does this");
  require(node_.version >= entry->since && node_.version <= kNewestOpset, "its form is that of opset ",
          node_.version, "; those of ", entry->since, " to ", kNewestOpset, " are taken");
  for (const std::vector<int>* side : {&node_.inputs, &node_.outputs}) {
    for (const int place : *side) {
      if (place == kNone) continue;
      const Value& value = graph_.values[place];
      require(value.dtype.has_value(), "a value has a type that no kernel takes");
      require(value.rank() <= kMaxRank, "a value has ", value.rank(), " axes; at most ", kMaxRank,
              " are taken");
    }
  }
  require(has_input(0), "its first input is left out");
  require_type(0, entry->types);
  Compute compute = entry->build(*this);
  for (const auto& [name, value] : node_.attributes)
    require(read_.contains(name), "the attribute ", name, " is not taken");
  return compute;
}

const Value& NodeReader::input(int index) const {
  require(has_input(index), "input ", index, " is left out");
  return graph_.values[node_.inputs[index]];
}

int NodeReader::known_rank(int index) const {
  require(input(index).rank() >= 0, "the rank of input ", index, " is not known");
  return input(index).rank();
}

void NodeReader::require_type(int index, Types types) const {
  if (!has_input(index)) return;
  const DType dtype = *input(index).dtype;
  require(std::ranges::find(types, dtype) != types.end(), "input ", index, " has type ", name(dtype), "; ",
          join(types, type_name), types.size() > 1 ? " are" : " is", " taken");
}

const ConstView& NodeReader::take_constant(int index) {
  inputs_[index] = kNone;
  return input(index).constant;
}

int NodeReader::axis(int usual) {
  const int64_t given = integer("axis", usual);
  require(given >= -kMaxRank && given <= kMaxRank, "axis is ", given, "; at most ", kMaxRank,
          " axes are taken");
  return static_cast<int>(given);
}

Dims NodeReader::integers(std::string_view name) {
  const std::vector<int64_t> list = attribute<std::vector<int64_t>>(name).value_or(std::vector<int64_t>{});
  require(list.size() <= kMaxRank, name, " has ", list.size(), " values; at most ", kMaxRank, " are taken");
  return Dims(list);
}

void NodeReader::expect(std::string_view name, int64_t value) {
  const int64_t given = integer(name, value);
  require(given == value, name, " is ", given, "; only ", value, " is taken");
}

int normal_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for ", rank, " axes");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace kernlet::onnx
