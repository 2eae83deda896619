// Where the CPU has AVX-VNNI, every test covers that variant. These do on any CPU with AVX2.

#include "support/avx_vnni.h"

#include "core/require.h"
#include "core/target.h"
#include "kernels/quant/format.h"
#include "kernels/registry/registry.h"
#include "support/product.h"
#include "support/targets.h"

#if defined(__x86_64__)

namespace kernlet {
namespace {

class AvxVnni : public testing::Test {
 protected:
  void SetUp() override {
    set_max_isa("avx2");
    if (isa_variant() != "avx2-vnni") GTEST_SKIP() << "the variant is not built, or cannot run here";
  }
  void TearDown() override { set_max_isa("avx512"); }

  bool is_emulated_ = !has_avx_vnni();
  EmulatedAvxVnni emulation_;
};

TEST_F(AvxVnni, BlockProductsUseItAndKeepTheBitsOfPlainAvx2) {
  for (const Format format : weight_formats()) {
    if (is_float(format)) continue;
    const Weights weights = random_weights(format, 20, 512);
    // Between them, tiles of every width on every path.
    for (const int64_t tokens : {1, 2, 3, 4, 5, 13, 14, 15, 16, 17}) {
      SCOPED_TRACE(text_of(name(format), " by ", tokens));
      const Floats x = gaussian_floats(tokens * 512, 1);
      set_max_isa("avx2-base");
      const Floats expected = product(x, weights);
      set_max_isa("avx2-vnni");
      const int64_t before = EmulatedAvxVnni::count();
      EXPECT_EQ(product(x, weights), expected);
      EXPECT_TRUE(last_path().starts_with(text_of("linear/", name(format), "/avx2-vnni/"))) << last_path();
      // One for every 32 products, over a whole band of rows.
      EXPECT_EQ(EmulatedAvxVnni::count() - before, is_emulated_ ? tokens * 512 : 0);
    }
  }
}

TEST_F(AvxVnni, OneTokenStaggersAndKeepsThoseBits) {
  const bool of_this_cpu = streams_best_unaided().exchange(false);
  for (const Format format : {Format::q8_0, Format::q4_0, Format::q4_k, Format::q6_k}) {
    const Weights weights = random_weights(format, 250, 768);
    const Floats x = gaussian_floats(768, 1);
    set_max_isa("avx2-base");
    const Floats expected = product(x, weights);
    set_max_isa("avx2-vnni");
    EXPECT_EQ(product(x, weights), expected);
    EXPECT_EQ(last_path(), text_of("linear/", name(format), "/avx2-vnni/stream-staggered"));
  }
  streams_best_unaided() = of_this_cpu;
}

TEST_F(AvxVnni, OtherByteProductsMatchTheirReferences) {
  for (const KernelEntry& kernel : registered_kernels()) {
    if (!kernel.name.starts_with("vec_dot") && !kernel.name.starts_with("matmul_integer")) continue;
    const KernelCheck check = check_kernel(kernel, 6, default_executor());
    EXPECT_LE(check.worst_error, kernel.tolerance) << kernel.name;
    EXPECT_NE(check.path.find("/avx2-vnni"), std::string::npos) << check.path;
  }
}

TEST(AvxVnniLacking, TheVariantIsSkippedEvenBelowAvx512) {
  const bool of_this_cpu = has_avx_vnni().exchange(false);
  set_max_isa("avx2-vnni");
  EXPECT_NE(isa_variant(), "avx2-vnni");
  EXPECT_EQ(std::ranges::count(available_isas(), "avx2-vnni"), 0);
  has_avx_vnni() = of_this_cpu;
  set_max_isa("avx512");
}

}  // namespace
}  // namespace kernlet

#endif
