#include "loaders/checkpoint.h"

#include <cstring>
#include <numeric>

#include "core/require_memory.h"
#include "kernels/linear/layout.h"
#include "kernels/linear/packing.h"
#include "kernels/quant/format.h"

namespace kernlet {
namespace {

// The source is released this much at a time, which bounds what loading adds to peak memory.
constexpr int64_t kSliceBytes = int64_t{8} << 20;

}  // namespace

Checkpoint::Checkpoint(StoredTensors tensors, Arena& arena, const Progress& progress, Executor& executor)
    : tensors_(std::move(tensors)), arena_(arena), progress_(progress), executor_(executor) {
  for (const auto& entry : tensors_) stored_bytes_ += std::ssize(entry.second.bytes);
}

void Checkpoint::require_room(std::optional<Format> format) const {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors_) {
    if (!tensor.format) continue;
    const FormatInfo& kept = info(tensor.shape.rank() < 2 ? Format::f32 : format.value_or(*tensor.format));
    bytes += ceil_div(tensor.shape.product(), kept.block_values) * kept.block_bytes;
  }
  require_memory(bytes, "the model", "choose a smaller file, or narrower weights such as q4_0");
}

const StoredTensor& Checkpoint::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  require(found != tensors_.end(), "tensor '", name, "' is missing");
  if (!found->second.format) {
    fail("tensor '", name, "' has the unsupported format ", found->second.type_name, "; expected one of ",
         join(weight_formats(), [](Format format) { return kernlet::name(format); }));
  }
  return found->second;
}

StoredTensor Checkpoint::take(const std::string& name, const Dims& shape) {
  require(find(name).shape == shape, "tensor '", name, "' has shape ", find(name).shape,
          "; the configuration implies ", shape);
  return std::move(tensors_.extract(name).mapped());
}

bool Checkpoint::same_values(const std::string& a, const std::string& b) const {
  const StoredTensor &first = find(a), &second = find(b);
  bool same = first.format == second.format && first.shape == second.shape;
  if (is_survey_) return same;
  for (size_t offset = 0; same && offset < first.bytes.size(); offset += kSliceBytes) {
    const size_t size = std::min<size_t>(kSliceBytes, first.bytes.size() - offset);
    same = std::memcmp(&first.bytes[offset], &second.bytes[offset], size) == 0;
    for (const StoredTensor* tensor : {&first, &second})
      tensor->file->release(tensor->bytes.subspan(offset, size));
  }
  return same;
}

std::vector<float> Checkpoint::floats(const std::string& name, const Dims& shape) {
  const StoredTensor tensor = take(name, shape);
  std::vector<float> values(shape.product());
  if (is_survey_) return values;
  dequantize(tensor.bytes, *tensor.format, View(values.data(), {std::ssize(values)}), executor_);
  tensor.file->release(tensor.bytes);
  return values;
}

void Checkpoint::read(const std::string& name, const Dims& shape,
                      const std::function<void(const ConstView&)>& use) {
  const StoredTensor tensor = take(name, shape);
  concerning("tensor '" + name + "'", [&] {
    use({tensor.bytes.data(), dtype_of(*tensor.format), shape, dense_strides(shape)});
  });
  tensor.file->release(tensor.bytes);
}

StoredTensors Checkpoint::discard_if(const std::function<bool(const std::string&)>& unwanted) {
  StoredTensors taken;
  for (auto entry = tensors_.begin(); entry != tensors_.end();) {
    const auto current = entry++;
    if (unwanted(current->first)) taken.insert(tensors_.extract(current));
  }
  return taken;
}

Weights Checkpoint::pack(const StoredTensor& tensor, int64_t first_row, int64_t rows, bool transposed,
                         Format format) {
  const Format stored = *tensor.format;
  const int64_t columns = tensor.shape[transposed ? 0 : 1], stride = row_bytes(stored, columns);
  if (format != stored) require_quantizable("weights", format);
  const std::span<std::byte> storage = arena_.allocate(Weights::storage_bytes(format, rows, columns));
  Weights weights = PackedAccess::allocate(format, rows, columns, storage);
  packed_bytes_ += std::ssize(storage);
  if (is_survey_) return weights;

  WeightSource source{&tensor.bytes[first_row * stride], stored};
  if (transposed) {
    const DType dtype = dtype_of(stored);
    source = {
        .matrix = {
            &tensor.bytes[first_row * element_bytes(dtype)], dtype, {rows, columns}, {1, tensor.shape[1]}}};
  }
  // At least a few bands for each thread.
  const int64_t slice =
      round_up(larger(kSliceBytes / stride, int64_t{2} * kBandRows * executor_.width()), kBandRows);
  for (int64_t begin = 0; begin < rows; begin += slice) {
    const int64_t end = smaller(begin + slice, rows);
    pack_rows(source, begin, end, weights, executor_);
    tensor.file->release(transposed
                             ? tensor.bytes
                             : tensor.bytes.subspan((first_row + begin) * stride, (end - begin) * stride));
    read_bytes_ += (end - begin) * stride;
    if (progress_) progress_(static_cast<double>(read_bytes_) / static_cast<double>(stored_bytes_));
  }
  return weights;
}

std::vector<Weights> Checkpoint::matrices(const std::string& name, const std::vector<int64_t>& rows,
                                          int64_t columns, bool transposed, std::optional<Format> format) {
  const int64_t total = std::accumulate(rows.begin(), rows.end(), int64_t{0});
  return pack_parts(name, take(name, transposed ? Dims{columns, total} : Dims{total, columns}), rows,
                    transposed, format);
}

std::vector<Weights> Checkpoint::stacked_matrices(const std::string& name, int64_t count,
                                                  const std::vector<int64_t>& rows, int64_t columns,
                                                  std::optional<Format> format) {
  const int64_t total = std::accumulate(rows.begin(), rows.end(), int64_t{0});
  StoredTensor tensor = take(name, {count, total, columns});
  tensor.shape = {count * total, columns};
  std::vector<int64_t> all_rows;
  for (int64_t index = 0; index < count; ++index) all_rows.insert(all_rows.end(), rows.begin(), rows.end());
  return pack_parts(name, tensor, all_rows, false, format);
}

std::vector<Weights> Checkpoint::pack_parts(const std::string& name, const StoredTensor& tensor,
                                            const std::vector<int64_t>& rows, bool transposed,
                                            std::optional<Format> format) {
  return concerning("tensor '" + name + "'", [&] {
    std::vector<Weights> parts;
    int64_t first = 0;
    for (const int64_t count : rows) {
      parts.push_back(pack(tensor, first, count, transposed, format.value_or(*tensor.format)));
      first += count;
    }
    return parts;
  });
}

void Checkpoint::load_with(const std::function<void(Checkpoint&)>& load) {
  {
    Arena untouched;
    Checkpoint survey(tensors_, untouched, progress_, executor_);
    survey.is_survey_ = true;
    load(survey);
    // It stands for some feature that would be ignored.
    if (const StoredTensors& left = survey.tensors_; !left.empty()) {
      fail("unsupported tensor '", printable(left.begin()->first), "'",
           left.size() > 1 ? text_of(" and ", left.size() - 1, " more") : "",
           ": the configuration gives it no place in the model");
    }
    // Padding can make small matrices many times their stored size.
    require_memory(survey.packed_bytes_, "the model", "choose a smaller file, or narrower weights");
  }
  load(*this);
}

}  // namespace kernlet
