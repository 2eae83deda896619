#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "kernels/quant/format.h"
#include "loaders/decoder_config.h"
#include "loaders/load_mamba.h"

namespace kernlet {
namespace {

namespace fs = std::filesystem;

// Gemma 3 from 4B up is published with a vision model around its language model.
StoredTensors text_tensors(const StoredTensors& tensors) {
  constexpr std::string_view kInner = "language_model.";
  StoredTensors kept;
  for (const auto& entry : tensors) {
    std::string name = entry.first;
    if (name.find("vision_tower.") != std::string::npos ||
        name.find("multi_modal_projector.") != std::string::npos)
      continue;
    if (const size_t at = name.find(kInner); at != std::string::npos) name.erase(at, kInner.size());
    merge_tensors(kept, {{name, entry.second}});
  }
  return kept;
}

Json text_config(const Json& config) {
  Json text = config.value("text_config", Json());
  require(text.is_object(), "text_config is ", shown(text), "; expected an object");
  text["model_type"] = "gemma3_text";
  if (config.contains("quantization_config")) text["quantization_config"] = config["quantization_config"];
  return text;
}

std::shared_ptr<Decoder> new_decoder(const ModelOptions& options) {
  require(options.device == Device::cpu, "device is cuda, which runs Mamba alone; other models need cpu");
  auto decoder = std::make_shared<Decoder>();
  decoder->precision = options.precision;
  return decoder;
}

std::shared_ptr<Network> load_folder(const fs::path& folder, const ModelOptions& options,
                                     Executor& executor) {
  const fs::path config_path = folder / "config.json";
  const Json config = read_json(config_path);
  const bool has_vision = config.value("model_type", Json()) == "gemma3";
  const auto with_checkpoint = [&](Arena& arena, const auto& load) {
    StoredTensors tensors = read_safetensors_folder(folder);
    Checkpoint checkpoint(has_vision ? text_tensors(tensors) : std::move(tensors), arena, options.progress,
                          executor);
    concerning(utf8(folder), [&] {
      checkpoint.require_room(options.weights);
      load(checkpoint);
    });
  };
  if (config.value("model_type", Json()) == kMambaFamily) {
    const auto mamba = new_mamba(options.device);
    const MambaPlan plan = concerning(utf8(config_path), [&] { return read_mamba_config(config, *mamba); });
    with_checkpoint(mamba->arena,
                    [&](Checkpoint& stored) { load_mamba(stored, plan, options, executor, *mamba); });
    return mamba;
  }
  const auto decoder = new_decoder(options);
  const WeightPlan plan = concerning(utf8(config_path), [&] {
    return read_hugging_face_config(has_vision ? text_config(config) : config, *decoder);
  });
  with_checkpoint(decoder->arena,
                  [&](Checkpoint& stored) { load_decoder(stored, plan, options.weights, *decoder); });
  return decoder;
}

std::shared_ptr<Network> load_gguf(const fs::path& path, const ModelOptions& options, Executor& executor) {
  GgufModel file = read_gguf(path);
  return concerning(utf8(path), [&]() -> std::shared_ptr<Network> {
    if (file.metadata.value("general.architecture", Json()) == kMambaFamily) {
      const auto mamba = new_mamba(options.device);
      Checkpoint stored(std::move(file.tensors), mamba->arena, options.progress, executor);
      stored.require_room(options.weights);
      load_mamba(stored, read_mamba_metadata(file.metadata, stored, *mamba), options, executor, *mamba);
      return mamba;
    }
    const auto decoder = new_decoder(options);
    Checkpoint stored(std::move(file.tensors), decoder->arena, options.progress, executor);
    stored.require_room(options.weights);
    load_decoder(stored, read_gguf_config(file.metadata, stored, *decoder), options.weights, *decoder);
    return decoder;
  });
}

}  // namespace

LanguageModel::LanguageModel(const fs::path& source, const ModelOptions& options, Executor& executor) {
  if (options.weights) require_quantizable("weights", *options.weights);
  std::error_code ignored;
  network_ = (fs::is_directory(source, ignored) ? load_folder : load_gguf)(source, options, executor);
}

}  // namespace kernlet
