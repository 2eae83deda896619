#pragma once

#include "loaders/checkpoint.h"

namespace kernlet {

struct VocabularyTables {
  Weights embedding;
  std::optional<Weights> head;  // unless it is the embedding
};

inline VocabularyTables take_vocabulary_tables(Checkpoint& checkpoint, const std::string& embedding,
                                               const std::string& head, bool may_tie, const ModelInfo& info,
                                               std::optional<Format> format) {
  const bool tied = may_tie && (!checkpoint.has(head) || checkpoint.same_values(embedding, head));
  const auto table = [&](const std::string& name) {
    const std::optional<Format> wanted = format == Format::q4_0 ? Format::q8_0 : format;
    return checkpoint.matrices(name, {info.vocab_size}, info.hidden_size, false, wanted).front();
  };
  VocabularyTables tables{table(embedding), tied ? std::nullopt : std::optional(table(head))};
  checkpoint.discard(head);
  return tables;
}

}  // namespace kernlet
