#include "onnx/report.h"

#include <nlohmann/json.hpp>

#include "core/require.h"

namespace kernlet::onnx {
namespace {

using nlohmann::json;

void write_line(std::ofstream& file, const json& line) {
  // A model's names need not be UTF-8.
  file << line.dump(-1, ' ', false, json::error_handler_t::replace) << '\n' << std::flush;
}

}  // namespace

Report::Report(const std::string& path) : file_(path) {
  write_line(file_, {{"version", 1}});
  require(file_.good(), "cannot write the report ", path);
}

void Report::write_left(const Graph& graph, const Graph& fused, const Claims& claims) {
  json nodes = json::array();
  for (size_t place = 0; place < fused.nodes.size(); ++place) {
    // After it has inlined functions, the runtime asks again, with the earlier groups as nodes.
    if (claims.reasons[place].empty() || fused.nodes[place].domain == kProviderName) continue;
    for (const int source : fused.nodes[place].sources)
      nodes.push_back({{"name", graph.nodes[source].name},
                       {"type", graph.nodes[source].type},
                       {"reason", claims.reasons[place]}});
  }
  const std::lock_guard lock(mutex_);
  write_line(file_, {{"left", nodes}});
}

void Report::write_group(const Graph& group) {
  const std::lock_guard lock(mutex_);
  write_line(file_, {{"taken", group.nodes.size()}});
}

void Report::write_step(const Node& node, const std::vector<std::string>& paths) {
  const std::lock_guard lock(mutex_);
  write_line(file_,
             {{"step", node.name}, {"type", node.type}, {"fuses", node.sources.size()}, {"paths", paths}});
}

}  // namespace kernlet::onnx
