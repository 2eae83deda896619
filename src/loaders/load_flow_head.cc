#include "formats/safetensors.h"
#include "kernels/quant/format.h"
#include "loaders/load_onto.h"
#include "loaders/policy_weights.h"
#include "models/flow.h"

namespace kernlet {
namespace {

void load(Checkpoint& checkpoint, const PolicyOptions& options, FlowNetwork& network) {
  // Sizes follow from the shapes. Where one is already known, it is given.
  const auto matrix = [&](const std::string& part, std::optional<int64_t> rows,
                          std::optional<int64_t> columns) {
    const std::string name = "flow." + part + ".weight";
    const Dims shape = checkpoint.shape(name);
    require(
        shape.rank() == 2 && rows.value_or(shape[0]) == shape[0] && columns.value_or(shape[1]) == shape[1],
        "tensor '", name, "' has shape ", shape, "; the others imply [", rows ? text_of(*rows) : "out", ", ",
        columns ? text_of(*columns) : "in", "]");
    const DType type = type_for(checkpoint, name, options);
    // int8 is q8_0, for the matrices whose rows are whole blocks.
    const Format format = type != DType::i8                                 ? format_of(type)
                          : shape[1] % info(Format::q8_0).block_values == 0 ? Format::q8_0
                                                                            : Format::f32;
    return network.backend->matrix(checkpoint.matrices(name, {shape[0]}, shape[1], false, format).front());
  };
  const DeviceMatrix in = matrix("in_proj", {}, {});
  network.time = matrix("time_proj", in.rows, {});
  require(network.time.columns % 2 == 0, "tensor 'flow.time_proj.weight' has ", network.time.columns,
          " columns; expected an even number, for the sines and the cosines");
  network.condition = matrix("cond_proj", in.rows, {});
  network.layers = {in};
  for (int index = 0; checkpoint.has(text_of("flow.layers.", index, ".weight")); ++index)
    network.layers.push_back(matrix(text_of("layers.", index), {}, network.layers.back().rows));
  network.layers.push_back(matrix("out_proj", in.columns, network.layers.back().rows));
  network.info = {in.columns, network.condition.columns, checkpoint.packed_bytes()};
}

}  // namespace

FlowHead::FlowHead(const std::filesystem::path& source, const PolicyOptions& options, Executor& executor) {
  const auto network = std::make_shared<FlowNetwork>();
  network->backend = backend_for(options, executor);
  std::error_code ignored;
  const Progress unreported;
  Checkpoint checkpoint(std::filesystem::is_directory(source, ignored) ? read_safetensors_folder(source)
                                                                       : read_safetensors(source),
                        network->arena, unreported, executor);
  // The file may hold the backbone too.
  checkpoint.discard_if([](const std::string& name) { return !name.starts_with("flow."); });
  concerning(utf8(source), [&] {
    load_onto(network->backend, options.device, network->arena, checkpoint,
              [&](Checkpoint& stored) { load(stored, options, *network); });
  });
  network_ = network;
}

}  // namespace kernlet
