#include "onnx/read_graph.h"

#include <unordered_map>

namespace kernlet::onnx {
namespace {

template <class Item, class Count, class List, class Owner>
std::vector<const Item*> list_of(Count count, List list, const Owner* owner) {
  std::vector<const Item*> items(ask<size_t>(count, owner));
  if (!items.empty()) check(list(owner, items.data(), items.size()));
  return items;
}

using ValueInfos = std::vector<const OrtValueInfo*>;

ValueInfos inputs_of(const OrtNode* node) {
  return list_of<OrtValueInfo>(ort->Node_GetNumInputs, ort->Node_GetInputs, node);
}
ValueInfos outputs_of(const OrtNode* node) {
  return list_of<OrtValueInfo>(ort->Node_GetNumOutputs, ort->Node_GetOutputs, node);
}

std::string name_of(const OrtValueInfo* value) {
  return value == nullptr ? "" : ask<const char*>(ort->GetValueInfoName, value);
}

std::vector<std::string> names_of(const ValueInfos& values) {
  std::vector<std::string> names(values.size());
  for (size_t index = 0; index < values.size(); ++index) names[index] = name_of(values[index]);
  return names;
}

template <class T>
std::vector<T> read_array(const OrtOpAttr* attribute, OrtOpAttrType type) {
  // A call with too little room fails, but says how much it needs.
  size_t bytes = 0;
  ort->ReleaseStatus(ort->ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  std::vector<T> items(bytes / sizeof(T));
  if (bytes > 0) check(ort->ReadOpAttr(attribute, type, items.data(), bytes, &bytes));
  return items;
}

Attribute read_attribute(const OrtOpAttr* attribute) {
  // It fails for a kind that the API has no name for.
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  ort->ReleaseStatus(ort->OpAttr_GetType(attribute, &type));
  switch (type) {
    case ORT_OP_ATTR_INT: return read_array<int64_t>(attribute, type).at(0);
    case ORT_OP_ATTR_FLOAT: return read_array<float>(attribute, type).at(0);
    case ORT_OP_ATTR_INTS: return read_array<int64_t>(attribute, type);
    case ORT_OP_ATTR_STRING: {
      const std::vector<char> text = read_array<char>(attribute, type);
      return std::string(text.begin(), text.end());
    }
    case ORT_OP_ATTR_STRINGS: {
      // Each ends with a zero byte.
      const std::vector<char> texts = read_array<char>(attribute, type);
      std::vector<std::string> strings;
      for (size_t at = 0; at < texts.size(); at += strings.back().size() + 1)
        strings.emplace_back(&texts[at]);
      return strings;
    }
    default: return {};
  }
}

class GraphReader {
 public:
  Graph read(const OrtGraph* source, std::vector<const OrtValue*>* tensors) && {
    for (const OrtNode* node : nodes_of(source)) read_node(node);
    for (const OrtValueInfo* output :
         list_of<OrtValueInfo>(ort->Graph_GetNumOutputs, ort->Graph_GetOutputs, source)) {
      const int place = place_of(output);
      graph_.values[place].is_graph_output = true;
    }
    if (tensors != nullptr) *tensors = std::move(tensors_);
    return std::move(graph_);
  }

 private:
  void read_node(const OrtNode* source) {
    Node node;
    node.name = ask<const char*>(ort->Node_GetName, source);
    node.domain = ask<const char*>(ort->Node_GetDomain, source);
    node.type = ask<const char*>(ort->Node_GetOperatorType, source);
    node.version = ask<int>(ort->Node_GetSinceVersion, source);
    node.sources = {static_cast<int>(graph_.nodes.size())};
    if (node.domain == "ai.onnx") node.domain.clear();
    // A model cannot borrow the nodes that fusions make.
    if (node.domain == kFusedDomain) node.domain += " (the model's own)";
    for (const OrtValueInfo* input : inputs_of(source)) node.inputs.push_back(place_of(input));
    for (const OrtValueInfo* input :
         list_of<OrtValueInfo>(ort->Node_GetNumImplicitInputs, ort->Node_GetImplicitInputs, source))
      node.inputs.push_back(place_of(input));
    for (const OrtValueInfo* output : outputs_of(source)) node.outputs.push_back(place_of(output));
    for (const OrtOpAttr* attribute :
         list_of<OrtOpAttr>(ort->Node_GetNumAttributes, ort->Node_GetAttributes, source))
      node.attributes[ask<const char*>(ort->OpAttr_GetName, attribute)] = read_attribute(attribute);
    if (node.name.empty() && node.output(0) != kNone) node.name = graph_.values[node.outputs[0]].name;
    graph_.add(std::move(node));
  }

  int place_of(const OrtValueInfo* source) {
    const std::string name = name_of(source);
    if (name.empty()) return kNone;
    const auto [found, is_new] = places_.try_emplace(name, static_cast<int>(graph_.values.size()));
    if (is_new) {
      Value& value = graph_.values.emplace_back();
      value.name = name;
      tensors_.push_back(nullptr);
      read_value(source, value);
    }
    return found->second;
  }

  void read_value(const OrtValueInfo* source, Value& value) {
    const OrtTypeInfo* type = nullptr;
    // It fails for an output that nothing infers a type for.
    ort->ReleaseStatus(ort->GetValueInfoTypeInfo(source, &type));
    if (type == nullptr || ask<ONNXType>(ort->GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) return;
    const auto* tensor = ask<const OrtTensorTypeAndShapeInfo*>(ort->CastTypeInfoToTensorInfo, type);
    value.dtype = dtype_from_onnx(ask<ONNXTensorElementDataType>(ort->GetTensorElementType, tensor));
    if (ort->TensorTypeAndShape_HasShape(tensor)) value.shape = read_shape(tensor);
    if (!value.dtype || value.rank() > kMaxRank || !ask<bool>(ort->ValueInfo_IsConstantInitializer, source))
      return;
    tensors_.back() = ask<const OrtValue*>(ort->ValueInfo_GetInitializerValue, source);
    value.constant = view_of(tensors_.back());
  }

  std::vector<int64_t> read_shape(const OrtTensorTypeAndShapeInfo* tensor) {
    std::vector<int64_t> shape(ask<size_t>(ort->GetDimensionsCount, tensor));
    std::vector<const char*> symbols(shape.size());
    check(ort->GetDimensions(tensor, shape.data(), shape.size()));
    check(ort->GetSymbolicDimensions(tensor, symbols.data(), symbols.size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) continue;
      shape[axis] = --last_unknown_;
      if (*symbols[axis] != '\0')
        shape[axis] = symbols_.try_emplace(symbols[axis], shape[axis]).first->second;
    }
    return shape;
  }

  Graph graph_;
  std::vector<const OrtValue*> tensors_;
  std::unordered_map<std::string, int> places_;
  std::unordered_map<std::string, int64_t> symbols_;
  int64_t last_unknown_ = 0;
};

}  // namespace

Graph read_graph(const OrtGraph* graph, std::vector<const OrtValue*>* tensors) {
  return GraphReader().read(graph, tensors);
}

std::vector<const OrtNode*> nodes_of(const OrtGraph* graph) {
  return list_of<OrtNode>(ort->Graph_GetNumNodes, ort->Graph_GetNodes, graph);
}

std::vector<std::string> input_names(const OrtNode* node) { return names_of(inputs_of(node)); }
std::vector<std::string> output_names(const OrtNode* node) { return names_of(outputs_of(node)); }

}  // namespace kernlet::onnx
