#include "loaders/decoder_config.h"

namespace kernlet {
namespace {

// One way to name a layer's experts. Their matrices are stored one by one, with the expert's number for #, or
// stacked, as [experts, out, in]. Stacked gate and up matrices may also be one tensor.
struct ExpertNames {
  std::string_view router;
  std::string_view single[3], stacked[3];  // gate, up and down
  std::string_view gate_and_up;
};

constexpr ExpertNames kExpertNames[] = {
    {"ffn_gate_inp.weight",
     {"ffn_gate.#.weight", "ffn_up.#.weight", "ffn_down.#.weight"},
     {"ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight"},
     "ffn_gate_up_exps.weight"},
    {"mlp.gate.weight",
     {"mlp.experts.#.gate_proj.weight", "mlp.experts.#.up_proj.weight", "mlp.experts.#.down_proj.weight"},
     {"", "", "mlp.experts.down_proj"},
     "mlp.experts.gate_up_proj"},
    {"block_sparse_moe.gate.weight",
     {"block_sparse_moe.experts.#.w1.weight", "block_sparse_moe.experts.#.w3.weight",
      "block_sparse_moe.experts.#.w2.weight"},
     {},
     ""}};

constexpr Dense FeedForward::*kParts[] = {&FeedForward::gate, &FeedForward::up, &FeedForward::down};

}  // namespace

void load_experts(Checkpoint& checkpoint, const std::string& prefix, const Decoder& decoder,
                  std::optional<Format> format, DecoderLayer& layer) {
  const auto named = [&](std::string_view part) { return text_of(prefix, part); };
  const auto* names =
      std::find_if(std::begin(kExpertNames), std::end(kExpertNames),
                   [&](const ExpertNames& each) { return checkpoint.has(named(each.router)); });
  require(names != std::end(kExpertNames), "the router's tensor is missing; expected one of ",
          join(kExpertNames, [&](const ExpertNames& each) { return named(each.router); }));
  const int64_t count = decoder.experts, hidden = decoder.info.hidden_size, ffn = decoder.ffn;
  // It keeps its stored format: it is small, and a little rounding changes which experts it chooses.
  layer.router = checkpoint.matrices(named(names->router), {count}, hidden, false, std::nullopt).front();
  layer.experts.resize(count);

  const auto unstack = [&](std::string_view name, int first_part, const std::vector<int64_t>& rows,
                           int64_t columns) {
    const std::vector<Weights> matrices =
        checkpoint.stacked_matrices(named(name), count, rows, columns, format);
    for (size_t index = 0; index < matrices.size(); ++index)
      (layer.experts[index / rows.size()].*kParts[first_part + index % rows.size()]).weights =
          matrices[index];
  };
  const bool is_joined = checkpoint.has(named(names->gate_and_up));
  if (is_joined) unstack(names->gate_and_up, 0, {ffn, ffn}, hidden);
  for (int part = is_joined ? 2 : 0; part < 3; ++part) {
    const int64_t rows = part < 2 ? ffn : hidden, columns = part < 2 ? hidden : ffn;
    if (checkpoint.has(named(names->stacked[part]))) {
      unstack(names->stacked[part], part, {rows}, columns);
      continue;
    }
    for (int64_t expert = 0; expert < count; ++expert) {
      std::string name = named(names->single[part]);
      name.replace(name.rfind('#'), 1, std::to_string(expert));
      (layer.experts[expert].*kParts[part]).weights =
          checkpoint.matrices(name, {rows}, columns, false, format).front();
    }
  }
}

}  // namespace kernlet
