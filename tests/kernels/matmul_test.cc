// Inputs here are whole numbers, so every element must equal the reference's exactly. The registry's
// test holds the tolerance on Gaussian data.

#include "kernlet/matmul.h"

#include <set>

#include "core/os.h"
#include "core/target.h"
#include "kernels/matmul/reference.h"
#include "kernels/registry/registry.h"
#include "kernlet/elementwise.h"
#include "support/matrices.h"
#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

struct Shape {
  int64_t m;
  int64_t n;
  int64_t k;
};

std::string path_kind() { return last_path().substr(last_path().rfind('/') + 1); }

Workspace workspace() {
  static Inputs inputs(0);
  static const Workspace memory = inputs.bytes(matmul_workspace_bytes(8));
  return memory;
}

Numbers rounded(Numbers numbers, DType dtype) {
  for (double& number : numbers) {
    if (dtype == DType::f16) number = to_float(to_float16(static_cast<float>(number)));
    if (dtype == DType::bf16) number = to_float(to_bfloat16(static_cast<float>(number)));
  }
  return numbers;
}

// The parameter is the type of A. Integer products draw B's sign.
class Products : public testing::TestWithParam<DType> {
 protected:
  // Draws whatever is not given: the layout of `out`, the bias or the zero points, and the threads.
  void check(Shape shape, Layout of_a, Layout of_b, bool constant) {
    const auto [m, n, k] = shape;
    SCOPED_TRACE(text_of(m, 'x', n, 'x', k, ", layouts ", int(of_a), " and ", int(of_b), ", seed ", ++seed_));
    Inputs inputs(seed_);
    const DType dtype = GetParam();
    const bool integer = element_bytes(dtype) == 1;
    const auto matrix = [&](int64_t rows, int64_t columns, DType type) {
      const int64_t layout = inputs.one_in(2) ? 0 : inputs.between(0, kLayouts - 1);
      return TestMatrix(inputs, rows, columns, type, static_cast<Layout>(layout));
    };
    const auto result_type = [&] {
      return element_bytes(dtype) == 2 && inputs.one_in(2) ? DType::f32 : dtype;
    };
    const auto or_one = [&](int64_t size) { return inputs.one_in(2) ? 1 : size; };

    const TestMatrix a = TestMatrix(inputs, m, k, dtype, of_a).fill(inputs);
    const TestMatrix b = TestMatrix(inputs, k, n,
                                    !integer           ? dtype
                                    : inputs.one_in(2) ? DType::i8
                                                       : DType::u8,
                                    of_b)
                             .fill(inputs);
    const TestMatrix out = matrix(m, n, integer ? DType::i32 : result_type());
    const TestMatrix first =
        (integer ? matrix(or_one(m), 1, dtype) : matrix(or_one(m), or_one(n), result_type())).fill(inputs);
    const TestMatrix second = matrix(1, or_one(n), b.view.dtype).fill(inputs);
    const bool has_first = inputs.one_in(2), has_second = inputs.one_in(2);
    constexpr double kFactors[] = {0, 1, 1, -0.5, 2};
    const double alpha = inputs.one_in(20) ? 0 : kFactors[inputs.between(1, 4)];
    const double beta = kFactors[inputs.between(0, 4)];

    const Numbers left = numbers_of(a.view), right = numbers_of(b.view);
    const Numbers expected =
        integer ? reference::matmul_integer(left, right, has_first ? first.spread(m, 1) : Numbers(m),
                                            has_second ? second.spread(1, n) : Numbers(n))
                : rounded(reference::gemm(left, right, has_first ? first.spread(m, n) : Numbers{}, m, n,
                                          alpha, beta),
                          out.view.dtype);

    // Packed on one target, and read on all.
    set_max_isa(available_isas()[seed_ % available_isas().size()]);
    std::optional<PackedMatrix> packed;
    if (constant) packed.emplace(b.view, inputs.bytes(PackedMatrix::storage_bytes(b.view.dtype, k, n)));
    const RightOperand operand = constant ? RightOperand(*packed) : RightOperand(b.view);
    LentExecutor executor(static_cast<int>(inputs.between(1, 8)));
    on_every_target([&] {
      const View one = has_first ? first.view : View{}, other = has_second ? second.view : View{};
      if (integer) matmul_integer(a.view, operand, one, other, out.view, workspace(), executor);
      if (!integer) gemm(a.view, operand, one, alpha, beta, out.view, workspace(), executor);
      paths_.insert(path_kind());
      EXPECT_TRUE(numbers_of(out.view) == expected) << last_path();
      EXPECT_TRUE(out.erase()) << last_path() << " wrote between the elements of out";
    });
  }

