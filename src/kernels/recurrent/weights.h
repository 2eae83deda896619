#pragma once

#include "kernels/matmul/matrix.h"
#include "kernels/recurrent/loops.h"

namespace kernlet {

// RecurrentWeights as the driver reads them: two constant matrices and a bias, with their columns in tiles
// that each hold all the gates of some units.
struct PackedRecurrent {
  PackedRecurrent(Cell cell, int64_t input_count, int64_t hidden_count)
      : inputs(input_count),
        hidden(hidden_count),
        gates(cell == Cell::lstm ? 4 : 1),
        tile_units(kGateColumns / gates),
        tiles(ceil_div(hidden, tile_units)) {}
  explicit PackedRecurrent(const RecurrentWeights& weights)
      : PackedRecurrent(weights.cell_, weights.inputs_, weights.hidden_) {
    data = reinterpret_cast<float*>(weights.data_.get());
  }

  int64_t floats() const { return tiles * kGateColumns * (inputs + hidden + 1); }
  float* of_input(int64_t tile) const { return data + tile * kGateColumns * inputs; }
  float* of_hidden(int64_t tile) const { return of_input(tiles) + tile * kGateColumns * hidden; }
  float* bias(int64_t tile) const { return of_hidden(tiles) + tile * kGateColumns; }

  float* data = nullptr;
  int64_t inputs;
  int64_t hidden;
  int64_t gates;
  int64_t tile_units;
  int64_t tiles;
};

}  // namespace kernlet
