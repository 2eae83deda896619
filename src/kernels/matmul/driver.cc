#include <cstring>

#include "core/arena.h"
#include "kernels/matmul/arguments.h"
#include "kernels/matmul/block.h"

namespace kernlet {
namespace {

constexpr int64_t kPartialBytes = kMaxPartialSums * sizeof(double);

// The workspace: the sums of K's parts, then a Scratch for each thread.
struct Memory {
  Memory(const char* operation, Workspace workspace) {
    require_workspace(operation, workspace, matmul_workspace_bytes(1));
    partials = aligned_part(workspace).data();
    scratch = reinterpret_cast<Scratch*>(partials + kPartialBytes);
    threads = (std::ssize(workspace) - kAlignment - kPartialBytes) / int64_t{sizeof(Scratch)};
  }

  std::byte* partials;
  Scratch* scratch;
  int64_t threads;
};

// Calls choose(problem, index) to get each of `count` problems from the first, and computes them all.
template <class Choose>
void compute_all(const Problem& first, int64_t count, const Plan& plan, const Memory& memory,
                 Executor& executor, const Choose& choose) {
  const int64_t down = ceil_div(first.m, plan.block_rows),
                blocks = down * ceil_div(first.n, plan.block_columns);
  parallel_for(executor, plan.team, count * blocks, [&](int64_t begin, int64_t end, int task) {
    for (int64_t unit = begin; unit < end; ++unit) {
      Problem problem = first;
      // Many small products are one block each, and would notice a division.
      choose(problem, blocks == 1 ? unit : unit / blocks);
      const int64_t block = blocks == 1 ? 0 : unit % blocks;
      compute_block(problem, plan, block == 0 ? 0 : block % down * plan.block_rows,
                    block == 0 ? 0 : block / down * plan.block_columns, memory.scratch[task]);
    }
  });
}

// Each part of K gets sums of its own, which are then added in order.
void compute_in_parts(const Problem& whole, const Plan& plan, const Memory& memory, Executor& executor) {
  const int64_t parts = ceil_div(whole.k, plan.part);
  const Matrix total{memory.partials, whole.n, 1, plan.arithmetic->sum_type};
  compute_all(whole, parts, plan, memory, executor, [&](Problem& problem, int64_t part) {
    const int64_t k = part * plan.part;
    problem.k = smaller(plan.part, whole.k - k);
    problem[kA] = whole[kA].from(0, k);
    problem[kB] = whole[kB].from(k, 0);
    problem[kOut] = total.from(part * whole.m, 0);
    problem[kC] = problem[kScale] = {};
    problem.alpha = 1;
  });
  const DefaultFloatMode mode;
  for (int64_t part = 1; part < parts; ++part)
    plan.arithmetic->finish({total.from(part * whole.m, 0), total, total, 1, whole.m * whole.n, 1, 1});
  plan.arithmetic->finish(
      {total, whole[kC], whole[kOut], whole.m, whole.n, whole.alpha, whole.beta, whole[kScale]});
}

void compute_directly(const Problem& p, const Arithmetic& math) {
  const DefaultFloatMode mode;
  math.stream({.a = p[kA].data,
               .a_stride = 0,
               .b = {p[kB].data, p[kB].row_bytes(), kOnePanel, 0, false},
               .sums = p[kOut].data,
               .sums_stride = 0,
               .rows = 1,
               .columns = p.n,
               .depth = p.k,
               .accumulate = Accumulate::store,
               .next_a = {},
               .b_ahead = 0,
               .unsigned_b = false});
}

// With K = 0 every sum is zero, and only the finish is left.
void compute_empty(const Problem& first, const Batch& batch, const Arithmetic& math, Scratch& scratch) {
  const DefaultFloatMode mode;
  std::memset(scratch.sums, 0, kMaxBlockSide * sizeof(double));
  for (int64_t index = 0; first.m * first.n > 0 && index < batch.count(); ++index) {
    Problem p = first;
    batch.select(p, index);
    for (int64_t column = 0; column < p.n; column += kMaxBlockSide) {
      math.finish({{scratch.sums, 0, 1, math.sum_type},
                   p[kC].from(0, column),
                   p[kOut].from(0, column),
                   p.m,
                   smaller(kMaxBlockSide, p.n - column),
                   p.alpha,
                   p.beta,
                   p[kScale].from(0, column)});
    }
  }
}

}  // namespace

void run_product(const char* operation, ProductArguments& arguments, Workspace workspace,
                 Executor& executor) {
  const Memory memory(operation, workspace);
  arguments.simplify();
  Problem& problem = arguments.problem;
  Batch& batch = arguments.batch;
  const char* kernel = !problem.is_integer()               ? "gemm"
                       : problem[kOut].dtype == DType::i32 ? "matmul_integer"
                                                           : "matmul_scaled";
  const char* types = problem.is_integer() ? byte_pair_name(problem[kA].dtype, problem[kB].dtype)
                                           : type_name(problem[kA].dtype);
  if (problem.k == 0 || problem.m * problem.n * batch.count() == 0) {
    const Arithmetic& math = arithmetic_for(problem[kA].dtype);
    record_path(kernel, types, math.target, "empty");
    // An empty operand may have no data to step through.
    for (int axis = 0; axis < batch.rank; ++axis) batch.strides[axis][kA] = batch.strides[axis][kB] = 0;
    return compute_empty(problem, batch, math, memory.scratch[0]);
  }
  if (batch.count() == 1 && needs_no_plan(problem)) {
    const Arithmetic& math = arithmetic_for(problem[kA].dtype);
    record_path(kernel, types, math.target, "direct");
    return compute_directly(problem, math);
  }
  const Plan plan = make_plan(problem, batch, static_cast<int>(smaller(executor.width(), memory.threads)));
  if (plan.part < problem.k) {
    compute_in_parts(problem, plan, memory, executor);
  } else {
    compute_all(problem, batch.count(), plan, memory, executor,
                [&](Problem& chosen, int64_t index) { batch.select(chosen, index); });
  }
  // Last, since a visitor's kernels note their own.
  record_path(kernel, types, plan.arithmetic->target, plan.path);
}

int64_t matmul_workspace_bytes(int threads) {
  require_threads("matmul", threads);
  return kAlignment + kPartialBytes + threads * int64_t{sizeof(Scratch)};
}

Dims matmul_shape(const Dims& a, const Dims& b) { return product_shape("matmul", a, b); }

void matmul(const ConstView& a, const RightOperand& b, const View& out, Workspace workspace,
            Executor& executor) {
  ProductArguments arguments("matmul", a, b, out, ProductArguments::Kind::floats);
  run_product("matmul", arguments, workspace, executor);
}

void gemm(const ConstView& a, const RightOperand& b, const ConstView& c, double alpha, double beta,
          const View& out, Workspace workspace, Executor& executor) {
  ProductArguments arguments("gemm", a, b, out, ProductArguments::Kind::floats);
  arguments.add_bias(c, alpha, beta);
  run_product("gemm", arguments, workspace, executor);
}

void matmul_integer(const ConstView& a, const RightOperand& b, const ConstView& a_zero_point,
                    const ConstView& b_zero_point, const View& out, Workspace workspace, Executor& executor) {
  ProductArguments arguments("matmul_integer", a, b, out, ProductArguments::Kind::integers);
  arguments.add_zero_points(a_zero_point, b_zero_point);
  run_product("matmul_integer", arguments, workspace, executor);
}

}  // namespace kernlet
