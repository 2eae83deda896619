#pragma once

// What the steps of a decoder's forward pass share.

#include "kernels/linear/project.h"
#include "models/decoder.h"

namespace kernlet {

// Rows of floats, one for each token of a batch.
class TokenRows {
 public:
  TokenRows() = default;
  // Rows take an odd number of cache lines, or a tile's would all fall in the same cache sets.
  TokenRows(Arena& arena, int64_t tokens, int64_t width)
      : width_(width),
        stride_((ceil_div(width, kLanes) | 1) * kLanes),
        data_(arena.allocate_array<float>(tokens * stride_).data()) {}

  std::span<float> row(int64_t token) const { return {data_ + token * stride_, static_cast<size_t>(width_)}; }
  View rows(Range tokens) const {
    return {row(tokens.begin).data(), {tokens.end - tokens.begin, width_}, {stride_, 1}};
  }
  View heads(Range tokens, int64_t head_dim) const {
    return {row(tokens.begin).data(),
            {tokens.end - tokens.begin, width_ / head_dim, head_dim},
            {stride_, head_dim, 1}};
  }

 private:
  int64_t width_ = 0;
  int64_t stride_ = 0;
  float* data_ = nullptr;
};

inline Row optional_row(const std::vector<float>& values) {
  return dense_row(values.empty() ? nullptr : values.data());
}

inline ConstView optional_view(const std::vector<float>& values) {
  return values.empty() ? ConstView{} : ConstView(values.data(), {std::ssize(values)});
}

inline Projection projection(const Dense& dense, const View& out, Epilogue epilogue = Epilogue::store,
                             Activation activation = Activation::silu) {
  return {dense.weights, optional_row(dense.bias), out, epilogue, activation};
}

// All of a feed-forward block but `down`.
inline void project_up(const ConstView& x, const RowNorm* norm, const FeedForward& ffn, const Decoder& model,
                       const View& inner, Workspace workspace, Executor& executor) {
  const bool gated = ffn.gate.weights.rows() > 0;
  const Projection gate_and_up[] = {
      projection(ffn.gate, inner),
      projection(ffn.up, inner, gated ? Epilogue::gate : Epilogue::activate, model.activation)};
  project(x, norm, std::span(gate_and_up).last(gated ? 2 : 1), model.precision, workspace, executor);
}

}  // namespace kernlet
