#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cuda/stream.h"

namespace kernlet::cuda {

// The longest run that is replayed as one graph. PushT's 100 steps of DDPM are about 6500.
inline constexpr size_t kMaxLaunches = 8192;

// The graphs of the most recent runs. One serves any run of the same kernels, by taking new arguments.
class Graphs {
 public:
  Graphs();

  void launch(std::span<const Launch> launches, Stream& stream);

 private:
  struct Graph {
    std::vector<Launch> launches;
    std::vector<cudaGraphNode_t> nodes;
    Owned<cudaGraph_t, cudaGraphDestroy> captured;
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
    int64_t last_use = 0;

    bool serves(std::span<const Launch> wanted) const;
    void build(std::span<const Launch> wanted, Stream& stream);
    void update(std::span<const Launch> wanted);
  };

  // A policy needs one for each camera and one for each kind of sample.
  std::array<Graph, 16> graphs_;
  int64_t uses_ = 0;
};

// Runs the launches one at a time, and adds them to the open census.
void run_for_census(std::span<const Launch> launches, Stream& stream);

}  // namespace kernlet::cuda
