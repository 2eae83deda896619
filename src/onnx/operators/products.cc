#include "kernels/matmul/arguments.h"
#include "kernels/matmul/fused.h"
#include "kernels/quant/levels.h"
#include "onnx/operator.h"

namespace kernlet::onnx {
namespace {

// Input 1 of a product: packed once if it is a constant matrix.
class RightInput {
 public:
  explicit RightInput(NodeReader& node, bool transposed = false) : transposed_(transposed) {
    if (!node.packs(1) || node.input(1).constant.rank() != 2 || node.input(1).constant.shape.product() == 0)
      return;
    const ConstView b = oriented(node.take_constant(1));
    packed_.emplace(b, node.storage(PackedMatrix::storage_bytes(b.dtype, b.shape[0], b.shape[1])),
                    this_thread());
  }

  RightOperand operand(const Run& run) const {
    return packed_ ? RightOperand(*packed_) : oriented(run.input(1));
  }

  const PackedMatrix* packed() const { return packed_ ? &*packed_ : nullptr; }

  Dims product_shape(const ConstView& a, const Run& run) const {
    return matmul_shape(a.shape,
                        packed_ ? Dims{packed_->rows(), packed_->columns()} : oriented(run.input(1)).shape);
  }

 private:
  ConstView oriented(const ConstView& b) const { return transposed_ ? permuted(b, {1, 0}) : b; }

