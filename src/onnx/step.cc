#include "onnx/step.h"

#include "core/path.h"
#include "kernlet/copy.h"
#include "kernlet/cpu.h"

namespace kernlet::onnx {

const ConstView& Run::input(int index) const {
  static const ConstView absent;
  return index < input_count() && step_.inputs[index] != kNone ? frame_.slots[step_.inputs[index]].view
                                                               : absent;
}

View Run::output(int index, const Dims& shape) {
  if (!wants(index)) return {};
  const Step::Output& output = step_.outputs[index];
  View view(nullptr, output.dtype, shape, dense_strides(shape));
  const int buffer = leaves_group(index) ? kNone : frame_.buffers.take(bytes_in(view));
  view.data = buffer == kNone ? results_.allocate(output.result, shape) : frame_.buffers.data(buffer);
  frame_.slots[output.value] = {view, buffer};
  return view;
}

View Run::output_by_tokens(const Dims& shape) {
  if (leaves_group(0)) return output(0, shape);
  const View out = permuted(output(0, {shape[0], shape[2], shape[1], shape[3]}), {0, 2, 1, 3});
  frame_.slots[step_.outputs[0].value].view = out;
  return out;
}

View Run::output_in_place(const Dims& shape, int candidates) {
  if (!wants(0) || leaves_group(0)) return output(0, shape);
  const std::span others = std::span(step_.inputs).subspan(candidates);
  for (const int value : std::span(step_.inputs).first(candidates)) {
    if (std::ranges::count(step_.last_uses, value) == 0 || std::ranges::count(others, value) > 0) continue;
    const auto& [view, buffer] = frame_.slots[value];
    if (buffer == kNone || frame_.buffers.holders(buffer) > 1 || view.shape != shape ||
        element_bytes(view.dtype) != element_bytes(step_.outputs[0].dtype) || !is_dense(view))
      continue;
    frame_.buffers.hold(buffer);
    const View out(as_operand(view.data), step_.outputs[0].dtype, shape, dense_strides(shape));
    frame_.slots[step_.outputs[0].value] = {out, buffer};
    return out;
  }
  return output(0, shape);
}

void Run::forward(int index, const ConstView& view) {
  if (!wants(index)) return;
  if (view.dtype != step_.outputs[index].dtype) return cast(view, output(index, view.shape), executor_);
  if (leaves_group(index)) return copy(view, output(index, view.shape), executor_);
  const int buffer = copied_to_ != kNone ? copied_to_ : frame_.slots[step_.inputs[0]].buffer;
  if (buffer != kNone) frame_.buffers.hold(buffer);
  frame_.slots[step_.outputs[index].value] = {view, buffer};
}

Workspace Run::workspace(int64_t bytes) {
  return {frame_.buffers.data(frame_.borrowed.emplace_back(frame_.buffers.take(bytes))),
          static_cast<size_t>(bytes)};
}

View Run::scratch(const Dims& shape, DType dtype) {
  View view(nullptr, dtype, shape, dense_strides(shape));
  view.data = workspace(bytes_in(view)).data();
  return view;
}

ConstView Run::dense(const ConstView& view) {
  if (is_dense(view)) return view;
  const View copied = scratch(view.shape, view.dtype);
  copied_to_ = frame_.borrowed.back();
  copy(view, copied, executor_);
  return copied;
}

ConstView Run::reshape(const ConstView& view, const Dims& shape) {
  if (const std::optional<ConstView> same = reshaped(view, shape)) return *same;
  return {dense(view).data, view.dtype, shape, dense_strides(shape)};
}

void Run::note_path() {
  if (paths_ == nullptr) return;
  if (std::string path = last_path(); !path.empty()) paths_->push_back(std::move(path));
  forget_path();
}

void Run::finish() {
  note_path();
  for (const int buffer : frame_.borrowed) frame_.buffers.release(buffer);
  frame_.borrowed.clear();
  for (const int value : step_.last_uses) {
    if (const int buffer = frame_.slots[value].buffer; buffer != kNone) frame_.buffers.release(buffer);
  }
}

}  // namespace kernlet::onnx
