#include "loaders/lerobot/statistics.h"

#include <cmath>

#include "formats/safetensors.h"
#include "loaders/settings.h"
#include "models/policy_values.h"

namespace kernlet {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxRenames = 1024;

struct Kind {
  std::string_view name, first, second;
};

// All but the first map the range between their two statistics to -1 and 1.
constexpr Kind kKinds[] = {{"MEAN_STD", "mean", "std"},
                           {"MIN_MAX", "min", "max"},
                           {"QUANTILES", "q01", "q99"},
                           {"QUANTILE10", "q10", "q90"}};

std::string kind_for(const Json& mapping, const LeRobotFeature& feature) {
  return Settings(mapping).text(feature.type, "IDENTITY");
}

// One direction's statistics.
struct Statistics {
  StoredTensors tensors;
  bool to_raw = false;
  // In the model's own file: what its buffers' names start with.
  std::string buffer_prefix;
  float eps = 1e-8F;

  // What the names of a feature's statistics start with.
  std::string stem(const LeRobotFeature& feature) const {
    std::string key = feature.key;
    if (!buffer_prefix.empty()) std::replace(key.begin(), key.end(), '.', '_');
    return text_of(buffer_prefix, key, '.');
  }

  std::vector<float> values(const LeRobotFeature& feature, std::string_view statistic,
                            Executor& executor) const {
    const std::string name = text_of(stem(feature), statistic);
    const auto found = tensors.find(name);
    if (found == tensors.end()) {
      fail("the statistic '", printable(name), "' is missing; found ",
           tensors.empty() ? "none" : join(tensors, [](auto& entry) { return printable(entry.first); }));
    }
    const StoredTensor& tensor = found->second;
    const int64_t size = feature.shape[0];
    require(tensor.format && tensor.shape.product() == size, "the statistic '", printable(name), "' is ",
            tensor.type_name, " ", tensor.shape, "; expected ", size, " floats");
    std::vector<float> read(size);
    dequantize(tensor.bytes, *tensor.format, {read.data(), {size}}, executor);
    require(all_finite(read), "the statistic '", printable(name),
            "' is not finite: the policy was saved without its dataset's statistics");
    return read;
  }

  Affine affine(const LeRobotFeature& feature, const std::string& kind_name, Executor& executor) const {
    Affine map{std::vector<double>(feature.shape[0], 1), std::vector<double>(feature.shape[0], 0)};
    if (kind_name == "IDENTITY") {
      // A processor saves all of a dataset's statistics, but a model only those that it was trained with.
      const auto is_own = [start = stem(feature)](const auto& entry) {
        return entry.first.starts_with(start);
      };
      require(buffer_prefix.empty() || std::ranges::none_of(tensors, is_own),
              "the model has statistics for '", printable(feature.key),
              "', but normalization_mapping gives no normalization for ", feature.type);
      return map;
    }
    const Kind* kind = std::ranges::find(kKinds, std::string_view(kind_name), &Kind::name);
    require(kind != std::end(kKinds), "normalization_mapping has '", printable(kind_name), "' for ",
            feature.type, "; expected IDENTITY, ", join(kKinds, [](const Kind& each) { return each.name; }));
    const std::vector<float> first = values(feature, kind->first, executor),
                             second = values(feature, kind->second, executor);
    for (size_t index = 0; index < first.size(); ++index) {
      const bool is_range = kind != kKinds;
      float spread = is_range ? second[index] - first[index] : second[index];
      require(spread >= 0, "the statistic ", kind->second, " of '", printable(feature.key), "' is ",
              second[index], "; expected at least ", is_range ? first[index] : 0);
      // The processors widen only an empty range, but in both directions.
      if (is_range && buffer_prefix.empty() ? spread == 0 : !to_raw) spread += eps;
      const double unit = is_range ? spread / 2.0 : spread, centre = first[index] + (is_range ? unit : 0);
      map.scale[index] = to_raw ? unit : 1 / unit;
      map.shift[index] = to_raw ? centre : -centre / unit;
    }
    return map;
  }
};

// policy_preprocessor.json or policy_postprocessor.json.
class Pipeline {
 public:
  Pipeline(const fs::path& path, bool to_raw) : path_(path) {
    statistics_.to_raw = to_raw;
    const Json file = read_json(path);
    concerning(utf8(path), [&] {
      Settings top(file);
      if (!top.value("steps").is_array()) top.refuse("steps", "a list");
      for (const Json& step : top.value("steps")) read_step(step);
    });
  }

