// Kernels that gather from an image, with a thread for each element of their result.

#include "backends/cuda/kernels/functions.cuh"

namespace kernlet::cuda {
namespace {

// Here a thread has four channels.
__global__ void __launch_bounds__(kThreads) unfold_kernel(const Unfolding given) {
  const int fours = given.depth / 4;
  const int64_t index = element_index(), window = index / (given.taps * fours);
  const int within = static_cast<int>(index - window * (given.taps * fours)), channel = within % fours * 4,
            source = source_of(given.windows, given.first + static_cast<int>(window), within / fours);
  await_inputs();
  if (window >= given.count) return;
  const auto value = [&](int offset) {
    return source >= 0 && channel + offset < given.inputs ? at(given.x, source, channel + offset) : 0;
  };
  reinterpret_cast<float4*>(given.out)[index] = {value(0), value(1), value(2), value(3)};
}

__global__ void __launch_bounds__(kThreads) pool_kernel(const Pooling given) {
  const int64_t place = element_index() / given.channels, channel = element_index() % given.channels;
  await_inputs();
  if (place >= given.windows.out_height * given.windows.out_width) return;
  float highest = -INFINITY;
  for (int tap = 0; tap < given.taps; ++tap) {
    const int source = source_of(given.windows, static_cast<int>(place), tap);
    const float value = source < 0 ? highest : at(given.x, source, channel);
    if (value > highest || value != value) highest = value;
  }
  at(given.out, place, channel) = highest;
}

__global__ void __launch_bounds__(kThreads) resize_kernel(const Resizing given) {
  const int64_t place = element_index() / given.channels, channel = element_index() % given.channels;
  await_inputs();
  if (place >= given.height * given.width) return;
  const float *down = &at(given.down, place / given.width, 0),
              *across = &at(given.across, place % given.width, 0);
  const int64_t corner = static_cast<int>(down[0]) * given.row_step +
                         static_cast<int>(across[0]) * given.column_step + channel * given.channel_step;
  float sum = 0;
  for (int x = 0; x < static_cast<int>(across[1]); ++x) {
    float mixed = 0;
    for (int y = 0; y < static_cast<int>(down[1]); ++y) {
      const int64_t index = corner + y * given.row_step + x * given.column_step;
      mixed += down[2 + y] * (given.is_u8 ? static_cast<const uint8_t*>(given.image)[index]
                                          : static_cast<const float*>(given.image)[index]);
    }
    sum += across[2 + x] * mixed;
  }
  at(given.out, place, channel) =
      sum / (given.is_u8 ? 255.0F : 1.0F) * given.scale[channel] + given.shift[channel];
}

}  // namespace

Launch unfold(const Unfolding& unfolding) {
  return {{"unfold"},
          unfold_kernel,
          blocks_for(unfolding.count * unfolding.taps * unfolding.depth / 4),
          kThreads,
          unfolding};
}

Launch pool_maxima(const Pooling& pooling) {
  const int64_t places = int64_t{pooling.windows.out_height} * pooling.windows.out_width;
  return {{"max_pool"}, pool_kernel, blocks_for(places * pooling.channels), kThreads, pooling};
}

Launch resize_image(const Resizing& resizing) {
  return {{"resize", resizing.is_u8 ? "u8" : "f32"},
          resize_kernel,
          blocks_for(int64_t{resizing.height} * resizing.width * resizing.channels),
          kThreads,
          resizing};
}

}  // namespace kernlet::cuda