  void check_in_turn(Shape shape) {
    const auto layout = [](int64_t turn) {
      return static_cast<Layout>(turn % 3 == 2 ? turn / 3 % kLayouts : turn % 3);
    };
    check(shape, layout(seed_ / 7), layout(seed_), seed_ % 5 == 0);
  }

  int64_t seed_ = 0;
  std::set<std::string> paths_;
  Bf16DotForced forced_;
};

TEST_P(Products, EveryTinyShape) {
  for (int64_t index = 0; index < 7 * 7 * 7; ++index)
    check_in_turn({index % 7 + 1, index / 7 % 7 + 1, index / 49 + 1});
}

TEST_P(Products, EveryTailOfEveryTile) {
  for (int64_t n = 1; n <= 132; ++n) {
    for (const int64_t m : {n % 2 + 1, n % 13 + 1, 33 + n % 6}) check_in_turn({m, n, n % 11 + 1});
  }
  for (int64_t k = 32; k <= 132; ++k) {
    check({k % 6 + 1, k % 9 + 1, k}, Layout::rows, Layout::columns, false);
    check({k % 5 + 9, k % 8 + 1, k}, Layout::rows, Layout::rows, false);
    check({k % 2 + 1, 200, k % 19 + 1}, Layout::rows, Layout::rows, k % 3 == 0);
  }
}

// Rows in fours and eights take tiles of three registers, which a constant's panels do not hold evenly.
TEST_P(Products, EveryTailOfTheTilesOfThreeRegisters) {
  for (int64_t n = 9; n <= 116; ++n) {
    for (const int64_t m : {int64_t{4}, 8 + n % 2 * 8}) {
      for (const bool constant : {false, true})
        check({m, n, n % 7 + 1}, Layout::rows, Layout::rows, constant);
    }
  }
}

TEST_P(Products, TilesThatSpanThePanelsOfAConstant) {
  for (const int64_t m : {1, 2, 3, 4, 5, 6, 12, 17}) {
    for (const int64_t n : {63, 64, 65, 128, 161}) check({m, n, 19}, Layout::rows, Layout::rows, true);
  }
}

TEST_P(Products, ARowOrTwoPrefetchALargeConstantWhereTheCpuGainsByIt) {
  const bool of_this_cpu = streams_best_unaided();
  for (const bool unaided : {true, false}) {
    streams_best_unaided() = unaided;
    const int64_t columns = 1030 / element_bytes(GetParam());
    for (const int64_t m : {1, 2}) {
      check({m, columns, 2101}, Layout::rows, Layout::rows, true);
      const bool aided = !unaided && isa() == "avx512" && element_bytes(GetParam()) == 2;
      EXPECT_EQ(path_kind(), aided ? "prepacked-aided" : "prepacked");
    }
  }
  streams_best_unaided() = of_this_cpu;
}

// Each height of tile, with tails of a panel and of a slice, and past a chunk of rows and a block of columns.
TEST_P(Products, SeveralSweepsWalkThePanelsOfALargeConstant) {
  const bool walks = isa() == "avx2" && GetParam() == DType::f32;
  for (const Shape shape : {Shape{7, 257, 259}, {11, 530, 130}, {16, 41, 1603}, {50, 300, 261}}) {
    check(shape, Layout::rows, Layout::rows, true);
    EXPECT_EQ(path_kind(), walks ? "prepacked-walk" : "prepacked");
  }
}

