#pragma once

#include "backends/backend.h"
#include "core/parallel.h"
#include "loaders/checkpoint.h"

namespace kernlet {

// Checkpoint::load_with(), for a model whose `load` hands its weights to `backend`. `packed` is the
// checkpoint's arena.
inline void load_onto(std::unique_ptr<Backend>& backend, Device device, Arena& packed, Checkpoint& checkpoint,
                      const std::function<void(Checkpoint&)>& load) {
  std::unique_ptr<Backend> wanted = std::move(backend);
  checkpoint.load_with([&](Checkpoint& stored) {
    backend = stored.is_survey() ? cpu_backend(this_thread()) : std::move(wanted);
    load(stored);
  });
  backend->finish();
  // Only the CPU goes on reading the matrices where the host made them.
  if (device != Device::cpu) packed = {};
}

}  // namespace kernlet
