#pragma once

// Values pass between the host and the device through pinned memory, which a kernel reads or writes. So they
// are part of the graph, and cost no call of their own.

#include "backends/cuda/buffers.h"
#include "backends/cuda/queue.h"

namespace kernlet::cuda {

void send(const ConstView& from, const Buffer& to, Queue& queue, Executor& executor);
void receive(const Buffer& from, std::span<float> to, Queue& queue);
// For as many ids as Queue::kStagingBytes holds.
const int32_t* stage_ids(std::span<const int32_t> ids, Queue& queue);

// An ImageRecipe's tables, and room for one image, on the device.
class ImageUpload {
 public:
  ImageUpload(const ImageRecipe& recipe, Backend& backend, Queue& queue);

  void send(const ConstView& image, const Buffer& to, Queue& queue, Executor& executor) const;

 private:
  Extent cropped_;
  Buffer image_, down_, across_, scale_, shift_;
};

}  // namespace kernlet::cuda