TEST_P(Products, EveryPairOfLayouts) {
  for (const Shape shape :
       {Shape{1, 37, 70}, {2, 35, 41}, {13, 18, 110}, {37, 1, 67}, {35, 2, 70}, {34, 19, 21}}) {
    for (int pair = 0; pair < kLayouts * kLayouts; ++pair)
      check(shape, static_cast<Layout>(pair / kLayouts), static_cast<Layout>(pair % kLayouts), pair % 7 == 3);
  }
  for (const char* path :
       {"gemv", "gemv-t", "skinny-m", "skinny-m-t", "skinny-n", "skinny-n-t", "packed", "prepacked"})
    EXPECT_TRUE(paths_.contains(path)) << path;
}

// Past a chunk of rows, a slice of K, a slab, a run of dots, a block of columns, the room for sums, and a
// part of deep K.
TEST_P(Products, SizesThatCrossEachBlockingLevel) {
  constexpr Shape kShapes[] = {{49, 17, 1030}, {13, 530, 257}, {66, 4100, 2}, {4100, 9, 3},   {1, 4130, 19},
                               {2, 1100, 35},  {2, 130, 1030}, {2, 66, 4200}, {70, 7, 4200},  {3, 9, 17500},
                               {2, 2, 4100},   {1, 1101, 531}, {1, 1030, 3},  {35, 300, 259}, {40, 7, 1100},
                               {7, 13, 1300},  {4, 67, 8300}};
  for (const Shape shape : kShapes) {
    check(shape, Layout::rows, Layout::rows, false);
    check(shape, seed_ % 2 == 0 ? Layout::rows : Layout::columns, Layout::columns, false);
    check(shape, Layout::rows, Layout::rows, true);
  }
  check({7, 70, 1100}, Layout::rows, Layout::columns, false);
  EXPECT_TRUE(paths_.contains("deep"));
  EXPECT_EQ(paths_.contains("short-dots"), GetParam() == DType::f64);
  // Past 2 MB, A is packed too, and blocks may be wider.
  check({33, 530, 1000}, Layout::rows, Layout::rows, false);
}

INSTANTIATE_TEST_SUITE_P(Matmul, Products,
                         testing::Values(DType::f32, DType::f64, DType::f16, DType::bf16, DType::u8,
                                         DType::i8),
                         [](const auto& test) { return std::string(name(test.param)); });

std::string path_of(Shape shape, DType dtype, Layout of_a = Layout::rows, Layout of_b = Layout::rows) {
  Inputs inputs(0);
  const bool integer = dtype == DType::u8;
  const View a = TestMatrix(inputs, shape.m, shape.k, dtype, of_a).fill(inputs).view;
  const View b = TestMatrix(inputs, shape.k, shape.n, integer ? DType::i8 : dtype, of_b).fill(inputs).view;
  const View out = TestMatrix(inputs, shape.m, shape.n, integer ? DType::i32 : dtype, Layout::rows).view;
  integer ? matmul_integer(a, b, {}, {}, out, workspace()) : matmul(a, b, out, workspace());
  return last_path();
}

