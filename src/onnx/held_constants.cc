#include "onnx/held_constants.h"

#include "core/os.h"

namespace kernlet::onnx {
namespace {

// Packed weights have pages of their own, so what malloc keeps of the originals would never be used again.
constexpr int64_t kBytesBetweenTrims = int64_t{32} << 20;

}  // namespace

HeldConstants::HeldConstants(Graph& graph, const std::vector<const OrtValue*>& tensors, int64_t& freed_bytes)
    : graph_(graph), held_(tensors.size()), freed_bytes_(freed_bytes) {
  for (int value = 0; value < std::ssize(tensors); ++value) {
    if (tensors[value] == nullptr) continue;
    // The API's one way to own a tensor: a sequence shares it. If it copied, only memory would be lost.
    held_[value].reset(ask<OrtValue*>(ort->CreateValue, &tensors[value], 1, ONNX_TYPE_SEQUENCE));
    graph.values[value].constant.data = nullptr;
    // Without its data, a scalar would look absent.
    if (graph.values[value].constant.rank() == 0) fetch(value);
  }
}

void HeldConstants::fetch(int value) {
  Owned& held = held_[value];
  if (held == nullptr || ask<ONNXType>(ort->GetValueType, held.get()) == ONNX_TYPE_TENSOR) return;
  held.reset(
      ask<OrtValue*>(ort->GetValue, held.get(), 0, ask<OrtAllocator*>(ort->GetAllocatorWithDefaultOptions)));
  graph_.values[value].constant = view_of(held.get());
}

void HeldConstants::release(int value) {
  if (held_[value] == nullptr) return;
  held_[value].reset();
  freed_bytes_ += bytes_in(graph_.values[value].constant);
  if (freed_bytes_ < kBytesBetweenTrims) return;
  os::trim_heap();
  freed_bytes_ = 0;
}

}  // namespace kernlet::onnx
