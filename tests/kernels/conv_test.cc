// Convolution, pooling and recurrence, beyond matching their references on drawn shapes.

#include <cmath>

#include "kernels/conv/reference.h"
#include "kernels/conv/windows.h"
#include "support/operators.h"

namespace kernlet {
namespace {

using reference::tensor_of;

TEST(Conv, EveryTailOfChannelsAndWindows) {
  for (int64_t size = 1; size <= 67; ++size) {
    for (const bool depthwise : {false, true}) {
      Inputs inputs(size);
      const ConvWeightsOptions options{depthwise ? size + 1 : 1};
      const View x = dense(inputs, {1, depthwise ? size + 1 : 3, 1 + size % 14}),
                 weight = dense(inputs, {depthwise ? size + 1 : size, depthwise ? 1 : 3, 3});
      const WindowAxis axis{1, 1, 1, 1};
      const ConvWeights packed(weight, options);
      const View out = dense(inputs, conv_shape(x.shape, packed, {&axis, 1}));
      const Numbers expected = reference::conv(tensor_of(x), tensor_of(weight), {}, options,
                                               {WindowAxis{}, axis}, as_images(out).shape);
      on_every_target([&] {
        std::memset(out.data, 0xff, out.shape.product() * sizeof(float));
        conv1d(x, packed, {}, axis, out, inputs.bytes(conv_workspace_bytes(x.shape, packed, {&axis, 1}, 1)));
        EXPECT_EQ(last_variant(), depthwise ? "depthwise" : "packed");
        EXPECT_LE(error_against(expected, out), 1e-5) << size;
      });
    }
  }
}

TEST(Conv, SlicesSkipOnlyThePadding) {
  for (int seed = 0; seed < 120; ++seed) {
    Inputs inputs(seed);
    const bool transposed = seed % 4 == 0;
    // Channels enough for several slices, whose ends fall inside taps.
    const int64_t channels = inputs.between(150, 600), dilation = inputs.one_in(4) ? 9 : inputs.between(1, 2),
                  reach = transposed ? 1 : 4 * dilation;
    const WindowAxis axis{inputs.one_in(6) ? 25 : inputs.between(1, 3), dilation, reach,
                          inputs.between(0, reach)};
    const ConvWeightsOptions options{1, transposed};
    const View x = dense(inputs, {1, channels, seed % 30 == 1 ? 300 : inputs.between(1, 9)}),
               weight = dense(inputs, transposed ? Dims{channels, 3, 5} : Dims{3, channels, 5});
    const ConvWeights packed(weight, options);
    const View out = dense(inputs, conv_shape(x.shape, packed, {&axis, 1}));
    (transposed ? conv_transpose1d : conv1d)(
        x, packed, {}, axis, out, inputs.bytes(conv_workspace_bytes(x.shape, packed, {&axis, 1}, 1)),
        default_executor());
    const Numbers expected = reference::conv(tensor_of(x), tensor_of(weight), {}, options,
                                             {WindowAxis{}, axis}, as_images(out).shape);
    EXPECT_LE(error_against(expected, out), 1e-5) << seed;
  }
}

TEST(Conv, AFewWindowsMeetEveryWidthOfTile) {
  Inputs inputs(0);
  const WindowAxis axis{1, 1, 2, 2};
  for (const DType format : {DType::f32, DType::bf16, DType::i8}) {
    for (int64_t length = 1; length <= 7; ++length) {
      const ConvWeightsOptions options{1, false, format};
      const View x = dense(inputs, {1, 130, length}), weight = dense(inputs, {26 + 13 * length, 130, 5});
      const ConvWeights packed(weight, options);
      const View out = dense(inputs, conv_shape(x.shape, packed, {&axis, 1}));
      const Numbers expected = reference::conv(tensor_of(x), reference::as_packed(tensor_of(weight), options),
                                               {}, options, {WindowAxis{}, axis}, as_images(out).shape);
      on_every_target([&] {
        conv1d(x, packed, {}, axis, out, inputs.bytes(conv_workspace_bytes(x.shape, packed, {&axis, 1}, 1)),
               default_executor());
        EXPECT_LE(error_against(expected, out), 1e-5) << length;
      });
    }
  }
}

TEST(Conv, TheWorkspaceDoesNotGrowWithTheImage) {
  Inputs inputs(0);
  const ConvWeights packed(dense(inputs, {8, 64, 3, 3}));
  const std::array<WindowAxis, 2> axes{};
  for (const int64_t side : {30, 300, 30'000})
    EXPECT_LT(conv_workspace_bytes({16, 64, side, side}, packed, axes, 1), 1 << 19);
}

TEST(Conv, FarApartTapsAndWindowsAreStagedAlone) {
  Inputs inputs(0);
  const View x = dense(inputs, {2, 17, 30, 90}), weight = dense(inputs, {5, 17, 3, 3});
  const ConvWeights packed(weight);
  for (const WindowAxis& axis :
       {WindowAxis{1, 20'000, 20'000, 20'000}, WindowAxis{20, 1, 1, 5}, WindowAxis{40, 7, 50, 0}}) {
    const std::array axes{axis, axis};
    const int64_t bytes = conv_workspace_bytes(x.shape, packed, axes, 1);
    ASSERT_LT(bytes, 1 << 19);
    const View out = dense(inputs, conv_shape(x.shape, packed, axes));
    conv2d(x, packed, {}, axes, out, inputs.bytes(bytes));
    EXPECT_LE(error_against(reference::conv(tensor_of(x), tensor_of(weight), {}, {}, axes, out.shape), out),
              1e-5);
  }
}

TEST(Conv, WrongArgumentsAreNamed) {
  Inputs inputs(0);
  const View x = dense(inputs, {1, 6, 10}), weight = dense(inputs, {6, 6, 1});
  const ConvWeights packed(weight);
  const Workspace workspace = inputs.bytes(1 << 16);
  EXPECT_REFUSED(ConvWeights(weight, {4}), "4 groups; expected a number that divides the 6 output channels");
  EXPECT_REFUSED(conv1d(slice(x, 1, 0, 5), packed, {}, {}, x, workspace),
                 "x has shape [1, 5, 10]; expected [batch, 6, length]");
  EXPECT_REFUSED(conv1d(x, packed, {}, {0}, x, workspace), "stride is 0");
  EXPECT_REFUSED(conv1d(x, packed, {}, {}, x, workspace), "out overlaps x");
  EXPECT_REFUSED(conv_transpose1d(x, packed, {}, {}, x, workspace), "packed without `transposed`");
  EXPECT_REFUSED(pool_shape(x.shape, {{11}}), "the window spans 11, but the input is 10 long");
  static_cast<float*>(weight.data)[3] = NAN;
  EXPECT_REFUSED(ConvWeights(weight, {.format = DType::i8}), "a weight is not finite");
}

TEST(Pool, ANaNWinsItsWindowsAndAWholeImageIsOneRow) {
  Inputs inputs(0);
  const Floats x = {NAN, 1, 2, 3, -INFINITY, -INFINITY};
  on_every_target([&] {
    Floats out(3);
    max_pool({x.data(), {1, 1, 6}}, {{2}, {WindowAxis{2}}}, {out.data(), {1, 1, 3}}, inputs.bytes(1 << 16));
    EXPECT_EQ(last_variant(), "windows");
    EXPECT_TRUE(std::isnan(out[0]) && out[1] == 3 && out[2] == -INFINITY);
    avg_pool({x.data() + 1, {1, 1, 3}}, {{3}}, {out.data(), {1, 1, 1}}, inputs.bytes(1 << 16));
    EXPECT_EQ(last_variant(), "global");
    EXPECT_EQ(out[0], 2);
  });
}

TEST(Pool, PlanesOfEveryWidth) {
  for (int64_t width = 18; width <= 70; ++width) {
    Inputs inputs(width);
    const PoolOptions options{{2 + width % 7 / 2 % 2, 2 + width % 3 % 2},
                              {WindowAxis{2, 1, 1, 1}, WindowAxis{1 + width % 2, 1, 1, width % 4 / 2}},
                              width % 5 == 0};
    const View x = dense(inputs, {1, 2, 6, width}, DType::f32, 0, -9),
               out = dense(inputs, pool_shape(x.shape, options));
    on_every_target([&] {
      std::memset(out.data, 0, out.shape.product() * sizeof(float));
      max_pool(x, options, out, inputs.bytes(pool_workspace_bytes(x.shape, options, 1)));
      EXPECT_EQ(last_variant(), "planes");
      EXPECT_EQ(numbers_of(out), reference::pool(false, tensor_of(x), options, out.shape)) << width;
    });
    static_cast<float*>(x.data)[0] = NAN;
    max_pool(x, options, out, inputs.bytes(pool_workspace_bytes(x.shape, options, 1)));
    EXPECT_TRUE(std::isnan(numbers_of(out)[0]));
  }
}

TEST(CausalConv, StepsAndChunksInPlaceGiveTheBitsOfOneCall) {
  Inputs inputs(0);
  const View x = dense(inputs, {2, 9, 300}), weight = dense(inputs, {300, 4}), whole = dense(inputs, x.shape),
             pieces = dense(inputs, x.shape);
  on_every_target([&] {
    causal_conv1d(x, weight, {}, {}, true, whole);
    Floats state(2 * 3 * 300);
    copy(x, pieces);
    for (int64_t first = 0; const int64_t count : {1, 1, 5, 0, 2}) {
      const View piece = slice(pieces, 1, first, count);
      causal_conv1d(piece, weight, {}, {state.data(), {2, 3, 300}}, true, piece);
      EXPECT_EQ(last_variant(), count == 1 ? "step" : "sequence");
      first += count;
    }
    EXPECT_EQ(numbers_of(pieces), numbers_of(whole));
  });
}

TEST(Recurrent, AStateCarriesASequenceAcrossCallsInPlace) {
  Inputs inputs(0);
  const RecurrentWeights weights(Cell::lstm, dense(inputs, {80, 20}), dense(inputs, {80, 20}), {});
  const View x = dense(inputs, {70, 5, 20}), whole = dense(inputs, x.shape), pieces = dense(inputs, x.shape);
  const Workspace workspace = inputs.bytes(recurrent_workspace_bytes(weights, 5));
  on_every_target([&] {
    Floats hidden(100), cells(100);
    const View h(hidden.data(), {5, 20}), c(cells.data(), {5, 20});
    lstm(x, weights, h, c, whole, workspace);
    EXPECT_EQ(numbers_of(h), numbers_of(slice(whole, 0, 69, 1)));
    for (Floats* state : {&hidden, &cells}) std::ranges::fill(*state, 0.0F);
    copy(x, pieces);
    for (const View& piece : {slice(pieces, 0, 0, 1), slice(pieces, 0, 1, 69)})
      lstm(piece, weights, h, c, piece, workspace);
    EXPECT_EQ(numbers_of(pieces), numbers_of(whole));
    EXPECT_REFUSED(rnn(x, weights, h, whole, workspace), "rnn: the weights are those of an LSTM");
    EXPECT_REFUSED(lstm(x, weights, h, h, whole, workspace), "the cell state overlaps the hidden state");
  });
}

}  // namespace
}  // namespace kernlet
