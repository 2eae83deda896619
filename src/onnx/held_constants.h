#pragma once

// The runtime frees a group's constants only once all groups are compiled. Packed by then, a model would be
// in memory twice. So a group holds on to them, and later lets go of each as soon as it is packed.

#include <memory>

#include "onnx/group.h"
#include "onnx/ort.h"

namespace kernlet::onnx {

class HeldConstants final : public Constants {
 public:
  // `tensors` has the runtime's for each of the graph's values, or null.
  HeldConstants(Graph& graph, const std::vector<const OrtValue*>& tensors, int64_t& freed_bytes);

  void fetch(int value) override;
  void release(int value) override;

 private:
  struct Release {
    void operator()(OrtValue* value) const { ort->ReleaseValue(value); }
  };
  using Owned = std::unique_ptr<OrtValue, Release>;

  Graph& graph_;
  // For each value: a sequence of its one tensor, and then that tensor as it is fetched.
  std::vector<Owned> held_;
  // By all of a session's groups, since the heap was last trimmed.
  int64_t& freed_bytes_;
};

}  // namespace kernlet::onnx