TEST(Matmul, EachKindOfShapeTakesItsPath) {
  on_every_target([] {
    const std::string f32 = "gemm/f32/" + target_in_path() + "/";
    EXPECT_EQ(path_of({40, 300, 300}, DType::f32), f32 + "packed");
    EXPECT_EQ(path_of({64, 64, 64}, DType::f32), f32 + "small");
    EXPECT_EQ(path_of({1, 64, 128}, DType::f32), f32 + "direct");
    EXPECT_EQ(path_of({1, 64, 129}, DType::f32), f32 + "gemv");
    EXPECT_EQ(path_of({1, 300, 200}, DType::f32), f32 + "gemv");
    EXPECT_EQ(path_of({1, 300, 200}, DType::f32, Layout::rows, Layout::columns), f32 + "gemv-t");
    EXPECT_EQ(path_of({300, 1, 200}, DType::f32), f32 + "gemv");
    EXPECT_EQ(path_of({32, 100, 256}, DType::f32), f32 + "skinny-m");
    EXPECT_EQ(path_of({32, 100, 256}, DType::f32, Layout::rows, Layout::columns), f32 + "skinny-m-t");
    EXPECT_EQ(path_of({200, 8, 200}, DType::f32), f32 + "skinny-n");
    const std::string f64 = "gemm/f64/" + target_in_path() + "/";
    // Seven columns are over half of a narrower target's tile.
    EXPECT_EQ(path_of({200, 7, 200}, DType::f64), f64 + (isa() == "avx512" ? "short-dots" : "skinny-n"));
    EXPECT_EQ(path_of({6, 100, 256}, DType::f64, Layout::rows, Layout::columns), f64 + "short-dots");
    EXPECT_EQ(path_of({5, 100, 256}, DType::f64, Layout::rows, Layout::columns), f64 + "skinny-m-t");
    EXPECT_EQ(path_of({200, 8, 200}, DType::f32, Layout::columns), f32 + "skinny-n-t");
    EXPECT_EQ(path_of({2, 2, 16384}, DType::f32), f32 + "deep");
    EXPECT_EQ(path_of({40, 64, 64}, DType::f16), "gemm/f16/" + target_in_path() + "/packed");

    const std::string u8s8 = "matmul_integer/u8s8/" + target_in_path() + "/";
    EXPECT_EQ(path_of({1, 100, 100}, DType::u8), u8s8 + "gemv");
    EXPECT_EQ(path_of({2, 100, 100}, DType::u8), u8s8 + "skinny-m");
    EXPECT_EQ(path_of({3, 100, 100}, DType::u8), u8s8 + "packed");
  });
}

// A batch of two is planned, and its first row has to come out the same.
TEST(Matmul, AShortRowGoesStraightToTheKernelWithTheBitsOfAPlan) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (int64_t n = 9; n * element_bytes(dtype) < 1024; ++n) {
      const int64_t deepest = std::min<int64_t>(256, 4096 / (n * element_bytes(dtype)) * 8);
      const int64_t k = n % 3 == 0 ? deepest : n % 23 + 1;
      SCOPED_TRACE(text_of(name(dtype), ", 1x", n, 'x', k));
      Inputs inputs(Inputs::Sizes{1, n, k});
      const View a = inputs.values({1, k}, dtype), both = inputs.values({2, k, n}, dtype);
      const View b(both.data, dtype, {k, n}, {n, 1});
      const View out = inputs.output({1, n}, dtype), planned = inputs.output({2, 1, n}, dtype);
      const Numbers expected = reference::gemm(numbers_of(a), numbers_of(b), {}, 1, n, 1, 0);
      on_every_target([&] {
        matmul(a, b, out, workspace());
        EXPECT_EQ(path_kind(), "direct");
        matmul(a, both, planned, workspace());
        EXPECT_EQ(path_kind(), "batched");
        const Numbers found = numbers_of(out);
        EXPECT_TRUE(std::equal(found.begin(), found.end(), numbers_of(planned).begin()));
        EXPECT_LT(relative_error(found, expected), 1e-5);
      });
    }
  }
}

TEST(Matmul, Bf16TakesTheDotInstructionWhereItPays) {
  const Bf16DotForced restores;
  on_every_target([] {
    for (const bool pays : {false, true}) {
      bf16_dot_pays() = pays;
      const std::string target = pays && isa_variant() == "avx512-bf16" ? "avx512-bf16" : target_in_path();
      EXPECT_EQ(path_of({40, 64, 64}, DType::bf16), "gemm/bf16/" + target + "/packed");
      EXPECT_EQ(path_of({300, 1, 200}, DType::bf16), "gemm/bf16/" + target + "/gemv");
    }
  });
}

