#include "core/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/arithmetic.h"

namespace kernlet {
namespace {

struct Extent {
  int64_t first;  // the lowest address
  int64_t last;
};

Extent extent_of(const ConstView& view) {
  const auto address = static_cast<int64_t>(reinterpret_cast<uintptr_t>(view.data));
  const int64_t size = element_bytes(view.dtype);
  Extent extent{address, address + size - 1};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t reach = (view.shape[axis] - 1) * view.strides[axis] * size;
    (reach < 0 ? extent.first : extent.last) += reach;
  }
  return extent;
}

// Counting one view up from its first byte and the other down from its last, they meet if steps along
// their axes can add up to the distance between those bytes.
class Meeting {
 public:
  Meeting(const ConstView& a, const ConstView& b) {
    for (const ConstView* view : {&a, &b}) {
      const int64_t size = element_bytes(view->dtype);
      slack_ += size - 1;
      for (int axis = 0; axis < view->rank(); ++axis)
        add(std::abs(view->strides[axis]) * size, view->shape[axis] - 1);
    }
    std::sort(steps_, steps_ + count_, [](const Step& x, const Step& y) { return x.bytes > y.bytes; });
    for (int i = count_ - 1; i >= 0; --i) {
      steps_[i].reach = steps_[i].bytes * steps_[i].most + steps_[i + 1].reach;
      steps_[i].divisor = std::gcd(steps_[i].bytes, steps_[i + 1].divisor);
    }
  }

  bool covers(int64_t distance, int first = 0) {
    if (first == count_) return distance <= slack_;
    const Step& step = steps_[first];
    if (distance % step.divisor > slack_) return false;
    const int64_t fewest = ceil_div(larger(0, distance - slack_ - steps_[first + 1].reach), step.bytes);
    for (int64_t taken = fewest; taken <= smaller(step.most, distance / step.bytes); ++taken) {
      if (--tries_left_ < 0 || covers(distance - taken * step.bytes, first + 1)) return true;
    }
    return false;
  }

 private:
  struct Step {
    int64_t bytes;
    int64_t most;
    // Of this step and the smaller ones together.
    int64_t reach;
    int64_t divisor;
  };

  void add(int64_t bytes, int64_t most) {
    if (bytes == 0 || most == 0) return;
    Step* same = std::find_if(steps_, steps_ + count_, [&](const Step& step) { return step.bytes == bytes; });
    if (same == steps_ + count_) ++count_;
    same->bytes = bytes;
    same->most += most;
  }

  Step steps_[2 * kMaxRank + 1] = {};
  int count_ = 0;
  int64_t slack_ = 0;  // the bytes within an element
  int64_t tries_left_ = 1 << 20;
};

}  // namespace

bool may_overlap(const ConstView& a, const ConstView& b) {
  if (a.shape.product() == 0 || b.shape.product() == 0) return false;
  const Extent of_a = extent_of(a), of_b = extent_of(b);
  if (of_a.last < of_b.first || of_b.last < of_a.first) return false;
  return Meeting(a, b).covers(of_b.last - of_a.first);
}

}  // namespace kernlet
