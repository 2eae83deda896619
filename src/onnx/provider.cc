#include "onnx/provider.h"

#include <charconv>

#include "kernlet/cpu.h"
#include "onnx/fusions/fusions.h"
#include "onnx/read_graph.h"

namespace kernlet::onnx {
namespace {

// The runtime files a provider's options among the session's, under its name in lower case.
std::map<std::string, std::string> provider_options(const OrtSessionOptions* options) {
  constexpr std::string_view kPrefix = "ep.kernletexecutionprovider.";
  const std::unique_ptr<OrtKeyValuePairs, void (*)(OrtKeyValuePairs*)> entries(
      ask<OrtKeyValuePairs*>(ort->GetSessionOptionsConfigEntries, options), ort->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  ort->GetKeyValuePairs(entries.get(), &keys, &values, &count);
  std::map<std::string, std::string> found;
  for (size_t index = 0; index < count; ++index) {
    if (std::string_view(keys[index]).starts_with(kPrefix))
      found[keys[index] + kPrefix.size()] = values[index];
  }
  return found;
}

int parse_threads(const std::string& text) {
  int count = -1;
  const char* end = text.data() + text.size();
  require(std::from_chars(text.data(), end, count).ptr == end && count >= 0 && count <= kMaxThreads,
          kProviderName, ": threads is '", text, "'; expected 1 to ", kMaxThreads,
          ", or 0 for the physical cores");
  return count;
}

}  // namespace

Provider::Provider(const OrtSessionOptions* options) : OrtEp{} {
  // A misspelt KERNLET_MAX_ISA is to fail the session, not its first run.
  isa();
  int width = 0;
  for (const auto& [name, value] : provider_options(options)) {
    if (name == "claim") {
      require(value == "faster" || value == "all", kProviderName, ": claim is '", value,
              "'; expected faster or all");
      claim_ = value == "all" ? Claim::all : Claim::faster;
    } else if (name == "threads") {
      width = parse_threads(value);
    } else {
      require(name == "report", kProviderName, ": there is no option '", name,
              "'; expected claim, threads or report");
      session_.report.emplace(value);
    }
  }
  session_.threads = width > 0 ? width : threads();

  ort_version_supported = kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode**) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->compile(graphs, fused_nodes, count, results); });
  };
  // They are freed with the provider.
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, size_t) noexcept {};
  IsConcurrentRunSupported = [](OrtEp*, bool* is_supported) noexcept -> OrtStatus* {
    *is_supported = true;
    return nullptr;
  };
}

void Provider::claim(const OrtGraph* source, OrtEpGraphSupportInfo* support) {
  // The bodies of If, Loop and Scan stay the runtime's.
  if (ask<const OrtNode*>(ort->Graph_GetParentNode, source) != nullptr) return;
  const Graph graph = read_graph(source);
  Graph fused = graph;
  fuse(fused);
  const Claims claims = choose_claims(fused, claim_);
  if (session_.report) session_.report->write_left(graph, fused, claims);

  const std::vector<const OrtNode*> nodes = nodes_of(source);
  // A group keeps the constants that it needs, most of them packed.
  const OrtNodeFusionOptions options{kApiVersion, true};
  for (const std::vector<int>& group : claims.groups) {
    std::vector<const OrtNode*> members;
    for (const int place : group) {
      for (const int each : fused.nodes[place].sources) members.push_back(nodes[each]);
    }
    check(ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, members.data(), members.size(),
                                                             &options));
  }
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
                       OrtNodeComputeInfo** results) {
  for (size_t index = 0; index < count; ++index)
    results[index] =
        compiled_.emplace_back(std::make_unique<CompiledNode>(graphs[index], fused_nodes[index], session_))
            .get();
}

}  // namespace kernlet::onnx
