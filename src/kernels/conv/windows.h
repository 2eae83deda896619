#pragma once

// What convolution and pooling share: the output is cut into blocks, and the input that each needs is staged
// in f32, padded and with channels innermost. A window is then read in place, with no im2col.

#include <utility>

#include "core/arithmetic.h"
#include "core/parallel.h"
#include "kernels/conv/arguments.h"
#include "kernels/conv/loops.h"

namespace kernlet {

// Checks a window, and gives its sweep over `inputs`.
Sweep sweep_of(const char* operation, int64_t inputs, int64_t taps, const WindowAxis& axis,
               bool ceil_mode = false);

// cast() on this thread, for views that have been checked.
void convert_here(const ConstView& from, const View& to);

// A view of [batch, channels, length] as one of a single row.
template <class Void>
BasicView<Void> as_images(const BasicView<Void>& view) {
  if (view.rank() == 4) return view;
  return {view.data,
          view.dtype,
          {view.shape[0], view.shape[1], 1, view.shape[2]},
          {view.strides[0], view.strides[1], 0, view.strides[2]}};
}

class WindowBlocks {
 public:
  // Each staged pixel has `depth` floats.
  WindowBlocks(int64_t batch, const std::array<Sweep, 2>& sweeps, int64_t depth);

  int64_t count() const { return counts_[0] * counts_[1] * counts_[2]; }
  // For one thread, and a multiple of a cache line.
  int64_t scratch_bytes() const;
  // How far apart a window's taps lie along each axis.
  int64_t tap_offset(int axis) const {
    return (by_taps_[axis] ? sizes_[axis + 1] : sweeps_[axis].dilation) * pitch(axis);
  }

  // Images, rows and columns of the output.
  struct Place {
    int64_t first[3];
    int64_t size[3];
  };
  Place place(int64_t index) const;

  // Stages the block of `x` [batch, channels, height, width]. It has at most `depth` channels.
  void stage(const ConstView& x, const Place& place, float padding, std::byte* scratch) const;
  Windows windows(const Place& place, std::byte* scratch) const;
  // One for each window, for the caller's own use.
  float* window_floats(std::byte* scratch) const;
  // Writes the sums, whose rows are `width` long, to the block of `out`.
  static void emit(const Windows& windows, int64_t width, const Place& place, const View& out);

 private:
  int64_t windows_in_block() const { return sizes_[0] * sizes_[1] * sizes_[2]; }
  int64_t staged_floats() const;
  // The floats from one staged place to the next.
  int64_t pitch(int axis) const { return axis == 0 ? extents_[1] * depth_ : depth_; }
  void choose_extents();
  // One tap's places along each axis that is staged by taps, and all of them along the others.
  void stage_piece(const ConstView& images, const Place& place, const std::array<int64_t, 2>& tap,
                   float padding, float* staged) const;

  std::array<Sweep, 2> sweeps_;
  // Where a stride or a dilation leaves most of a block's span unread, each tap's places are staged in turn.
  bool by_taps_[2];
  int64_t depth_;
  int64_t totals_[3];
  int64_t sizes_[3];
  int64_t counts_[3];
  int64_t extents_[2];
};

// Each thread's scratch in a caller's workspace.
class WindowScratch {
 public:
  WindowScratch(const char* operation, Workspace workspace, int64_t bytes_each);

  static int64_t workspace_bytes(const char* operation, int64_t bytes_each, int threads);

  int team(const Executor& executor, int64_t bytes, int64_t cycles) const {
    return static_cast<int>(std::min<int64_t>(slots_, team_size_moving(executor, bytes, cycles)));
  }
  std::byte* operator[](int task) const { return first_ + task * bytes_each_; }

 private:
  std::byte* first_;
  int64_t bytes_each_;
  int64_t slots_;
};

}  // namespace kernlet
