#pragma once

#include <memory>
#include <optional>
#include <span>

#include "kernlet/quant.h"

namespace kernlet {

/// `fast` permits instructions whose bits differ between CPUs or batches. On a CPU that is the bf16 dot
/// instruction, for bf16 weights: it rounds the input to bf16, and its bits do not depend on the batch.
enum class Precision : uint8_t { exact, fast };

/// A matrix [out, in], packed once for linear() and embedding(). Immutable; copies share memory.
///
/// Packing goes into `storage` if any is lent, which must outlive the weights, else into new memory.
class KERNLET_API Weights {
 public:
  Weights() = default;

  /// Converts or quantizes `matrix` to `format`, by default its own type.
  explicit Weights(const ConstView& matrix, std::optional<Format> format = {},
                   std::span<std::byte> storage = {}, Executor& executor = default_executor());

  /// From rows as GGML stores them.
  static Weights from_blocks(std::span<const std::byte> blocks, Format format, int64_t rows, int64_t columns,
                             std::span<std::byte> storage = {}, Executor& executor = default_executor());

  static int64_t storage_bytes(Format format, int64_t rows, int64_t columns);

  Format format() const { return format_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }

 private:
  friend class PackedAccess;

  std::shared_ptr<std::byte> data_;
  Format format_ = Format::f32;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

/// Enough for up to `tokens` tokens on `threads` threads. With less, fewer threads are used.
KERNLET_API int64_t linear_workspace_bytes(const Weights& weights, int64_t tokens, int threads);

/// out = x @ weights.T + bias, for x [tokens, in] and out [tokens, out]. `bias` is [out], or {}.
KERNLET_API void linear(const ConstView& x, const Weights& weights, const ConstView& bias, const View& out,
                        Workspace workspace, Precision precision = Precision::exact,
                        Executor& executor = default_executor());

/// out[i] = row ids[i] of `table`.
KERNLET_API void embedding(std::span<const int32_t> ids, const Weights& table, const View& out,
                           Executor& executor = default_executor());

}  // namespace kernlet
