#pragma once

#include <fstream>
#include <mutex>

#include "onnx/claims.h"

namespace kernlet::onnx {

// What a session took and left, as lines of JSON. docs/onnx.md has the format.
class Report {
 public:
  explicit Report(const std::string& path);

  // `graph` is the model's, and `fused` what fusions made of it. The runtime may ask several times: the last
  // holds.
  void write_left(const Graph& graph, const Graph& fused, const Claims& claims);
  void write_group(const Graph& group);
  void write_step(const Node& node, const std::vector<std::string>& paths);

 private:
  std::mutex mutex_;
  std::ofstream file_;
};

}  // namespace kernlet::onnx
