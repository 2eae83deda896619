// Linear layers and convolutions over a few places. A short sequence has too few outputs to fill the device,
// so lanes, and then warps, share the input channels of a tile of outputs and places.

#include <algorithm>

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/words.cuh"

namespace kernlet::cuda {
namespace {

// The sizes in this file follow from the H100's latency and bandwidth, and have not been tuned on a device.
// Enough loads in flight to cover the memory's latency, with room left for the next kernel to start.
constexpr int kWarpsWanted = 12;
// Of the weights, fetched into L2 while the kernels before finish: a few microseconds' worth.
constexpr int64_t kPrefetchedBytes = int64_t{12} << 20;
constexpr int kMaxSources = 8 * kMaxTaps;

struct Tiling {
  Product product;
  // A block's warps are `slices` of the channels, for `across` tiles of places, for the rest in outputs.
  int slices, across;
  int place_blocks, output_blocks;
  // Of each row of the weights.
  int64_t prefetched_bytes;
};

// Where a sum goes. Worked out ahead, it costs neither registers nor time.
struct Target {
  int row, output;
};

// A transposed convolution is a gather too: only every stride-th tap meets an input at a given place.
__device__ int transposed_source(const Windows& windows, int place, int tap, int phase) {
  const int shifted = phase + windows.pad_left, x = place + shifted / windows.stride - tap;
  const bool is_tap = shifted % windows.stride + tap * windows.stride < windows.kernel_width;
  return is_tap && x >= 0 && x < windows.width ? x : -1;
}

template <class Words, int kOutputs, int kPlaces>
struct Tile {
  const Word* rows;
  int words;
  Word next[kOutputs];
  float sums[kPlaces * kOutputs] = {};

  __device__ void fetch(int word) {
#pragma unroll
    for (int output = 0; output < kOutputs; ++output) next[output] = stream(rows + (output * words + word));
  }

