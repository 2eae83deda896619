#pragma once

#include <vector>

#include "core/arena.h"
#include "formats/stored_tensor.h"
#include "kernlet/language_model.h"

namespace kernlet {

// Hands out a model's tensors in the shapes that its configuration implies, and keeps track of which
// were taken.
class Checkpoint {
 public:
  Checkpoint(StoredTensors tensors, Arena& arena, const Progress& progress, Executor& executor);

  // Throws unless the tensors fit in memory, with the matrices converted to `format`.
  void require_room(std::optional<Format> format) const;

  bool has(const std::string& name) const { return tensors_.contains(name); }
  const Dims& shape(const std::string& name) const { return find(name).shape; }
  Format format(const std::string& name) const { return *find(name).format; }
  bool same_values(const std::string& a, const std::string& b) const;

  std::vector<float> floats(const std::string& name, const Dims& shape);
  std::vector<float> vector(const std::string& name, int64_t length) { return floats(name, {length}); }
  // Lends `use` a safetensors tensor as it is stored.
  void read(const std::string& name, const Dims& shape, const std::function<void(const ConstView&)>& use);

  // Packs a matrix, [sum of `rows`, columns], as one Weights for each entry of `rows`.
  std::vector<Weights> matrices(const std::string& name, const std::vector<int64_t>& rows, int64_t columns,
                                bool transposed, std::optional<Format> format);
  // The same for each of `count` matrices in one tensor, in order.
  std::vector<Weights> stacked_matrices(const std::string& name, int64_t count,
                                        const std::vector<int64_t>& rows, int64_t columns,
                                        std::optional<Format> format);

  void discard(const std::string& name) { tensors_.erase(name); }
  // Gives those that it took out.
  StoredTensors discard_if(const std::function<bool(const std::string& name)>& unwanted);

  // Calls `load` twice. The first is a survey, whose matrices hold nothing: it finds a missing, misshapen or
  // left-over tensor at once, and not after gigabytes of others have been packed.
  void load_with(const std::function<void(Checkpoint&)>& load);
  bool is_survey() const { return is_survey_; }

  int64_t packed_bytes() const { return packed_bytes_; }

 private:
  const StoredTensor& find(const std::string& name) const;
  StoredTensor take(const std::string& name, const Dims& shape);
  std::vector<Weights> pack_parts(const std::string& name, const StoredTensor& tensor,
                                  const std::vector<int64_t>& rows, bool transposed,
                                  std::optional<Format> format);
  Weights pack(const StoredTensor& tensor, int64_t first_row, int64_t rows, bool transposed, Format format);

  StoredTensors tensors_;
  Arena& arena_;
  const Progress& progress_;
  Executor& executor_;
  bool is_survey_ = false;
  int64_t stored_bytes_ = 0;
  int64_t read_bytes_ = 0;
  int64_t packed_bytes_ = 0;
};

}  // namespace kernlet
