#include "kernels/linear/perceptron.h"

#include "support/product.h"
#include "support/targets.h"

namespace kernlet {
namespace {

TEST(Perceptron, GivesTheBitsOfItsLayersOnAnyThreads) {
  // Wide enough for three threads, with a part of a band and of a share left over.
  constexpr int64_t kSizes[] = {32, 416, 544, 301};
  const Floats x = gaussian_floats(kSizes[0], 0), bias = gaussian_floats(kSizes[1], 1);
  ThreadPool one(1), three(3);
  for (const Format format : {Format::f32, Format::bf16, Format::q8_0}) {
    std::vector<Weights> layers;
    for (int index = 0; index < 3; ++index) {
      const Floats values = gaussian_floats(kSizes[index + 1] * kSizes[index], index);
      layers.emplace_back(ConstView(values.data(), {kSizes[index + 1], kSizes[index]}), format);
    }
    Arena arena;
    Perceptron perceptron(std::array<const Weights*, 3>{layers.data(), &layers[1], &layers[2]}, arena);
    on_every_target([&] {
      Floats expected = x;
      for (int index = 0; index < 3; ++index) {
        Floats next(kSizes[index + 1]);
        const View out(next.data(), {1, kSizes[index + 1]});
        std::vector<std::byte> workspace(linear_workspace_bytes(layers[index], 1, 1));
        linear({expected.data(), {1, kSizes[index]}}, layers[index],
               index == 0 ? ConstView(bias.data(), {kSizes[1]}) : ConstView{}, out, workspace,
               Precision::exact, one);
        if (index < 2) silu(out, out);
        expected = next;
      }
      for (ThreadPool* pool : {&one, &three}) {
        Floats result(kSizes[3]);
        perceptron.run(x.data(), bias.data(), result.data(), *pool);
        EXPECT_EQ(result, expected);
      }
    });
  }
}

}  // namespace
}  // namespace kernlet
