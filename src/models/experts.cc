#include "models/experts.h"

#include <cmath>
#include <numeric>

#include "core/exact_math.h"
#include "kernels/common/views.h"
#include "kernlet/copy.h"
#include "kernlet/norm.h"

namespace kernlet {

ExpertMixer::ExpertMixer(const Decoder& model, int64_t batch, Arena& arena)
    : model_(model),
      batch_(batch),
      normalized_(arena, batch, model.info.hidden_size),
      scores_(arena, batch, model.experts),
      gathered_(arena, batch, model.info.hidden_size),
      inner_(arena, batch, model.ffn),
      ranking_(arena.allocate_array<int32_t>(model.experts)),
      counts_(arena.allocate_array<int32_t>(model.experts)),
      members_(arena.allocate_array<int32_t>(model.experts * batch)),
      weights_(arena.allocate_array<float>(model.experts * batch)) {}

void ExpertMixer::route(int64_t token) {
  const std::span<const float> scores = scores_.row(token);
  // Damaged weights must show in the logits, and not choose experts at random.
  const bool is_finite =
      std::all_of(scores.begin(), scores.end(), [](float score) { return std::isfinite(score); });
  const std::span<int32_t> chosen = ranking_.first(model_.experts_used);
  std::iota(ranking_.begin(), ranking_.end(), 0);
  if (is_finite) {
    std::partial_sort(
        ranking_.begin(), ranking_.begin() + model_.experts_used, ranking_.end(),
        [&](int32_t a, int32_t b) { return scores[a] > scores[b] || (scores[a] == scores[b] && a < b); });
  }
  // exp(-200) is 0 in f32, and still normal in f64.
  const auto odds = [&](int32_t expert) {
    return is_finite ? exact::exp(std::max(double{scores[expert]} - scores[chosen[0]], -200.0)) : NAN;
  };
  double total = 0;
  for (int32_t index = 0; index < (model_.normalizes_experts ? model_.experts_used : model_.experts); ++index)
    total += odds(model_.normalizes_experts ? chosen[index] : index);
  for (const int32_t expert : chosen) {
    const int64_t place = expert * batch_ + counts_[expert]++;
    members_[place] = static_cast<int32_t>(token);
    weights_[place] = static_cast<float>(odds(expert) / total);
  }
}

void ExpertMixer::run(const DecoderLayer& layer, const View& residual, Workspace workspace,
                      Executor& executor) {
  const Range all{0, residual.shape[0]};
  const View x = normalized_.rows(all);
  rms_norm(residual, optional_view(layer.ffn_norm.weight), {model_.eps}, x, executor);
  const Projection routing{layer.router, dense_row(nullptr), scores_.rows(all)};
  project(x, nullptr, {&routing, 1}, Precision::exact, workspace, executor);
  const DefaultFloatMode mode;
  std::fill(counts_.begin(), counts_.end(), 0);
  for (int64_t token = 0; token < all.end; ++token) route(token);

  for (int64_t expert = 0; expert < model_.experts; ++expert) {
    const int64_t count = counts_[expert];
    if (count == 0) continue;
    const View own = gathered_.rows({0, count}), inner = inner_.rows({0, count});
    const auto for_each_member = [&](const auto& body) {
      for_each_row(executor, own.shape, 1,
                   [&](int64_t row) { body(slice(own, 0, row, 1), members_[expert * batch_ + row]); });
    };
    for_each_member([&](const View& row, int64_t token) { copy(slice(x, 0, token, 1), row, this_thread()); });
    project_up(own, nullptr, layer.experts[expert], model_, inner, workspace, executor);
    const Projection down = projection(layer.experts[expert].down, own);
    project(inner, nullptr, {&down, 1}, model_.precision, workspace, executor);
    multiply(own, ConstView(&weights_[expert * batch_], {count, 1}), own, executor);
    for_each_member([&](const View& row, int64_t token) {
      const View sum = slice(residual, 0, token, 1);
      add(sum, row, sum, this_thread());
    });
  }
}

}  // namespace kernlet
