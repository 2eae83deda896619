#include "models/diffusion/unet.h"

#include "models/policy_values.h"

namespace kernlet {
namespace {

int64_t width_of(const UnetLevel& level) { return level.blocks[1].second.conv.outputs; }

}  // namespace

Unet::Unet(Backend& backend, UnetWeights weights, int64_t horizon, int64_t train_steps)
    : backend_(backend), weights_(std::move(weights)) {
  embed_timesteps(train_steps);
  film_inputs_ = backend_.allocate(kMaxPrepared, weights_.middle.blocks[0].film.matrix.columns);
  condition_ = backend_.allocate(1, film_inputs_.columns - times_.columns);

  const auto levels = std::ssize(weights_.down);
  for (int64_t index = 0; index < levels; ++index) {
    const UnetLevel& level = weights_.down[index];
    const int64_t length = horizon >> index, width = width_of(level);
    joined_.push_back(backend_.allocate(length, 2 * width));
    LevelBuffers& buffers =
        down_.emplace_back(allocate_level(level, length, joined_.back().some_columns(width, width)));
    if (!level.resample.absent()) buffers.resampled = backend_.allocate(length / 2, width);
  }
  const auto from_below = [&](int64_t index) {
    return joined_[index].some_columns(0, joined_[index].columns / 2);
  };
  middle_ = allocate_level(weights_.middle, joined_.back().rows, from_below(levels - 1));
  for (int64_t index = levels - 1; index > 0; --index) {
    const UnetLevel& level = weights_.up[levels - 1 - index];
    const int64_t length = horizon >> index;
    up_.emplace_back(allocate_level(level, length, backend_.allocate(length, width_of(level)))).resampled =
        from_below(index - 1);
  }
  last_ = backend_.allocate(horizon, weights_.last.conv.outputs);
  out_ = backend_.allocate(horizon, weights_.out.outputs);
}

void Unet::embed_timesteps(int64_t train_steps) {
  const int64_t width = weights_.time_in.matrix.columns;
  const Sinusoid sinusoid(width / 2, width / 2 - 1);
  std::vector<float> table(train_steps * width);
  for (int64_t step = 0; step < train_steps; ++step)
    sinusoid.fill(static_cast<float>(step), &table[step * width]);
  times_ = backend_.constant({table.data(), {train_steps, width}});
  const Buffer inner = backend_.allocate(train_steps, weights_.time_in.matrix.rows);
  backend_.linear(times_, weights_.time_in.matrix, {.bias = weights_.time_in.bias}, inner);
  backend_.activate(inner, {Function::mish}, inner);
  backend_.linear(inner, weights_.time_out.matrix, {.bias = weights_.time_out.bias}, times_);
  backend_.activate(times_, {Function::mish}, times_);
}

Unet::LevelBuffers Unet::allocate_level(const UnetLevel& level, int64_t length, const Buffer& out) {
  LevelBuffers buffers;
  for (int index = 0; index < 2; ++index) {
    const UnetBlock& block = level.blocks[index];
    const auto rows = [&] { return backend_.allocate(length, width_of(level)); };
    buffers.blocks[index] = {backend_.allocate(kMaxPrepared, block.film.matrix.rows), rows(),
                             block.shortcut.absent() ? Buffer{} : rows(), index == 1 ? out : rows()};
    backend_.reserve(block.film.matrix, kMaxPrepared);
  }
  return buffers;
}

void Unet::prepare(std::span<const float> condition, std::span<const int64_t> timesteps) {
  const int64_t count = std::ssize(timesteps);
  const Buffer inputs = film_inputs_.some_rows(0, count);
  backend_.upload_floats(condition, condition_);
  backend_.activate(condition_, {Function::mish}, condition_);
  backend_.copy(condition_.repeated(count), inputs.some_columns(times_.columns, condition_.columns));
  for (int64_t row = 0; row < count; ++row)
    backend_.copy(times_.row(timesteps[row]), inputs.row(row).some_columns(0, times_.columns));

  const auto project = [&](const UnetLevel& level, const LevelBuffers& buffers) {
    for (int index = 0; index < 2; ++index) {
      const DeviceLinear& film = level.blocks[index].film;
      backend_.linear(inputs, film.matrix, {.bias = film.bias},
                      buffers.blocks[index].film.some_rows(0, count));
    }
  };
  for (size_t index = 0; index < down_.size(); ++index) project(weights_.down[index], down_[index]);
  project(weights_.middle, middle_);
  for (size_t index = 0; index < up_.size(); ++index) project(weights_.up[index], up_[index]);
}

void Unet::run_conv(const NormedConv& layer, const Buffer& x, const Buffer& out) {
  backend_.convolve(x, {1, x.rows}, layer.conv, out);
  backend_.group_norm(out, layer.norm, out);
}

Buffer Unet::run_level(const UnetLevel& level, const LevelBuffers& buffers, Buffer x, int64_t prepared) {
  const int64_t width = width_of(level);
  for (int index = 0; index < 2; ++index) {
    const UnetBlock& block = level.blocks[index];
    const auto& [films, inner, shortcut, out] = buffers.blocks[index];
    const Buffer film = films.row(prepared);
    run_conv(block.first, x, inner);
    backend_.activate(inner,
                      {.function = Function::mish,
                       .scale = film.columns > width ? film.some_columns(0, width) : Buffer{},
                       .after = film.some_columns(film.columns - width, width)},
                      inner);
    run_conv(block.second, inner, out);
    if (!shortcut.absent()) backend_.convolve(x, {1, x.rows}, block.shortcut, shortcut);
    backend_.activate(out, {.function = Function::mish, .after = shortcut.absent() ? x : shortcut}, out);
    x = out;
  }
  if (level.resample.absent()) return x;
  backend_.convolve(x, {1, x.rows}, level.resample, buffers.resampled);
  return buffers.resampled;
}

Buffer Unet::run(const Buffer& x, int64_t prepared) {
  Buffer current = x;
  for (size_t index = 0; index < down_.size(); ++index)
    current = run_level(weights_.down[index], down_[index], current, prepared);
  current = run_level(weights_.middle, middle_, current, prepared);
  for (size_t index = 0; index < up_.size(); ++index)
    current = run_level(weights_.up[index], up_[index], joined_[up_.size() - index], prepared);
  run_conv(weights_.last, current, last_);
  backend_.activate(last_, {Function::mish}, last_);
  backend_.convolve(last_, {1, last_.rows}, weights_.out, out_);
  return out_;
}

}  // namespace kernlet
