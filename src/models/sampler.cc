#include "kernlet/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/float_mode.h"
#include "core/parallel.h"
#include "core/random.h"
#include "core/require.h"
#include "kernlet/reduce.h"

namespace kernlet {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

int32_t likeliest(std::span<const float> logits) {
  int32_t best = 0;
  float highest = -kInfinity;
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    if (logits[id] <= highest) [[likely]]
      continue;
    require(logits[id] < kInfinity, "sample: the logit of token ", id, " is ", logits[id],
            "; the weights may be damaged, or an f16 KV cache may have overflowed (try f32)");
    best = id;
    highest = logits[id];
  }
  require(highest > -kInfinity, "sample: every logit is -infinity");
  return best;
}

}  // namespace

Sampler::Sampler(int64_t vocabulary, const SamplingOptions& options)
    : vocabulary_(vocabulary), options_(options) {
  require(vocabulary >= 1 && vocabulary <= INT32_MAX, "sample: a vocabulary of ", vocabulary,
          "; expected 1 to ", INT32_MAX);
  require(std::isfinite(options.temperature) && options.temperature >= 0, "sample: temperature is ",
          options.temperature, "; expected a finite number of 0 or more");
  require(options.top_k.value_or(1) >= 1, "sample: top_k is ", options.top_k.value_or(1),
          "; expected 1 or more");
  const float top_p = options.top_p.value_or(1);
  require(top_p > 0 && top_p <= 1, "sample: top_p is ", top_p, "; expected more than 0, up to 1");
  if (options.temperature == 0) return;
  weights_.resize(vocabulary);
  ids_.resize(vocabulary);
}

int32_t Sampler::sample(std::span<const float> logits) {
  require(std::ssize(logits) == vocabulary_, "sample: ", logits.size(), " logits; expected ", vocabulary_);
  const DefaultFloatMode mode;
  const int32_t best = likeliest(logits);
  if (options_.temperature == 0) return best;

  const auto ranks_before = [&](int32_t a, int32_t b) {
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
  };
  std::iota(ids_.begin(), ids_.end(), 0);
  const int64_t count = std::min(options_.top_k.value_or(vocabulary_), vocabulary_);
  if (count < vocabulary_) std::partial_sort(ids_.begin(), ids_.begin() + count, ids_.end(), ranks_before);

  // Weights follow ids_ as it is now: by rank after top-k, and otherwise by id.
  std::span<int32_t> kept(ids_.data(), count);
  for (int64_t i = 0; i < count; ++i) weights_[i] = (logits[kept[i]] - logits[best]) / options_.temperature;
  const View candidates(weights_.data(), {count});
  softmax(candidates, 0, candidates, this_thread());
  const auto weight_of = [&](const int32_t& id) {
    return weights_[count < vocabulary_ ? &id - ids_.data() : id];
  };

  const double top_p = options_.top_p.value_or(1);
  if (top_p < 1 && count == vocabulary_) {
    // Tokens this unlikely cannot add up to 1 - top_p, so only the few others need sorting.
    const double negligible = (1 - top_p) / static_cast<double>(count);
    kept = {kept.begin(), std::remove_if(kept.begin(), kept.end(), [&](int32_t id) {
              return id != best && weights_[id] < negligible;
            })};
    std::sort(kept.begin(), kept.end(), ranks_before);
  }
  double mass = 0;
  size_t nucleus = 0;
  while (nucleus < kept.size() && (top_p == 1 || mass < top_p)) mass += weight_of(kept[nucleus++]);

  // Each draw has its own stream, so that close seeds do not share shifted ones.
  double left = Random(Random(options_.seed).next() + draws_++).uniform() * mass;
  for (const int32_t& id : kept.first(nucleus)) {
    left -= weight_of(id);
    if (left < 0) return id;
  }
  return best;
}

}  // namespace kernlet
