#include "kernlet/attention.h"

#include "kernels/attention/arguments.h"
#include "kernlet/copy.h"
#include "kernlet/matmul.h"
#include "kernlet/reduce.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

int rank_of_operands(NodeReader& node) {
  const int rank = node.known_rank(0);
  require((rank == 3 || rank == 4) && node.known_rank(1) == rank && node.known_rank(2) == rank,
          "Q, K and V must all have 3 axes or 4");
  return rank;
}

void attend(Run& run, const ConstView& q, const ConstView& k, const ConstView& v,
            const AttentionOptions& options, const View& out) {
  const Workspace workspace =
      run.workspace(attention_workspace_bytes(k.shape.last(), v.shape.last(), run.threads()));
  attention(q, k, v, options, out, workspace, run.executor());
}

// For an axis that holds this many heads. One of unknown size passes.
void require_width(const NodeReader& node, int index, int axis, int64_t heads) {
  const int64_t size = node.input(index).shape->at(axis);
  require(size != 0 && size / std::max<int64_t>(heads, 1) <= kMaxAttentionWidth,
          "a head is empty, or wider than ", kMaxAttentionWidth);
}

// Keys or values with their past before them, which are then an output too.
ConstView with_past(Run& run, const ConstView& past, const ConstView& current, int output) {
  if (past.absent()) {
    if (run.wants(output)) copy(current, run.output(output, current.shape), run.executor());
    return current;
  }
  Dims shape = current.shape;
  shape[2] += past.shape[2];
  const View all = run.wants(output) ? run.output(output, shape) : run.scratch(shape, current.dtype);
  const ConstView parts[] = {past, current};
  concat(parts, 2, all, run.executor());
  return all;
}

AttentionOptions read_options(NodeReader& node) {
  require(!node.has_output(3), "the output of scores is not taken");
  node.ignore("qk_matmul_output_mode");
  node.expect("softmax_precision", 1);
  const int64_t left = node.integer("left_window_size", -1), right = node.integer("right_window_size", -1);
  AttentionOptions options{.causal = node.flag("is_causal") || right == 0,
                           .scale = node.attribute<float>("scale"),
                           .softcap = node.real("softcap", 0)};
  require(options.softcap >= 0, "softcap is negative");
  require(left >= -1 && left < INT64_MAX && right >= -1 && right <= 0 && (options.causal || left == -1),
          "its window reaches past the query");
  if (left >= 0) options.window = left + 1;
  return options;
}

// Whether the heads of the result are joined next, which then needs no copy if each token's lie together.
bool joins_heads(const NodeReader& node) {
  return std::ranges::any_of(node.output(0).consumers, [&](int place) {
    const Node& next = node.graph().nodes[place];
    const auto* order = next.find<std::vector<int64_t>>("perm");
    return next.is("Transpose") && order != nullptr && *order == std::vector<int64_t>{0, 2, 1, 3};
  });
}

View heads_output(Run& run, const Dims& shape, bool by_tokens) {
  return by_tokens ? run.output_by_tokens(shape) : run.output(0, shape);
}

Compute build_attention(NodeReader& node) {
  const int rank = rank_of_operands(node);
  const int64_t query_heads = node.integer("q_num_heads", 0), key_heads = node.integer("kv_num_heads", 0);
  require(node.has_input(4) == node.has_input(5) && !(node.has_input(4) && node.has_input(6)),
          "it has half a past, or a past and lengths");
  for (const int index : {1, 2}) {
    node.require_type(index, kFloatTypes);
    require_width(node, index, rank - 1, rank == 3 ? key_heads : 1);
  }
  node.require_type(3, {DType::boolean, DType::f32, DType::f16, DType::bf16});
  return [=, fixed = read_options(node), by_tokens = joins_heads(node)](Run& run) {
    const auto input = [&](const char* name, int index, int64_t heads) {
      const ConstView& view = run.input(index);
      require(view.rank() == rank, name, " has shape ", view.shape, "; expected ", rank, " axes");
      return rank == 3 ? by_heads(name, view, heads) : view;
    };
    const ConstView q = input("Q", 0, query_heads);
    ConstView k = with_past(run, run.input(4), input("K", 1, key_heads), 1),
              v = with_past(run, run.input(5), input("V", 2, key_heads), 2);
    AttentionOptions options = fixed;
    options.mask = run.input(3);
    options.lengths = run.input(6);
    if (options.causal && options.lengths.absent()) options.causal_offset = run.input(4).shape[2];
    // A short mask hides the keys past its end.
    if (const int64_t shown = options.mask.shape.last();
        options.mask.rank() > 0 && shown < k.shape[2] && k.shape[2] == v.shape[2])
      k = slice(k, 2, 0, shown), v = slice(v, 2, 0, shown);
    const View out =
        rank == 3
            ? by_heads("Y", run.output(0, {q.shape[0], q.shape[2], q.shape[1] * v.shape[3]}), q.shape[1])
            : heads_output(run, {q.shape[0], q.shape[1], q.shape[2], v.shape[3]}, by_tokens);
    attend(run, q, k, v, options, out);
  };
}

