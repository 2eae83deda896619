#include <cmath>
#include <numbers>

#include "core/exact_math.h"
#include "kernels/common/views.h"
#include "kernels/rope/loops.h"
#include "kernels/rope/table.h"

namespace kernlet {
namespace {

// With kMaxRopeFrequency, it keeps an angle within what exact::sin_cos takes.
constexpr int64_t kMaxPosition = int64_t{1} << 28;

void require_within(const char* what, double value, double lowest, double highest) {
  require(value >= lowest && value <= highest, "rope: ", what, " is ", value, "; expected ", lowest, " to ",
          highest);
}

// Waves that fit the original context many times keep their frequency, those that fit it few times
// are slowed by the factor, and those between get a blend.
double llama3_frequency(double frequency, const RopeScaling& scaling) {
  const double turns = scaling.original_context * frequency / (2 * std::numbers::pi);
  if (turns >= scaling.high_freq_factor) return frequency;
  if (turns <= scaling.low_freq_factor) return frequency / scaling.factor;
  const double kept =
      (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor);
  return (1 - kept) * frequency / scaling.factor + kept * frequency;
}

template <class TableOf>
void rotate(const ConstView& x, RopePairing pairing, const View& out, Executor& executor,
            const TableOf& table_of) {
  const auto& loops = active_loops<RopeLoops>();
  record_path("rope", type_name(x.dtype), loops.target,
              pairing == RopePairing::halves ? "halves" : "interleaved");
  const RopeLoops::Loop loop = loops.rotate[static_cast<int>(pairing)];
  parallel_for(executor, team_size(executor, x.shape.product()), x.shape[0],
               [&](int64_t begin, int64_t end, int) {
                 float buffer[rope_table_floats(kMaxHeadDim)];
                 for (int64_t token = begin; token < end; ++token) {
                   const float* table = table_of(token, buffer);
                   for (int64_t row = token * x.shape[1]; row < (token + 1) * x.shape[1]; ++row) {
                     loop(table, row_at(x, row), row_at(out, row), x.shape[2]);
                   }
                 }
               });
}

}  // namespace

void rope_frequencies(double theta, const RopeScaling& scaling, std::span<double> frequencies) {
  require_within("theta", theta, 1, 1e15);
  require_within("the scaling factor", scaling.factor, 1 / kMaxRopeFrequency, 1e6);
  require_within("low_freq_factor", scaling.low_freq_factor, 0, 1e6);
  require_within("high_freq_factor", scaling.high_freq_factor, scaling.low_freq_factor, 1e6);
  require_within("the original context", scaling.original_context, 1, kMaxPosition);
  const DefaultFloatMode mode;
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    double frequency =
        exact::pow(theta, -static_cast<double>(pair) / static_cast<double>(frequencies.size()));
    if (scaling.kind == RopeScaling::Kind::linear) frequency /= scaling.factor;
    if (scaling.kind == RopeScaling::Kind::llama3) frequency = llama3_frequency(frequency, scaling);
    frequencies[pair] = frequency;
  }
}

void fill_rope_table(int64_t position, std::span<const double> frequencies, RopePairing pairing,
                     float* table) {
  const size_t pairs = frequencies.size();
  float* sines = table + 2 * pairs;
  for (size_t pair = 0; pair < pairs; ++pair) {
    const exact::SinCos turn = exact::sin_cos(static_cast<double>(position) * frequencies[pair]);
    const size_t first = pairing == RopePairing::halves ? pair : 2 * pair;
    const size_t second = first + (pairing == RopePairing::halves ? pairs : 1);
    table[first] = table[second] = static_cast<float>(turn.cos);
    sines[second] = static_cast<float>(turn.sin);
    sines[first] = -sines[second];
  }
}

void apply_rope_tables(const float* tables, RopePairing pairing, const ConstView& x, const View& out,
                       Executor& executor) {
  rotate(x, pairing, out, executor,
         [&](int64_t token, float*) { return tables + token * rope_table_floats(x.shape[2]); });
}

void check_rope(const ConstView& x, int64_t position, std::span<const double> frequencies, const View& out) {
  require_valid("rope", "x", x);
  require(x.rank() == 3 && x.shape[2] == 2 * std::ssize(frequencies) && x.shape[2] <= kMaxHeadDim,
          "rope: x has shape ", x.shape, "; expected [tokens, heads, dim], with dim at most ", kMaxHeadDim,
          " and twice the ", frequencies.size(), " frequencies");
  require_output("rope", out, x.shape);
  require(position >= 0 && position <= kMaxPosition - x.shape[0], "rope: position ", position,
          "; expected 0 to ", kMaxPosition - x.shape[0]);
  for (const double frequency : frequencies)
    require_within("a frequency", frequency, -kMaxRopeFrequency, kMaxRopeFrequency);
}

void rope(const ConstView& x, std::span<const double> frequencies, int64_t position, RopePairing pairing,
          const View& out, Executor& executor) {
  check_rope(x, position, frequencies, out);
  rotate(x, pairing, out, executor, [&](int64_t token, float* table) {
    fill_rope_table(position + token, frequencies, pairing, table);
    return table;
  });
}

}  // namespace kernlet
