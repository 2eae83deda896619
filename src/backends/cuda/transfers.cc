#include "backends/cuda/transfers.h"

#include "backends/cuda/host/census.h"
#include "backends/resize.h"
#include "core/arithmetic.h"
#include "kernels/common/views.h"
#include "kernlet/copy.h"

namespace kernlet::cuda {
namespace {

constexpr int64_t kStagedFloats = Queue::kStagingBytes / 4;

// Calls move(first row, first column, piece) for pieces that each fit the staging.
template <class Move>
void for_each_piece(const Buffer& buffer, const Move& move) {
  if (buffer.columns == 0) return;
  const int64_t columns = smaller(buffer.columns, kStagedFloats), rows = kStagedFloats / columns;
  for (int64_t row = 0; row < buffer.rows; row += rows) {
    for (int64_t column = 0; column < buffer.columns; column += columns) {
      move(row, column,
           buffer.some_rows(row, smaller(rows, buffer.rows - row))
               .some_columns(column, smaller(columns, buffer.columns - column)));
    }
  }
}

void convert(const ConstView& from, const View& to, Executor& executor) {
  (from.dtype == to.dtype ? kernlet::copy : kernlet::cast)(from, to, executor);
}

Buffer table_of(const std::vector<ResizeTaps>& all, Backend& backend) {
  int64_t width = 0;
  for (const ResizeTaps& taps : all) width = larger(width, 2 + std::ssize(taps.weights));
  std::vector<float> table;
  for (const ResizeTaps& taps : all) {
    table.insert(table.end(), {static_cast<float>(taps.first), static_cast<float>(taps.weights.size())});
    table.insert(table.end(), taps.weights.begin(), taps.weights.end());
    table.resize(round_up(std::ssize(table), width));
  }
  return backend.constant({table.data(), {std::ssize(all), width}});
}

}  // namespace

void send(const ConstView& from, const Buffer& to, Queue& queue, Executor& executor) {
  const ConstView whole = broadcast_view(from, {to.rows, to.columns});
  for_each_piece(to, [&](int64_t row, int64_t column, const Buffer& piece) {
    // What repeats is sent once.
    const int64_t rows = whole.strides[0] == 0 ? 1 : piece.rows,
                  columns = whole.strides[1] == 0 ? 1 : piece.columns;
    const Buffer staged = dense_buffer(queue.stage(4 * rows * columns), rows, columns);
    convert(slice(slice(whole, 0, row, rows), 1, column, columns), {first_of(staged), {rows, columns}},
            executor);
    queue.add(
        copy_words("upload", {rows_of(staged), rows_of(piece), columns > 1, piece.rows, piece.columns}));
    counters().bytes_in += 4 * rows * columns;
  });
}

void receive(const Buffer& from, std::span<float> to, Queue& queue) {
  for_each_piece(from, [&](int64_t row, int64_t column, const Buffer& piece) {
    const int64_t count = piece.rows * piece.columns;
    const Buffer staged = dense_buffer(queue.stage(4 * count), piece.rows, piece.columns);
    queue.add_minor(copy_words("download", {rows_of(piece), rows_of(staged), 1, piece.rows, piece.columns}));
    queue.finish();
    std::copy_n(first_of(staged), count, &to[row * from.columns + column]);
    counters().bytes_out += 4 * count;
  });
}

const int32_t* stage_ids(std::span<const int32_t> ids, Queue& queue) {
  auto* staged = reinterpret_cast<int32_t*>(queue.stage(4 * std::ssize(ids)));
  std::ranges::copy(ids, staged);
  counters().bytes_in += 4 * std::ssize(ids);
  return staged;
}

ImageUpload::ImageUpload(const ImageRecipe& recipe, Backend& backend, Queue& queue)
    : cropped_(recipe.cropped),
      image_(backend.allocate(1, recipe.given.pixels() * std::ssize(recipe.scale))),
      down_(table_of(taps_down(recipe), backend)),
      across_(table_of(taps_across(recipe), backend)),
      scale_(backend.constant({recipe.scale.data(), {std::ssize(recipe.scale)}})),
      shift_(backend.constant({recipe.shift.data(), {std::ssize(recipe.shift)}})) {
  queue.reserve_staging(4 * image_.columns + Queue::kStagingBytes);
}

void ImageUpload::send(const ConstView& image, const Buffer& to, Queue& queue, Executor& executor) const {
  const int64_t words = ceil_div(bytes_in(image), 4), width = image.shape[1];
  // Each type keeps the layout that it usually comes in, so that the host only copies.
  const Dims strides =
      image.dtype == DType::u8 ? dense_strides(image.shape) : Dims{width, 1, image.shape[0] * width};
  const Buffer staged = dense_buffer(queue.stage(4 * words), 1, words);
  kernlet::copy(image, {first_of(staged), image.dtype, image.shape, strides}, executor);
  queue.add(copy_words("upload", {rows_of(staged), rows_of(image_), 1, 1, words}));
  queue.add(
      resize_image({first_of(image_), strides[0], strides[1], strides[2], rows_of(down_), rows_of(across_),
                    rows_of(to), first_of(scale_), first_of(shift_), narrow(cropped_.height),
                    narrow(cropped_.width), narrow(to.columns), image.dtype == DType::u8}));
  counters().bytes_in += bytes_in(image);
}

}  // namespace kernlet::cuda