  bool transposed_;
  std::optional<PackedMatrix> packed_;
};

Workspace product_workspace(Run& run) { return run.workspace(matmul_workspace_bytes(run.threads())); }

void multiply_matrices(Run& run, const ConstView& a, const RightOperand& b, const ConstView& bias,
                       const View& out) {
  if (bias.absent()) return matmul(a, b, out, product_workspace(run), run.executor());
  gemm(a, b, bias, 1, 1, out, product_workspace(run), run.executor());
}

// For half types, of which the group has kept an operand in f32.
void multiply_widened(Run& run, const ConstView& bias, const View& out) {
  const auto widened = [&](const ConstView& view) -> ConstView {
    if (view.absent() || view.dtype == DType::f32) return view;
    const View wide = run.scratch(view.shape, DType::f32);
    cast(view, wide, run.executor());
    return wide;
  };
  const View sums = out.dtype == DType::f32 ? out : run.scratch(out.shape, DType::f32);
  multiply_matrices(run, widened(run.input(0)), widened(run.input(1)), widened(bias), sums);
  run.note_path();
  if (out.dtype != DType::f32) cast(sums, out, run.executor());
}

// As a fused node it has a bias for its third input.
Compute build_matmul(NodeReader& node) {
  return [b = RightInput(node), declared = *node.input(0).dtype](Run& run) {
    const ConstView &a = run.input(0), &term = run.input(2);
    const Dims shape = b.product_shape(a, run);
    // Nothing holds a model to the names of its axes, so the term may turn out larger than the product.
    const bool is_bias = broadcasts(term.shape, shape);
    const ConstView bias = is_bias ? term : ConstView{};
    const View out = is_bias ? run.output(0, shape) : run.scratch(shape, declared);
    const bool is_widened = a.dtype != declared || (!run.input(1).absent() && run.input(1).dtype != declared);
    is_widened ? multiply_widened(run, bias, out) : multiply_matrices(run, a, b.operand(run), bias, out);
    if (!is_bias)
      add(out, term, run.output(0, broadcast_shape("the product and its bias", shape, term.shape)),
          run.executor());
  };
}

Compute build_gemm(NodeReader& node) {
  const bool transposed = node.flag("transA");
  const double alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  return [=, b = RightInput(node, node.flag("transB"))](Run& run) {
    const ConstView a = permuted(run.input(0), transposed ? Dims{1, 0} : Dims{0, 1});
    const Dims shape = b.product_shape(a, run);
    require(shape.rank() == 2, "B has shape ", run.input(1).shape, "; expected two axes");
    gemm(a, b.operand(run), run.input(2), alpha, beta, run.output(0, shape), product_workspace(run),
         run.executor());
  };
}

// A MatMul or Gemm by a constant, then a formula whose input 0 is the product. Its others are the node's from
// 3 on.
Compute build_chained_product(NodeReader& node) {
  const double alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  return [=, b = RightInput(node, node.flag("transB")),
          formula = *node.attribute<Formula>("formula")](Run& run) {
    const ConstView& a = run.input(0);
    const Dims shape = b.product_shape(a, run), flat{row_count(shape), shape.last()};
    ConstView inputs[kMaxChainInputs], terms[kMaxChainInputs];
    size_t count = 1;
    for (int index = 3; index < run.input_count(); ++index) inputs[count++] = run.input(index);
    for (const float& literal : formula.literals) inputs[count++] = {&literal, {}, {}};
    Dims whole = shape;
    bool fuses = b.packed() != nullptr;
    for (size_t index = 1; index < count; ++index) {
      whole = broadcast_shape("the inputs", whole, inputs[index].shape);
      const auto term =
          whole == shape ? reshaped(broadcast_to("a term", inputs[index], shape), flat) : std::nullopt;
      fuses &= term.has_value();
      terms[index] = term.value_or(ConstView{});
    }
    const View out = run.output(0, whole);
    if (fuses) {
      return gemm_chain(a, *b.packed(), run.input(2), alpha, beta, {{terms + 1, count - 1}, formula.steps},
                        out, product_workspace(run), run.executor());
    }
    const View product = run.scratch(shape, DType::f32);
    gemm(a, b.operand(run), run.input(2), alpha, beta, product, product_workspace(run), run.executor());
    run.note_path();
    inputs[0] = product;
    chain({inputs, count}, formula.steps, out, run.executor());
  };
}

// A zero point that is a constant of zeros is left out, which spares the product its corrections.
void drop_zero_points(NodeReader& node) {
  for (const int index : {2, 3}) {
    if (!node.has_input(index) || !node.packs(index)) continue;
    const ConstView& zero = node.input(index).constant;
    const auto* first = static_cast<const uint8_t*>(zero.data);
    if (std::all_of(first, first + zero.shape.product(), [](uint8_t value) { return value == 0; }))
      node.take_constant(index);
  }
}

// As a fused node its sums become floats, times inputs 4 and 5, plus input 6.
Compute build_integer_product(NodeReader& node) {
  node.require_type(1, kByteTypes);
  drop_zero_points(node);
  return [b = RightInput(node)](Run& run) {
    const ConstView& a = run.input(0);
    const View out = run.output(0, b.product_shape(a, run));
    if (out.dtype == DType::i32)
      return matmul_integer(a, b.operand(run), run.input(2), run.input(3), out, product_workspace(run),
                            run.executor());
    // One for each column, which the kernel reads fastest.
    const View scale = run.scratch(out.rank() == 0 ? Dims{} : Dims{out.shape.last()}, DType::f32);
    multiply(broadcast_to("a scale", run.input(4), scale.shape), run.input(5), scale, this_thread());
    matmul_scaled(a, b.operand(run), run.input(2), run.input(3), scale, run.input(6), out,
                  product_workspace(run), run.executor());
  };
}

void quantize_dynamically(Run& run) {
  const ConstView x = run.dense(run.input(0));
  const View levels = run.wants(0) ? run.output(0, x.shape) : run.scratch(x.shape, DType::u8);
  const auto count = static_cast<size_t>(x.shape.product());
  const LevelGrid grid = quantize_to_levels({static_cast<const float*>(x.data), count},
                                            {static_cast<uint8_t*>(levels.data), count}, run.executor());
  if (run.wants(1)) *static_cast<float*>(run.output(1, {}).data) = grid.scale;
  if (run.wants(2)) *static_cast<uint8_t*>(run.output(2, {}).data) = grid.zero;
}

constexpr Operator kOperators[] = {
    {"", "MatMul", 1, kRealTypes, Worth::gains, build_matmul},
    {"", "Gemm", 7, kRealTypes, Worth::gains, build_gemm},
    {"", "MatMulInteger", 10, kByteTypes, Worth::gains, build_integer_product},
    {"", "DynamicQuantizeLinear", 11, kSingleType, Worth::gains,
     [](NodeReader&) { return Compute(quantize_dynamically); }},
    {kFusedDomain, "MatMulBias", 1, kRealTypes, Worth::gains, build_matmul},
    {kFusedDomain, "MatMulChain", 1, kSingleType, Worth::gains, build_chained_product},
    {kFusedDomain, "MatMulIntegerToFloat", 1, kByteTypes, Worth::gains, build_integer_product},
};

}  // namespace

std::span<const Operator> product_operators() { return kOperators; }

}  // namespace kernlet::onnx