// For heads that the kernel does not take, as when the channels of an image attend to each other.
void attend_in_three_passes(Run& run, const ConstView& q, const ConstView& k, const ConstView& v,
                            const AttentionOptions& options, const View& out) {
  const View scores = run.scratch({q.shape[0], q.shape[1], q.shape[2], k.shape[2]}, DType::f32),
             weights = q.dtype == DType::f32 ? scores : run.scratch(scores.shape, q.dtype);
  const Workspace workspace = run.workspace(matmul_workspace_bytes(run.threads()));
  gemm(q, permuted(k, {0, 1, 3, 2}), options.mask, *options.scale, 1, scores, workspace, run.executor());
  softmax(scores, -1, weights, run.executor());
  matmul(weights, v, out, workspace, run.executor());
}

// What a Where and an Add do to the scores, as one term. The fill is so low that a score is lost in it.
ConstView combined_mask(Run& run, float fill, bool shows_where_true) {
  const ConstView &added = run.input(3), &condition = run.input(4);
  if (condition.absent()) return added;
  const float zero = 0;
  const ConstView operands[] = {
      condition, {&zero, {}}, {&fill, {}}, added.absent() ? ConstView(&zero, {}) : added};
  const ChainStep steps[] = {{Function::where, {0, shows_where_true ? 1 : 2, shows_where_true ? 2 : 1}},
                             {Function::add, {4, 3}}};
  const View mask = run.scratch(broadcast_shape("the masks", condition.shape, added.shape), DType::f32);
  chain(operands, steps, mask, run.executor());
  return mask;
}

// softmax(scale * q @ k + mask) @ v for 3 or 4 axes, with the broadcasting of the nodes that it stands for.
// Input 4 is the condition of a Where before the mask.
Compute build_fused_attention(NodeReader& node) {
  const int rank = rank_of_operands(node);
  for (const int index : {3, 4})
    require(!node.has_input(index) || node.known_rank(index) <= rank, "a mask has more axes than Q");
  return [rank, scale = node.real("scale", 1), fill = node.real("fill", 0),
          shows_where_true = node.flag("shows_where_true"), by_tokens = joins_heads(node)](Run& run) {
    const auto input = [&](int index) {
      const ConstView& view = run.input(index);
      require(view.rank() == rank, "an input has shape ", view.shape, "; expected ", rank, " axes");
      return rank == 3 ? with_axis(view, 0) : view;
    };
    const ConstView q = input(0), k = permuted(input(1), {0, 1, 3, 2}), v = input(2),
                    mask = combined_mask(run, fill, shows_where_true);
    require(mask.rank() <= rank, "the mask has shape ", mask.shape, "; expected at most ", rank, " axes");
    require(q.shape[3] == k.shape[3], "the queries have shape ", run.input(0).shape,
            " and the transposed keys ", run.input(1).shape);
    Dims scores = broadcast_shape("queries and keys", {q.shape[0], q.shape[1], q.shape[2], 1},
                                  {k.shape[0], k.shape[1], 1, k.shape[2]});
    scores = broadcast_shape("scores and mask", scores, mask.shape);
    scores = broadcast_shape("scores and values", scores, {v.shape[0], v.shape[1], 1, 1});
    require(v.shape[2] == scores[3], "there are ", scores[3], " keys, but the values have shape ",
            run.input(2).shape);
    const int64_t batch = scores[0], heads = scores[1], tokens = scores[2], width = v.shape[3],
                  key_heads = k.shape[1] == 1 && v.shape[1] == 1 ? 1 : heads;
    const View out = rank == 3 ? with_axis(run.output(0, {heads, tokens, width}), 0)
                               : heads_output(run, {batch, heads, tokens, width}, by_tokens);
    if (out.shape.product() == 0) return;
    const bool suits = q.shape[3] > 0 && std::max(q.shape[3], width) <= kMaxAttentionWidth;
    (suits ? attend : attend_in_three_passes)(run, broadcast_to("Q", q, {batch, heads, tokens, q.shape[3]}),
                                              broadcast_to("K", k, {batch, key_heads, scores[3], k.shape[3]}),
                                              broadcast_to("V", v, {batch, key_heads, scores[3], width}),
                                              {.mask = mask, .scale = scale}, out);
  };
}

constexpr Operator kOperators[] = {
    {"", "Attention", 23, kFloatTypes, Worth::gains, build_attention},
    {kFusedDomain, "Attention", 1, kFloatTypes, Worth::gains, build_fused_attention},
};

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace kernlet::onnx
