// Runs a Diffusion Policy at a fixed rate, and prints the ticks that miss their deadline:
// example_control_loop FOLDER HERTZ TICKS

#include <chrono>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "kernlet/diffusion_policy.h"

namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

void run(const char* folder, double hertz, int ticks) {
  kernlet::DiffusionPolicy policy(folder, {kernlet::DType::bf16});

  // A robot's drivers would fill these buffers. Here every camera sees grey, and every joint is at 0.
  std::vector<std::vector<uint8_t>> images;
  std::vector<std::vector<float>> vectors;
  std::vector<kernlet::Observed> observation;
  for (const auto& [key, shape, other_keys] : policy.info().inputs) {
    if (shape.rank() == 3) {
      observation.push_back(
          {key, {images.emplace_back(shape.product(), 128).data(), {shape[1], shape[2], shape[0]}}});
    } else {
      observation.push_back({key, {vectors.emplace_back(shape[0]).data(), shape}});
    }
  }
  std::vector<float> action(policy.info().action_size);

  const auto period = std::chrono::duration_cast<Clock::duration>(Milliseconds(1000 / hertz));
  int misses = 0;
  Clock::time_point deadline = Clock::now();
  for (int tick = 0; tick < ticks; ++tick) {
    std::this_thread::sleep_until(deadline);
    deadline += period;
    policy.act(observation, action, {.steps = 10, .scheduler = kernlet::Scheduler::ddim});
    if (const Clock::time_point now = Clock::now(); now > deadline) {
      std::cout << "tick " << tick << " was " << Milliseconds(now - deadline).count() << " ms late\n";
      ++misses;
      // Catching up would send a burst of actions.
      deadline = now;
    }
  }
  std::cout << ticks << " ticks at " << hertz << " Hz: " << misses << " missed\n";
}

}  // namespace

int main(int argc, char** argv) {
  const double hertz = argc == 4 ? std::strtod(argv[2], nullptr) : 0;
  if (!(hertz >= 1e-3)) {
    std::cerr << "usage: example_control_loop FOLDER HERTZ TICKS\n";
    return 2;
  }
  try {
    run(argv[1], hertz, std::stoi(argv[3]));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