// Between an eighth and a quarter of L2.
TEST(Matmul, AMiddlingBIsPackedForThreadsOrOddRowsWithTheSameBits) {
  const int64_t k = std::clamp<int64_t>(os::l2_cache_bytes(), 256 << 10, 1 << 20) / 5 / (128 * 4);
  Inputs inputs(0);
  const View a = inputs.values({70, k}, DType::f32), b = inputs.values({k, 128}, DType::f32);
  on_every_target([&] {
    const auto product_on = [&](int threads, const View& right) {
      LentExecutor executor(threads);
      const View out = inputs.output({70, right.shape[1]});
      matmul(a, right, out, workspace(), executor);
      return numbers_of(out);
    };
    const Numbers alone = product_on(1, b);
    EXPECT_EQ(path_kind(), "small");
    EXPECT_TRUE(product_on(2, b) == alone);
    EXPECT_EQ(path_kind(), "packed");
    product_on(1, inputs.values({k, 127}, DType::f32));
    EXPECT_EQ(path_kind(), "packed");
  });
}

TEST(Matmul, OneThreadReadsLongRowsFromL2InSlabsWithTheBitsOfPacking) {
  const bool of_this_cpu = streams_best_unaided().exchange(false);
  const int64_t bytes = std::clamp<int64_t>(os::l2_cache_bytes(), 256 << 10, 1 << 20) * 3 / 4;
  for (const DType dtype : {DType::f32, DType::f64}) {
    const int64_t n = 4160 / element_bytes(dtype), k = bytes / 4160;
    Inputs inputs(0);
    const View a = inputs.values({61, k}, dtype), b = inputs.values({k, n}, dtype);
    on_every_target([&] {
      const auto product_on = [&](int threads) {
        LentExecutor executor(threads);
        const View out = inputs.output({61, n}, dtype);
        matmul(a, b, out, workspace(), executor);
        return numbers_of(out);
      };
      const Numbers alone = product_on(1);
      EXPECT_EQ(path_kind(), isa() == "avx512" ? "skinny-m" : "packed");
      EXPECT_TRUE(product_on(2) == alone);
      EXPECT_EQ(path_kind(), "packed");
    });
  }
  streams_best_unaided() = of_this_cpu;
}

TEST(Matmul, ThreadsChangeNoBitAndSmallProductsTakeNone) {
  const Bf16DotForced forced;
  ThreadPool pools[] = {ThreadPool(2), ThreadPool(3), ThreadPool(8)};
  for (const Shape shape : {Shape{70, 90, 270},
                            {1, 1100, 400},
                            {1, 1101, 1027},
                            {8, 1030, 100},
                            {5, 500, 300},
                            {400, 7, 300},
                            {9, 12, 9000}}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      Inputs inputs({shape.m, shape.n, shape.k});
      const View a = inputs.values({shape.m, shape.k}, dtype), b = inputs.values({shape.k, shape.n}, dtype);
      on_every_target([&] {
        const auto product_on = [&](Executor& executor) {
          const View out = inputs.output({shape.m, shape.n});
          matmul(a, b, out, workspace(), executor);
          return numbers_of(out);
        };
        LentExecutor one(1), many(4);
        const Numbers alone = product_on(one);
        for (ThreadPool& pool : pools) EXPECT_TRUE(product_on(pool) == alone) << last_path();
        product_on(many);
        EXPECT_GT(many.teams.size(), 0) << last_path();
      });
    }
  }
  LentExecutor lent(8);
  const Floats x(32 * 32, 1);
  Floats y(x.size());
  matmul({x.data(), {32, 32}}, ConstView(x.data(), {32, 32}), {y.data(), {32, 32}}, workspace(), lent);
  EXPECT_TRUE(lent.teams.empty());
}

