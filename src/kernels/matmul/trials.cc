#include "kernels/matmul/arguments.h"
#include "kernels/matmul/fused.h"
#include "kernels/matmul/reference.h"
#include "kernels/registry/registry.h"

namespace kernlet {
namespace {

struct Operands {
  View a;
  View b;
  std::optional<PackedMatrix> packed;
  View out;
  Workspace workspace;

  RightOperand right() const { return packed ? RightOperand(*packed) : RightOperand(b); }
  int64_t m() const { return out.shape[0]; }
  int64_t n() const { return out.shape[1]; }
  double operations() const { return 2.0 * static_cast<double>(m() * n() * b.shape[0]); }
};

View draw_matrix(Inputs& inputs, int64_t rows, int64_t columns, DType dtype) {
  if (!inputs.one_in(3)) return inputs.values({rows, columns}, dtype);
  const View stored = inputs.values({columns, rows}, dtype);
  return {stored.data, dtype, {rows, columns}, {stored.strides[1], stored.strides[0]}};
}

// Shapes for every path. Each has at least 12 outputs, so that their relative error is steady.
Operands draw_operands(Inputs& inputs, DType a_type, DType b_type, DType out_type, bool constant) {
  constexpr int64_t kRanges[][6] = {{33, 70, 9, 150, 1, 300},
                                    {1, 2, 12, 300, 1, 1100},
                                    {3, 32, 9, 90, 1, 600},
                                    {12, 90, 1, 8, 1, 600},
                                    {2, 12, 6, 20, 4096, 5000}};
  const int64_t* range = kRanges[inputs.between(0, std::ssize(kRanges) - 1)];
  const int64_t m = inputs.m(inputs.between(range[0], range[1])),
                n = inputs.n(inputs.between(range[2], range[3]));
  const int64_t k = inputs.k(inputs.between(range[4], range[5]));
  Operands operands{draw_matrix(inputs, m, k, a_type),
                    draw_matrix(inputs, k, n, b_type),
                    {},
                    inputs.output({m, n}, out_type),
                    inputs.bytes(matmul_workspace_bytes(inputs.threads()))};
  if (constant) operands.packed.emplace(operands.b, inputs.bytes(PackedMatrix::storage_bytes(b_type, k, n)));
  return operands;
}

Trial gemm_trial(Inputs& inputs, DType dtype, bool constant) {
  const Operands given =
      draw_operands(inputs, dtype, dtype, dtype == DType::f64 ? dtype : DType::f32, constant);
  const int64_t m = given.m(), n = given.n();
  const View c =
      inputs.one_in(2) ? inputs.values({inputs.one_in(2) ? 1 : m, inputs.one_in(2) ? 1 : n}, dtype) : View{};
  const double alpha = inputs.one_in(2) ? -0.75 : 1, beta = inputs.one_in(2) ? 2.5 : 1;
  return {[=](Executor& executor) {
            gemm(given.a, given.right(), c, alpha, beta, given.out, given.workspace, executor);
          },
          [=] { return numbers_of(given.out); },
          [=] {
            return reference::gemm(numbers_of(given.a), numbers_of(given.b), numbers_of(c, {m, n}), m, n,
                                   alpha, beta);
          },
          given.operations()};
}

Trial integer_trial(Inputs& inputs, DType a_type, DType b_type, DType out_type, bool constant) {
  const Operands given = draw_operands(inputs, a_type, b_type, out_type, constant);
  const int64_t m = given.m(), n = given.n();
  const View a_zero = inputs.one_in(2) ? inputs.values({inputs.one_in(2) ? 1 : m, 1}, a_type) : View{};
  const View b_zero = inputs.one_in(2) ? inputs.values({1, inputs.one_in(2) ? 1 : n}, b_type) : View{};
  const auto sums = [=] {
    return reference::matmul_integer(numbers_of(given.a), numbers_of(given.b),
                                     a_zero.absent() ? Numbers(m) : numbers_of(a_zero, {m, 1}),
                                     b_zero.absent() ? Numbers(n) : numbers_of(b_zero, {1, n}));
  };
  const auto result = [=] { return numbers_of(given.out); };
  if (out_type == DType::i32) {
    return {[=](Executor& executor) {
              matmul_integer(given.a, given.right(), a_zero, b_zero, given.out, given.workspace, executor);
            },
            result, sums, given.operations()};
  }
  const View scale = inputs.values({inputs.one_in(4) ? m : 1, inputs.one_in(4) ? 1 : n}, out_type, 1e-4F);
  const View bias = inputs.one_in(3) ? View{} : inputs.values({n}, out_type);
  return {[=](Executor& executor) {
            matmul_scaled(given.a, given.right(), a_zero, b_zero, scale, bias, given.out, given.workspace,
                          executor);
          },
          result,
          [=] {
            return reference::scale_sums(sums(), numbers_of(scale, {m, n}),
                                         bias.absent() ? Numbers(m * n) : numbers_of(bias, {m, n}));
          },
          given.operations()};
}

// max(a @ b + c, floor) + residual
Trial chain_trial(Inputs& inputs) {
  Operands given = draw_operands(inputs, DType::f32, DType::f32, DType::f32, false);
  const int64_t m = given.m(), n = given.n();
  given.out = {reinterpret_cast<float*>(inputs.bytes(m * n * 4).data()), {m, n}};
  const View c = inputs.values({n}, DType::f32),
             floor = inputs.values(inputs.broadcasting_to({m, n}), DType::f32),
             residual = inputs.values({m, n}, DType::f32);
  return {[=, packed = PackedMatrix(given.b)](Executor& executor) {
            const ConstView terms[] = {floor, residual};
            constexpr ChainStep kSteps[] = {{Function::maximum, {0, 1}}, {Function::add, {3, 2}}};
            gemm_chain(given.a, packed, c, 1, 1, {terms, kSteps}, given.out, given.workspace, executor);
          },
          [=] { return numbers_of(given.out); },
          [=] {
            Numbers out =
                reference::gemm(numbers_of(given.a), numbers_of(given.b), numbers_of(c, {m, n}), m, n, 1, 1);
            const Numbers floors = numbers_of(floor, {m, n}), residuals = numbers_of(residual);
            for (size_t i = 0; i < out.size(); ++i) out[i] = std::max(out[i], floors[i]) + residuals[i];
            return out;
          },
          given.operations()};
}

}  // namespace

void list_matmul_kernels(KernelList& kernels) {
  for (const bool constant : {false, true}) {
    const char* suffix = constant ? "/prepacked" : "";
    for (const DType dtype : kRealTypes) {
      kernels.push_back({text_of("gemm/", name(dtype), suffix), dtype == DType::f64 ? 1e-13 : 1e-5,
                         [=](Inputs& inputs) { return gemm_trial(inputs, dtype, constant); }, false});
    }
    for (const DType a : kByteTypes) {
      for (const DType b : kByteTypes) {
        kernels.push_back({text_of("matmul_integer/", byte_pair_name(a, b), suffix), 0, [=](Inputs& inputs) {
                             return integer_trial(inputs, a, b, DType::i32, constant);
                           }});
      }
    }
    kernels.push_back({text_of("matmul_scaled/u8s8", suffix), 0, [=](Inputs& inputs) {
                         return integer_trial(inputs, DType::u8, DType::i8, DType::f32, constant);
                       }});
  }
  kernels.push_back({"gemm/f32/chain", 1e-5, chain_trial, false});
}

}  // namespace kernlet
