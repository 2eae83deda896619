// The reference of a copy is numbers_of(), which reads a view one element at a time.

#include "kernels/common/views.h"
#include "kernels/registry/registry.h"
#include "kernlet/copy.h"

namespace kernlet {
namespace {

// One of each size.
DType draw_type(Inputs& inputs) {
  constexpr DType kTypes[] = {DType::f32, DType::u8, DType::f16, DType::f64};
  return kTypes[inputs.unless_timed(inputs.between(0, 3), 0)];
}

int64_t draw_size(Inputs& inputs) { return inputs.between(1, inputs.one_in(2) ? 4 : 200); }

Trial copy_trial(Inputs& inputs) {
  const Dims shape{inputs.unless_timed(inputs.between(1, 3), 1), inputs.m(draw_size(inputs)),
                   inputs.k(draw_size(inputs))};
  const DType dtype = draw_type(inputs);
  View x;
  if (inputs.one_in(2)) {
    x = inputs.values({shape[0], shape[2], shape[1]}, dtype);
    x = {x.data, dtype, shape, {x.strides[0], x.strides[2], x.strides[1]}};
  } else {
    x = inputs.values(inputs.broadcasting_to(shape), dtype);
  }
  const View out = inputs.output(shape, dtype);
  return {[=](Executor& executor) { copy(x, out, executor); }, [=] { return numbers_of(out); },
          [=] { return numbers_of(x, shape); }};
}

Trial parts_trial(Inputs& inputs, bool splits) {
  const DType dtype = draw_type(inputs);
  const int64_t rows = inputs.m(inputs.between(1, inputs.one_in(6) ? 20000 : 200));
  const bool are_single = inputs.one_in(2);
  std::vector<View> parts(inputs.unless_timed(inputs.between(1, 4), 4));
  int64_t width = 0;
  for (View& part : parts) {
    const Dims shape{rows, inputs.k(are_single ? 1 : inputs.between(0, rows > 200 ? 3 : 40))};
    part = splits ? inputs.output(shape, dtype) : inputs.values(shape, dtype);
    width += shape[1];
  }
  const View whole = splits ? inputs.values({rows, width}, dtype) : inputs.output({rows, width}, dtype);
  const std::vector<ConstView> read_only(parts.begin(), parts.end());
  const std::function<Numbers()> of_whole = [=] { return numbers_of(whole); }, of_parts = [=] {
    Numbers joined;
    for (int64_t row = 0; row < rows; ++row) {
      for (const View& part : parts)
        std::ranges::copy(numbers_of(slice(part, 0, row, 1)), std::back_inserter(joined));
    }
    return joined;
  };
  return {[=](Executor& executor) {
            splits ? split(whole, 1, parts, executor) : concat(read_only, 1, whole, executor);
          },
          splits ? of_parts : of_whole, splits ? of_whole : of_parts};
}

}  // namespace

void list_copy_kernels(KernelList& kernels) {
  kernels.push_back({"copy", 0, copy_trial});
  kernels.push_back({"split", 0, [](Inputs& inputs) { return parts_trial(inputs, true); }});
  kernels.push_back({"concat", 0, [](Inputs& inputs) { return parts_trial(inputs, false); }});
}

}  // namespace kernlet