  Affine affine(const LeRobotFeature& feature, const Json& mapping, Executor& executor) const {
    return concerning(utf8(path_), [&] {
      // LeRobot would pass the values on as they are in each of these cases, which no trained policy wants.
      const std::string kind = kind_for(mapping, feature);
      Settings normalizer(normalizer_);
      const std::string own_kind = kind_for(normalizer.value("norm_map"), feature);
      require(own_kind == kind, "it normalizes ", feature.type, " by ", printable(own_kind),
              ", but config.json's normalization_mapping has ", printable(kind));
      require(kind == "IDENTITY" || normalizer.value("features").contains(feature.key),
              "its normalizer's features lack '", printable(feature.key), "'");
      return statistics_.affine(feature, kind, executor);
    });
  }

  // The keys that end up as `key`.
  std::vector<std::string> sources_of(const std::string& key) const {
    std::vector<std::string> keys;
    for (const auto& entry : renames_.items()) {
      if (entry.value() == key) keys.push_back(entry.key());
    }
    if (!renames_.contains(key)) keys.push_back(key);
    require(!keys.empty(), utf8(path_), ": rename_map leaves nothing under '", printable(key), "'");
    return keys;
  }

 private:
  void read_step(const Json& values) {
    Settings step(values);
    const std::string name = step.text(step.has("class") ? "class" : "registry_name");
    Settings config(step.value("config"));
    if (name == "to_batch_processor" || name == "device_processor") return;
    if (name == "rename_observations_processor" && normalizer_.is_null() && renames_.empty()) {
      if (config.value("rename_map").is_object()) renames_ = config.value("rename_map");
      if (renames_.size() > kMaxRenames)
        config.refuse("rename_map", text_of("at most ", kMaxRenames, " names"));
      return;
    }
    require(name == (statistics_.to_raw ? "unnormalizer_processor" : "normalizer_processor") &&
                normalizer_.is_null(),
            "unsupported step '", printable(name), "'");
    if (!step.value("config").is_object()) step.refuse("config", "an object");
    config.require_unused("normalize_observation_keys");
    normalizer_ = step.value("config");
    statistics_.eps = static_cast<float>(config.number("eps", 1e-8));
    if (!step.has("state_file")) return;
    const std::string file = step.text("state_file");
    if (!is_plain_file_name(file)) step.refuse("state_file", "a file in the same folder");
    statistics_.tensors = read_safetensors(path_.parent_path() / path_from_utf8(file));
  }

  fs::path path_;
  Json normalizer_;
  Json renames_ = Json::object();
  Statistics statistics_;
};

}  // namespace

Normalizers read_normalizers(const fs::path& folder, const LeRobotConfig& config, Checkpoint& checkpoint,
                             Executor& executor) {
  const StoredTensors buffers = checkpoint.discard_if(
      [](const std::string& name) { return name.find("normalize") != std::string::npos; });
  const fs::path before = folder / "policy_preprocessor.json", after = folder / "policy_postprocessor.json";
  Normalizers found;
  std::error_code ignored;
  if (fs::exists(before, ignored) || fs::exists(after, ignored)) {
    const Pipeline pipeline(before, false);
    for (const LeRobotFeature& input : config.inputs) {
      found.inputs.push_back({pipeline.sources_of(input.key), input.shape,
                              pipeline.affine(input, config.normalization, executor)});
    }
    found.to_raw_action = Pipeline(after, true).affine(config.action, config.normalization, executor);
    return found;
  }
  return concerning(utf8(folder) + ", which has no policy_preprocessor.json", [&] {
    const Statistics of_inputs{buffers, false, "normalize_inputs.buffer_"},
        of_action{buffers, true, "unnormalize_outputs.buffer_"};
    for (const LeRobotFeature& input : config.inputs) {
      found.inputs.push_back({{input.key},
                              input.shape,
                              of_inputs.affine(input, kind_for(config.normalization, input), executor)});
    }
    found.to_raw_action =
        of_action.affine(config.action, kind_for(config.normalization, config.action), executor);
    return found;
  });
}

}  // namespace kernlet
