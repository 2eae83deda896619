#include "core/arena.h"
#include "kernels/common/views.h"
#include "kernels/linear/packing.h"
#include "kernels/linear/project.h"
#include "kernels/quant/format.h"

namespace kernlet {
namespace {

int64_t activation_bytes(Format format, int64_t columns, int64_t tokens) {
  const LinearLoops::ForFormat& loops =
      loops_for<LinearLoops>(Target::portable).formats[static_cast<int>(format)];
  // A last token that has no partner takes the room of a pair.
  return round_up(round_up(tokens, 2) * ceil_div(columns, loops.block_values) * loops.reserved_bytes,
                  kAlignment);
}

int64_t strip_bands(int64_t columns) {
  return larger(1, kStripBytes / (columns * kDecodedBandBytesPerColumn));
}

// Holds a normalized row, and later a decoded strip.
int64_t scratch_bytes(int64_t columns, int64_t tokens) {
  const int64_t per_column = tokens > kStreamTokens ? strip_bands(columns) * kDecodedBandBytesPerColumn : 4;
  return round_up(columns * per_column, kAlignment);
}

bool prefetches_one_stream(int64_t tokens) { return tokens > 1 || !streams_best_unaided(); }

// One Zen 3 core reads a float matrix from DRAM 5% faster that way; a small one is likely to be in a cache,
// and AVX-512's tiles already read four streams. Block formats gain even in a 135M model, where most pass
// 100 KB.
bool staggers(Target target, Format format, int64_t tokens, int64_t bytes) {
  return (target == Target::avx2_base || target == Target::avx2_vnni) && tokens == 1 &&
         prefetches(format, tokens) && bytes >= (is_float(format) ? 2 << 20 : 100 << 10);
}

// One call's products, with the workspace shared out among them.
class Plan {
 public:
  Plan(const ConstView& x, std::span<const Projection> projections, Precision precision, Workspace workspace)
      : x_(x), tokens_(x.shape[0]), columns_(x.shape[1]), scratch_bytes_(scratch_bytes(columns_, tokens_)) {
    const auto& loops = active_loops<LinearLoops>();
    const auto* dot = precision == Precision::fast ? bf16_dot_loops<Bf16DotLinearLoops>() : nullptr;
    const auto takes_dot = [&](const Weights& weights) {
      return dot != nullptr && weights.format() == Format::bf16;
    };
    const std::span<std::byte> memory = aligned_part(workspace);
    int64_t used = 0;
    for (const Projection& projection : projections) {
      const Weights& weights = projection.weights;
      const auto* format_loops =
          takes_dot(weights) ? &dot->pairs : &loops.formats[static_cast<int>(weights.format())];
      // Projections in one format share their prepared activations.
      const auto earlier = std::ranges::find(parts(), format_loops, &Part::loops);
      const bool prepares = earlier == parts().end();
      const int64_t offset = prepares ? used : earlier->offset;
      if (prepares) used += activation_bytes(weights.format(), columns_, tokens_);
      require(used + scratch_bytes_ <= std::ssize(memory), "linear: a workspace of ", workspace.size(),
              " bytes; expected at least ", used + scratch_bytes_ + kAlignment);
      const int64_t bytes = ceil_div(weights.rows(), kBandRows) * band_bytes(weights.format(), columns_);
      parts_[count_++] = {
          {PackedAccess::data(weights), weights.rows(), columns_,
           ceil_div(columns_, format_loops->block_values), memory.data() + offset, projection.bias,
           row_at(projection.out), projection.out.strides[0], projection.epilogue, projection.activation,
           takes_dot(weights) ? prefetches_one_stream(tokens_) : prefetches(weights.format(), tokens_),
           tokens_ <= format_loops->most_streamed_tokens,
           staggers(loops.target, weights.format(), tokens_, bytes)},
          format_loops,
          offset,
          prepares};
      // Bound by memory, or by 16 (float) to 48 (int8) products a cycle.
      cycles_ += larger(bytes / kStreamBytesPerCycle,
                        tokens_ * weights.rows() * columns_ / (is_float(weights.format()) ? 16 : 48));
    }
    const Weights& first = projections[0].weights;
    record_path("linear", info(first.format()).name, takes_dot(first) ? dot->target : loops.target, path());
    memory_ = memory.data();
    scratch_ = memory.subspan(static_cast<size_t>(used));
  }

  void prepare(const RowNorm* norm, Executor& executor) const {
    const int team = has_few_tokens() ? 1 : team_size(executor, tokens_ * columns_, slots());
    parallel_for(executor, team, tokens_, [&](int64_t begin, int64_t end, int task) {
      for (int64_t token = begin; token < end; ++token) {
        Row row = row_at(x_, token);
        if (norm != nullptr) {
          const Row normalized{scratch(task), 1, DType::f32};
          normalize_row(*norm, row, normalized, columns_);
          row = normalized;
        }
        for (const Part& part : parts()) {
          if (part.prepares) prepare_token(part, row, token);
        }
      }
    });
  }