  // `sources` has a row of `pitch` for each tap.
  template <bool kIsWhole>
  __device__ void multiply(const Product& product, const int* sources, int pitch, int word, int step) {
    const int words_in_tap = product.weights.depth / Words::kValues;
#pragma unroll 1
    for (; word < words; word += step) {
      Word weights[kOutputs];
#pragma unroll
      for (int output = 0; output < kOutputs; ++output) weights[output] = next[output];
      if (word + step < words) fetch(word + step);
      const int tap = word / words_in_tap, channel = (word - tap * words_in_tap) * Words::kValues;
#pragma unroll
      for (int place = 0; place < kPlaces; ++place) {
        WordInputs<Words> inputs;
        if (const int source = sources[tap * pitch + place]; source >= 0)
          inputs.template load<kIsWhole>(&at(product.x, source, 0), channel, product.weights.inputs);
#pragma unroll
        for (int output = 0; output < kOutputs; ++output)
          sums[place * kOutputs + output] = inputs.added_to(sums[place * kOutputs + output], weights[output]);
      }
    }
  }
};

template <class Words, int kOutputs, int kPlaces, int kResident, bool kIsWhole>
__global__ void __launch_bounds__(kThreads, kResident) multiply_tiles(const Tiling tiling) {
  constexpr int kSums = kOutputs * kPlaces;
  __shared__ int sources[kMaxSources];
  __shared__ Target targets[kWarps * kSums];
  __shared__ float partial[kWarps][kSums];
  const Product& product = tiling.product;
  const PackedWeights& weights = product.weights;
  const int thread = static_cast<int>(threadIdx.x), block = static_cast<int>(blockIdx.x),
            tiles = kWarps / tiling.slices, pitch = tiling.across * kPlaces,
            words = weights.taps * (weights.depth / Words::kValues);
  const int first_place = block % tiling.place_blocks * pitch,
            first_output =
                block / tiling.place_blocks % tiling.output_blocks * (tiles / tiling.across * kOutputs),
            phase = block / tiling.place_blocks / tiling.output_blocks;
  const auto is_place = [&](int place) {
    return place * weights.phases + phase < product.windows.out_height * product.windows.out_width;
  };

  const int own = warp_index() / tiling.slices, slice = warp_index() % tiling.slices,
            word = slice * kWarp + lane_index();
  const int own_output = min(first_output + own / tiling.across * kOutputs, weights.outputs - 1);
  static_assert(kOutputs <= kSpareRows + 1);
  Tile<Words, kOutputs, kPlaces> tile{
      static_cast<const Word*>(weights.data) + (int64_t{phase} * weights.outputs + own_output) * words,
      words,
      {}};
  if (word < kOutputs && first_place == 0 && own % tiling.across == 0 && tiling.prefetched_bytes > 0)
    prefetch(tile.rows + word * words, static_cast<int>(tiling.prefetched_bytes));
  tile.fetch(min(word, words - 1));
  if (product.bias != nullptr && thread == 0) prefetch(product.bias + first_output);
  for (int index = thread; index < weights.taps * pitch; index += kThreads) {
    const int place = first_place + index % pitch, tap = index / pitch;
    sources[index] = !is_place(place)        ? -1
                     : product.is_transposed ? transposed_source(product.windows, place, tap, phase)
                                             : source_of(product.windows, place, tap);
  }
  for (int index = thread; index < tiles * kSums; index += kThreads) {
    const int of = index / kSums, output = first_output + of / tiling.across * kOutputs + index % kOutputs,
              place = first_place + of % tiling.across * kPlaces + index % kSums / kOutputs;
    targets[index] = {output < weights.outputs && is_place(place) ? place * weights.phases + phase : -1,
                      output};
  }
  __syncthreads();
  await_inputs();

  const int* own_sources = sources + own % tiling.across * kPlaces;
  tile.template multiply<kIsWhole>(product, own_sources, pitch, word, tiling.slices * kWarp);
  spread_sums<kSums, kWarp / 2>(tile.sums);
#pragma unroll
  for (int index = 0; index * kWarp < kSums; ++index) {
    if (lane_index() * kSums % kWarp == 0)
      partial[warp_index()][lane_index() * kSums / kWarp + index] = tile.sums[index];
  }
  __syncthreads();

  for (int index = thread; index * tiling.slices < kWarps * kSums; index += kThreads) {
    const auto [row, output] = targets[index];
    if (row < 0) continue;
    const int first = index / kSums * tiling.slices;
    float sum = partial[first][index % kSums];
    for (int other = 1; other < tiling.slices; ++other) sum += partial[first + other][index % kSums];
    sum += value_or(product.bias, output, 0);
    float& out = at(product.out, row, output);
    out = product.adds_to_out ? out + sum : sum;
  }
}

int64_t places_of(const Product& product) {
  return ceil_div(int64_t{product.windows.out_height} * product.windows.out_width, product.weights.phases);
}

template <class Words, int kOutputs, int kPlaces, int kResident, bool kIsWhole = true>
Launch tiled(const char* kernel, const char* variant, const Product& product, int64_t wanted_warps) {
  const PackedWeights& weights = product.weights;
  const int64_t place_tiles = ceil_div(places_of(product), kPlaces),
                output_tiles = ceil_div(weights.outputs, kOutputs),
                words = int64_t{weights.taps} * weights.depth / Words::kValues;
  int slices = 1, across = 1;
  while (slices < kWarps && slices * kWarp < words &&
         slices * place_tiles * output_tiles * weights.phases < wanted_warps)
    slices *= 2;
  // A block that is near to square reads the least from L2.
  while (2 * across * across * kPlaces * slices <= kWarps * kOutputs && 2 * across * slices <= kWarps &&
         across < place_tiles && 2 * across * kPlaces * weights.taps <= kMaxSources)
    across *= 2;
  const Tiling tiling{
      product,
      slices,
      across,
      static_cast<int>(ceil_div(place_tiles, across)),
      static_cast<int>(ceil_div(output_tiles, kWarps / slices / across)),
      16 * std::min(words, kPrefetchedBytes / 16 / (int64_t{weights.outputs} * weights.phases))};
  return {{kernel, Words::kName, variant},
          multiply_tiles<Words, kOutputs, kPlaces, kResident, kIsWhole>,
          int64_t{tiling.place_blocks} * tiling.output_blocks * weights.phases,
          kThreads,
          tiling,
          bytes_of(weights)};
}

template <class Words>
Launch choose_tile(const char* kernel, const Product& product, int64_t wanted_warps) {
  const int64_t places = places_of(product);
  if (!WordInputs<Words>::are_whole(product.x.data, product.x.stride, product.weights.inputs))
    return tiled<Words, 4, 4, 2, false>(kernel, "ragged", product, wanted_warps);
  // The third number is how many blocks a multiprocessor holds: the most at which the registers do not spill.
  constexpr int kResident = Words::kValues == 4 ? 3 : 2;
  if (places <= 4) return tiled<Words, 4, 4, kResident>(kernel, "4x4", product, wanted_warps);
  if (places <= 16) return tiled<Words, 4, 8, 2>(kernel, "4x8", product, wanted_warps);
  return tiled<Words, 8, 8, 1>(kernel, "8x8", product, wanted_warps);
}

Launch choose_words(const char* kernel, const Product& product, int64_t wanted_warps) {
  return (product.weights.is_bf16 ? choose_tile<Bf16Words> : choose_tile<F32Words>)(kernel, product,
                                                                                    wanted_warps);
}

}  // namespace

// With no warps wanted, none shares a row's channels with another.
Launch linear_product(const Product& product) { return choose_words("linear", product, 0); }

Launch conv_product(const char* kernel, const Product& product, int multiprocessors) {
  return choose_words(kernel, product, int64_t{kWarpsWanted} * multiprocessors);
}

}  // namespace kernlet::cuda
