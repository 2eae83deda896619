#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "kernels/quant/format.h"
#include "loaders/decoder_config.h"
#include "loaders/load_mamba.h"

namespace kernlet {
namespace {

namespace fs = std::filesystem;

std::shared_ptr<Network> load_folder(const fs::path& folder, const ModelOptions& options,
                                     Executor& executor) {
  const fs::path config_path = folder / "config.json";
  const Json config = read_json(config_path);
  const auto with_checkpoint = [&](Arena& arena, const auto& load) {
    Checkpoint checkpoint(read_safetensors_folder(folder), arena, options.progress, executor);
    concerning(folder.string(), [&] { load(checkpoint); });
  };
  if (config.value("model_type", Json()) == kMambaFamily) {
    const auto mamba = std::make_shared<Mamba>();
    const MambaPlan plan =
        concerning(config_path.string(), [&] { return read_mamba_config(config, *mamba); });
    with_checkpoint(mamba->arena,
                    [&](Checkpoint& stored) { load_mamba(stored, plan, options.weights, executor, *mamba); });
    return mamba;
  }
  const auto decoder = std::make_shared<Decoder>();
  const WeightPlan plan =
      concerning(config_path.string(), [&] { return read_hugging_face_config(config, *decoder); });
  with_checkpoint(decoder->arena,
                  [&](Checkpoint& stored) { load_decoder(stored, plan, options.weights, *decoder); });
  return decoder;
}

std::shared_ptr<Network> load_gguf(const fs::path& path, const ModelOptions& options, Executor& executor) {
  GgufModel file = read_gguf(path);
  return concerning(path.string(), [&]() -> std::shared_ptr<Network> {
    if (file.metadata.value("general.architecture", Json()) == kMambaFamily) {
      const auto mamba = std::make_shared<Mamba>();
      Checkpoint stored(std::move(file.tensors), mamba->arena, options.progress, executor);
      load_mamba(stored, read_mamba_metadata(file.metadata, stored, *mamba), options.weights, executor,
                 *mamba);
      return mamba;
    }
    const auto decoder = std::make_shared<Decoder>();
    Checkpoint stored(std::move(file.tensors), decoder->arena, options.progress, executor);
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
