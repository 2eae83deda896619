#include "kernels/matmul/fused.h"

#include "kernels/elementwise/functions.h"
#include "kernels/matmul/arguments.h"
#include "kernels/matmul/loops.h"

namespace kernlet {
namespace {

constexpr const char* kChained = "gemm_chain";

class ChainRunner final : public BlockVisitor {
 public:
  ChainRunner(const ProductChain& chain, const View& out)
      : chain_(chain), whole_{as_operand(out.data), out.shape.last(), 1, out.dtype} {}

  void visit(const Matrix& block, int64_t rows, int64_t columns) const override {
    const int64_t place = (block.data - whole_.data) / element_bytes(whole_.dtype),
                  width = larger(1, whole_.row_stride), row = place / width, column = place % width;
    const auto part = [&](const Matrix& matrix) -> View {
      return {matrix.from(row, column).data,
              matrix.dtype,
              {rows, columns},
              {matrix.row_stride, matrix.column_stride}};
    };
    ConstView inputs[kMaxChainInputs] = {part(whole_)};
    size_t count = 1;
    for (const ConstView& term : chain_.terms)
      inputs[count++] = part(
          {as_operand(term.data), broadcast_stride(term, 0, 2), broadcast_stride(term, 1, 2), term.dtype});
    evaluate(kChained, {inputs, count}, chain_.steps, part(whole_), this_thread());
  }

  // Throws what a task would, where it can be caught.
  void check() const { visit(whole_, 0, 0); }

 private:
  const ProductChain& chain_;
  Matrix whole_;
};

}  // namespace

bool has_byte_dot() { return active_loops<IntegerProductLoops>().has_byte_dot; }

void matmul_scaled(const ConstView& a, const RightOperand& b, const ConstView& a_zero_point,
                   const ConstView& b_zero_point, const ConstView& scale, const ConstView& bias,
                   const View& out, Workspace workspace, Executor& executor) {
  ProductArguments arguments("matmul_scaled", a, b, out, ProductArguments::Kind::scaled_integers);
  arguments.add_zero_points(a_zero_point, b_zero_point);
  arguments.add_scale(scale, bias);
  run_product("matmul_scaled", arguments, workspace, executor);
}

void gemm_chain(const ConstView& a, const PackedMatrix& b, const ConstView& c, double alpha, double beta,
                const ProductChain& then, const View& out, Workspace workspace, Executor& executor) {
  ProductArguments arguments(kChained, a, b, out, ProductArguments::Kind::floats);
  arguments.add_bias(c, alpha, beta);
  require(out.dtype == DType::f32 && is_dense(out) && b.rows() > 0 && then.terms.size() < kMaxChainInputs &&
              !then.steps.empty() && then.steps.size() <= kMaxChainSteps,
          kChained, ": expected a dense f32 out, a b with rows, and a chain within its limits");
  for (const ConstView& term : then.terms) {
    require_broadcasts(kChained, "a term", term, {row_count(out.shape), out.shape.last()}, kAllTypes);
    require_apart(kChained, "a term", term, out);
  }
  const ChainRunner runner(then, out);
  runner.check();
  arguments.problem.visitor = &runner;
  run_product(kChained, arguments, workspace, executor);
}

}  // namespace kernlet