  void multiply(Executor& executor) const {
    const int team =
        team_size(executor, cycles_, has_few_tokens() ? smaller(slots(), kMaxStreamTeam) : slots());
    // A gate's two products cover the same bands, one after the other; other products' bands are
    // numbered end to end.
    const bool gated = parts().back().product.epilogue == Epilogue::gate;
    int64_t bands = 0;
    for (const Part& part : parts()) bands = part.bands() + (gated ? 0 : bands);

    // Too few bands to go round are also cut by tokens, at a multiple of every group width.
    constexpr int64_t kGroupMultiple = 24;
    const int64_t slice_tokens =
        round_up(ceil_div(tokens_, ceil_div(4 * int64_t{team}, bands)), kGroupMultiple);
    const int64_t step = is_one_pass() ? bands : strip_bands(columns_);

    const auto run = [&](int64_t begin, int64_t end, int task) {
      while (begin < end) {
        const int64_t first_token = begin / bands * slice_tokens, first = begin % bands;
        const Range tokens{first_token, smaller(first_token + slice_tokens, tokens_)};
        const int64_t count = smaller(smaller(step, end - begin), bands - first);
        int64_t base = 0;
        for (const Part& part : parts()) {
          const Range own{larger(first - base, 0), smaller(first + count - base, part.bands())};
          if (own.begin < own.end) part.loops->multiply(part.product, own, tokens, scratch(task));
          if (!gated) base += part.bands();
        }
        begin += count;
      }
    };
    const int64_t units = ceil_div(tokens_, slice_tokens) * bands;
    // Shares make for fewer and longer streams, which two Zen 3 cores read 5-15% faster in a 135M model.
    is_one_pass() ? parallel_shares(executor, team, units, run) : parallel_for(executor, team, units, run);
  }

 private:
  struct Part {
    Product product;
    const LinearLoops::ForFormat* loops;
    int64_t offset;  // of its activations in the workspace
    bool prepares;

    int64_t bands() const { return ceil_div(product.rows, kBandRows); }
  };

  std::span<const Part> parts() const { return {parts_, count_}; }
  bool has_few_tokens() const { return tokens_ <= kStreamTokens; }
  // Whether each weight is read once, so that no strip need stay in a cache.
  bool is_one_pass() const {
    return std::ranges::all_of(parts(),
                               [&](const Part& part) { return tokens_ <= part.loops->stream_group_tokens; });
  }
  int64_t slots() const { return std::ssize(scratch_) / scratch_bytes_; }
  void* scratch(int task) const { return scratch_.data() + task * scratch_bytes_; }

  const char* path() const {
    if (!parts_[0].product.streams)
      return parts_[0].loops->prepare_paired != nullptr ? "tiled-pairs" : "tiled";
    if (parts_[0].product.staggers) return "stream-staggered";
    return parts_[0].product.prefetches ? "stream" : "stream-unaided";
  }

  void prepare_token(const Part& part, Row row, int64_t token) const {
    if (!part.product.streams && part.loops->prepare_paired != nullptr)
      return part.loops->prepare_paired(row, columns_, memory_ + part.offset, token, tokens_);
    const int64_t group = part.product.streams ? part.loops->stream_group_tokens : part.loops->group_tokens;
    const int64_t place = token % group, group_start = token - place;
    std::byte* first_block =
        memory_ + part.offset + (group_start * part.product.blocks + place) * part.loops->activation_bytes;
    part.loops->prepare(row, columns_, first_block, smaller(group, tokens_ - group_start));
  }

  const ConstView& x_;
  int64_t tokens_;
  int64_t columns_;
  int64_t scratch_bytes_;
  int64_t cycles_ = 0;
  Part parts_[kMaxProjections];
  size_t count_ = 0;
  std::byte* memory_;
  std::span<std::byte> scratch_;
};

}  // namespace

bool prefetches(Format format, int64_t tokens) { return is_float(format) || prefetches_one_stream(tokens); }

int64_t project_workspace_bytes(std::span<const Format> formats, int64_t columns, int64_t tokens,
                                int threads) {
  int64_t bytes = kAlignment + threads * scratch_bytes(columns, tokens);
  for (auto format = formats.begin(); format != formats.end(); ++format) {
    if (std::find(formats.begin(), format, *format) == format)
      bytes += activation_bytes(*format, columns, tokens);
  }
  return bytes;
}

void project(const ConstView& x, const RowNorm* norm, std::span<const Projection> projections,
             Precision precision, Workspace workspace, Executor& executor) {
  if (x.shape[0] == 0) return;
  const Plan plan(x, projections, precision, workspace);
  plan.prepare(norm, executor);
  plan.multiply(executor);
}

int64_t linear_workspace_bytes(const Weights& weights, int64_t tokens, int threads) {
  require(weights.rows() > 0, "linear: the weights are empty");
  require(tokens >= 0 && threads >= 1, "linear: ", tokens, " tokens on ", threads,
          " threads; expected at least 0 and 1");
  dense_strides({tokens, weights.columns()});
  const Format format = weights.format();
  return project_workspace_bytes({&format, 1}, weights.columns(), tokens, threads);
}

void linear(const ConstView& x, const Weights& weights, const ConstView& bias, const View& out,
            Workspace workspace, Precision precision, Executor& executor) {
  require(weights.rows() > 0, "linear: the weights are empty");
  require_valid("linear", "x", x);
  require(x.rank() == 2 && x.shape[1] == weights.columns(), "linear: x has shape ", x.shape,
          "; expected [tokens, ", weights.columns(), "]");
  if (!bias.absent()) require_shape("linear", "bias", bias, {weights.rows()});
  require_output("linear", out, {x.shape[0], weights.rows()});
  const Projection projection{weights, row_at(bias), out};
  project(x, nullptr, {&projection, 1}, precision, workspace, executor);
}

}  // namespace kernlet
