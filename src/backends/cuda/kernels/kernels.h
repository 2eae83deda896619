#pragma once

// Each kernel's arguments, and the function that picks its grid. Pointers are to memory that the device
// reaches, and are null for what is absent. A flag is an int.

#include "backends/cuda/host/pointwise.h"
#include "backends/cuda/launch.h"

// Launches are compared by their bytes, which padding would leave to chance.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

namespace kernlet::cuda {

struct Rows {
  float* data = nullptr;
  int64_t stride = 0;
};

// [phases, outputs, taps, depth], where depth is `inputs` and zeros up to a multiple of 16 bytes. Spare rows
// follow, so that the last tile can be read whole.
inline constexpr int kSpareRows = 7;
struct PackedWeights {
  const void* data;
  int outputs;
  int taps;
  int inputs;
  int depth;
  int is_bf16;
  // A transposed convolution has as many as its stride. Each is a plain one, for every so-manyth place.
  int phases;
};

// How a window moves over an image. For a linear layer, it is a single place of a single row.
struct Windows {
  int height, width;
  int out_height, out_width;
  int kernel_width = 1;
  int stride = 1;
  int pad_top = 0;
  int pad_left = 0;
};

struct Product {
  PackedWeights weights;
  const float* bias;
  Rows x, out;
  Windows windows;
  int is_transposed = 0;
  int adds_to_out = 0;
};
// Past this, a tile's table of sources would not fit its shared memory.
inline constexpr int kMaxTaps = 256;
// A row has the bits that row_product() gives it.
Launch linear_product(const Product& product);
Launch conv_product(const char* kernel, const Product& product, int multiprocessors);

// out = function(rms_norm(x) @ weights.T + bias), for one row.
struct RowProduct {
  PackedWeights weights;
  const float *bias, *x, *norm_weight;
  float* out;
  float eps = 0;
  Pointwise function = Pointwise::same;
  int adds_to_out = 0;
  int unused = 0;
};
Launch row_product(const RowProduct& product);

// A row of `out` for each of `count` windows from `first` on, laid out as a row of the weights is.
struct Unfolding {
  Rows x;
  float* out;
  Windows windows;
  int taps, inputs, depth, first;
  int64_t count;
};
Launch unfold(const Unfolding& unfolding);

struct Lookup {
  PackedWeights table;
  const int32_t* ids;
  Rows out;
  int64_t count;
};
Launch look_up(const Lookup& lookup);

// Moves words. `step` is 0 to repeat the first of each row.
struct Copying {
  Rows from, to;
  int64_t step, rows, columns;
};
Launch copy_words(const char* kernel, const Copying& copying);

// function(x + before) * scale + after.
struct Epilogue {
  Rows before = {}, scale = {}, after = {};
  Pointwise function = Pointwise::same;
  int is_given = 0;
};

struct Mapping {
  Rows x, out;
  Epilogue steps;
  int64_t rows, columns;
};
Launch map_values(const Mapping& mapping);

inline constexpr int kMaxTerms = 6;
struct Combination {
  Rows terms[kMaxTerms], out;
  float factors[kMaxTerms];
  float limit;
  int unused;
  int64_t rows, columns;
};
Launch combine_terms(const Combination& combination);

// Each of `items` has `rows` rows, and in each row `groups` runs of `width` channels.
struct Normalizing {
  Rows x, out;
  const float *weight, *bias;
  Epilogue steps;
  int64_t items;
  int rows, groups, width;
  float eps;
};
Launch normalize_groups(const char* kernel, const Normalizing& normalizing);

struct RmsNormalizing {
  Rows x, out;
  const float* weight;
  int64_t rows;
  int columns;
  float eps;
};
Launch normalize_rms(const RmsNormalizing& normalizing);

struct Softmax {
  Rows x, out;
  int64_t rows, columns;
};
Launch softmax_rows(const Softmax& softmax);

struct Keypoints {
  Rows x, grid;
  float* out;
  int pixels, channels;
};
Launch find_keypoints(const Keypoints& keypoints);

struct Pooling {
  Rows x, out;
  Windows windows;
  int taps, channels;
};
Launch pool_maxima(const Pooling& pooling);

struct Resizing {
  const void* image;
  int64_t row_step, column_step, channel_step;
  // For each output along an axis: its first input, how many it has, and their weights.
  Rows down, across;
  Rows out;
  const float *scale, *shift;
  int height, width, channels, is_u8;
};
Launch resize_image(const Resizing& resizing);

inline constexpr int kMaxConvWidth = 16;
struct CausalConv {
  Rows x, taps, state, out;
  const float* bias;
  int tokens, channels, width;
  Pointwise function;
};
Launch convolve_causally(const CausalConv& conv);

// With a gate, delta goes through softplus first.
struct Scan {
  Rows u, delta, a, b, c, gate, state, out;
  const float* d;
  int64_t tokens;
  int channels, size;
};
Launch scan_tokens(const Scan& scan);

// A row is a token's heads. `tables` has a row for each token, from fill_rope_table().
struct Rotation {
  Rows x, tables, out;
  int64_t tokens, columns;
  int dim, is_interleaved;
};
Launch rotate_pairs(const Rotation& rotation);

// Each array has a row for each sequence, head and token. `seen` has the first key and the end of the keys
// for each sequence and query.
struct Attending {
  Rows q, k, v, seen, out;
  const float* mask;
  int64_t mask_strides[4];
  int batch, heads, key_heads, queries, keys, dim, width;
  float scale, softcap;
  int unused = 0;
};
Launch attend_keys(const Attending& attending);

// Reads `count` floats as fast as the memory gives them, and writes `out` only if their sum is not 0.
struct Reading {
  const float* values;
  float* out;
  int64_t count;
};
Launch read_all(const Reading& reading);

}  // namespace kernlet::cuda

#pragma GCC diagnostic pop
