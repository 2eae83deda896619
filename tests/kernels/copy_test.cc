#include "support/operators.h"

namespace kernlet {
namespace {

constexpr Types kOneOfEachSize = {DType::u8, DType::f16, DType::f32, DType::f64};

ConstView transposed(const ConstView& view) {
  return {view.data, view.dtype, {view.shape[1], view.shape[0]}, {view.strides[1], view.strides[0]}};
}

void expect_copied(const ConstView& x, const View& out, const char* path = nullptr) {
  const Numbers expected = numbers_of(x, out.shape);
  on_every_target([&] {
    std::memset(out.data, 0xff, out.shape.product() * element_bytes(out.dtype));
    copy(x, out);
    ASSERT_EQ(numbers_of(out), expected) << last_path() << " of " << out.shape;
    if (path != nullptr) {
      EXPECT_EQ(last_variant(), path);
    }
  });
}

TEST(Copy, RowsAndFillsOfEveryLength) {
  for (const DType dtype : kOneOfEachSize) {
    Inputs inputs(0);
    const View source = dense(inputs, {3, 140}, dtype);
    for (int64_t length = 2; length < 132; ++length) {
      const View out = dense(inputs, {3, length}, dtype);
      expect_copied(slice(source, 1, 140 - length, length), out, "rows");
      expect_copied(slice(source, 1, 139, 1), out, "fill");
    }
  }
}

TEST(Copy, UpsamplesEveryLength) {
  for (const DType dtype : kOneOfEachSize) {
    Inputs inputs(0);
    for (const int64_t times : {2, 4}) {
      for (int64_t width = 2; width < 68; ++width)
        expect_copied(dense(inputs, {3, 1, width, 1}, dtype), dense(inputs, {3, 2, width, times}, dtype),
                      "repeat");
    }
    // Several blocks to a row, on several threads.
    expect_copied(dense(inputs, {40'003, 1}, dtype), dense(inputs, {2, 40'003, 2}, dtype), "repeat");
  }
}

TEST(Copy, TransposesAroundEveryTileSize) {
  for (const DType dtype : kOneOfEachSize) {
    Inputs inputs(0);
    for (const int64_t rows : {2, 3, 4, 7, 8, 17, 65, 130}) {
      for (const int64_t columns : {2, 4, 9, 16, 31, 64, 67, 530})
        expect_copied(transposed(dense(inputs, {columns, rows}, dtype)),
                      dense(inputs, {rows, columns}, dtype), "transpose");
    }
  }
}

TEST(Copy, SplitAndConcatOfSingleColumnsStayInRegisters) {
  for (const DType dtype : kOneOfEachSize) {
    for (const int64_t count : {2, 4}) {
      for (const int64_t rows : {1, 63, 64, 129, 40'001}) {
        Inputs inputs(0);
        const View whole = dense(inputs, {rows, count}, dtype), joined = dense(inputs, whole.shape, dtype);
        std::vector<View> parts(count);
        for (View& part : parts) part = dense(inputs, {rows, 1}, dtype);
        const int64_t bytes = whole.shape.product() * element_bytes(dtype);
        on_every_target([&] {
          for (const View& part : parts) std::memset(part.data, 0, bytes / count);
          split(whole, -1, parts);
          EXPECT_EQ(last_variant(), "unzip");
          EXPECT_EQ(numbers_of(parts[1]), numbers_of(slice(whole, 1, 1, 1)));
          std::memset(joined.data, 0, bytes);
          concat(std::vector<ConstView>(parts.begin(), parts.end()), 1, joined);
          EXPECT_EQ(last_variant(), "zip");
          EXPECT_EQ(std::memcmp(joined.data, whole.data, bytes), 0);
        });
      }
    }
  }
}

TEST(Copy, OnEitherSideOfTheThreadingAndStreamingThresholds) {
  constexpr int64_t kMost = 100'000;
  Inputs inputs(0);
  const View x = dense(inputs, {kMost}), out = dense(inputs, {kMost}, DType::f32, 5);
  const int64_t threshold = threading_threshold(kMost, [&](int64_t size, Executor& executor) {
    copy(slice(x, 0, 0, size), slice(out, 0, 0, size), executor);
  });
  EXPECT_LT(threshold, kMost / 2);
  const StreamingFrom streaming(8 * kMost);
  for (const int64_t size : {threshold - 1, threshold, kMost - 1, kMost})
    expect_copied(slice(x, 0, 0, size), slice(out, 0, 0, size), size == kMost ? "rows-streamed" : "rows");
}

TEST(Copy, WrongArgumentsAreNamed) {
  Floats data(32);
  int32_t whole[4];
  const View x(data.data(), {2, 4}), half(data.data() + 8, {2, 2}), other(data.data() + 16, {2, 2});
  EXPECT_REFUSED(copy(x, {data.data() + 2, {2, 4}}), "copy: out partly overlaps x");
  EXPECT_REFUSED(copy(half, {whole, {2, 2}}), "out has type i32; expected f32");
  EXPECT_REFUSED(copy(x, half), "x has shape [2, 4]; expected [2, 2]");
  EXPECT_REFUSED(split(x, 2, std::array{half, other}), "split: axis 2 is out of range");
  EXPECT_REFUSED(split(x, 1, std::array{half}), "the parts have 2 along axis 1; expected 4");
  EXPECT_REFUSED(split(x, 1, std::array{half, half}), "out overlaps another output");
  EXPECT_REFUSED(concat(std::array<ConstView, 2>{half, other}, 0, x),
                 "a part has shape [2, 2]; expected [2, 4]");
}

}  // namespace
}  // namespace kernlet