TEST(Matmul, TheWorkspaceSetsTheMostThreadsAndIsTheSameForAnySize) {
  EXPECT_LT(matmul_workspace_bytes(1), 5 << 19);
  Inputs inputs(0);
  // Every row of A is one row, and likewise B, so that these need no memory.
  const Floats ones(5000, 1);
  const ConstView a(ones.data(), {300, 5}, {0, 1}), b(ones.data(), {5, 5000}, {0, 1});
  const View out = TestMatrix(inputs, 300, 5000, DType::f32, Layout::gapped).view;
  LentExecutor executor(8);
  matmul(a, b, out, inputs.bytes(matmul_workspace_bytes(2)), executor);
  EXPECT_EQ(executor.teams, std::vector{2});
  EXPECT_TRUE(numbers_of(out) == Numbers(300 * 5000, 5));
  EXPECT_REFUSED(matmul(a, b, out, inputs.bytes(1000)),
                 "matmul: a workspace of 1000 bytes; expected at least");
}

TEST(Matmul, ByteProductsDoNotSaturate) {
  on_every_target([] {
    for (const int64_t m : {1, 2, 7}) {
      for (const int8_t extreme : {int8_t{127}, int8_t{-128}}) {
        for (const int64_t k : {2, 2048}) {
          const std::vector<uint8_t> a(m * k, 255);
          const std::vector<int8_t> b(k * 40, extreme);
          std::vector<int32_t> out(m * 40);
          matmul_integer({a.data(), {m, k}}, ConstView(b.data(), {k, 40}), {}, {}, {out.data(), {m, 40}},
                         workspace());
          EXPECT_EQ(out, std::vector<int32_t>(out.size(), static_cast<int32_t>(255 * extreme * k)));
        }
      }
    }
  });
}

TEST(Matmul, OffsetsMayPass32Bits) {
  constexpr int64_t kFar = (int64_t{1} << 31) + 64;
  const auto memory = os::allocate_pages((kFar + 64) * sizeof(float), false);
  auto* sparse = reinterpret_cast<float*>(memory.get());
  std::fill_n(sparse, 40, 2.0F);
  std::fill_n(sparse + kFar, 40, 3.0F);
  const ConstView wide(sparse, {2, 40}, {kFar, 1}), tall(sparse, {40, 2}, {1, kFar});
  on_every_target([&] {
    Floats out(40 * 40);
    matmul(tall, wide, {out.data(), {40, 40}}, workspace());
    EXPECT_EQ(out, Floats(out.size(), 13));
    out.resize(4);
    matmul(wide, tall, {out.data(), {2, 2}}, workspace());
    EXPECT_EQ(out, (Floats{160, 240, 240, 360}));
  });
}

TEST(Matmul, WrongArgumentsAreNamed) {
  Floats memory(100);
  std::vector<double> doubles(6);
  const View a(memory.data(), {2, 3}), b(memory.data() + 10, {3, 2}), out(memory.data() + 20, {2, 2});
  EXPECT_REFUSED(matmul(a, a, out, workspace()), "a has shape [2, 3] and b has shape [2, 3]");
  EXPECT_REFUSED(matmul(a, View(doubles.data(), {3, 2}), out, workspace()),
                 "a has type f32 and b has type f64");
  EXPECT_REFUSED(matmul(a, b, {doubles.data(), {2, 2}}, workspace()), "out has type f64; expected f32");
  EXPECT_REFUSED(matmul(a, b, a, workspace()), "out has shape [2, 3]; expected [2, 2]");
  EXPECT_REFUSED(matmul(a, b, {memory.data() + 5, {2, 2}}, workspace()), "out overlaps a");
  EXPECT_REFUSED(matmul(a, b, {memory.data() + 7, {2, 2}}, workspace()), "out overlaps b");
  EXPECT_REFUSED(gemm(a, b, {memory.data() + 20, {2}}, 1, 1, out, workspace()), "out partly overlaps c");
  EXPECT_REFUSED(gemm(a, b, a, 1, 1, out, workspace()), "c has shape [2, 3]");
  EXPECT_REFUSED(matmul_integer(a, b, {}, {}, out, workspace()), "a has type f32; expected one of u8, i8");
  EXPECT_REFUSED(PackedMatrix(View(memory.data(), {6})), "expected [K, N]");
  EXPECT_REFUSED(Weights(View(doubles.data(), {2, 2})), "has type f64; expected one of f32, f16, bf16");
}

}  // namespace
}  // namespace kernlet
