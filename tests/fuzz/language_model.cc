#include "kernlet/language_model.h"

#include "input.h"

// The first byte chooses the options.
void kernlet::fuzz::run(std::string_view input) {
  if (input.empty()) return;
  const auto choice = static_cast<unsigned char>(input.front());
  const std::optional<Format> formats[] = {{}, Format::q8_0, Format::q4_0, Format::bf16};
  const std::filesystem::path first = as_folder(input);
  const LanguageModel model(first.extension() == ".gguf" ? first : first.parent_path(),
                            {formats[choice % 4], Precision::exact, {}});

  Session session = model.session({3, static_cast<KvType>(choice / 4 % 3)});
  const int32_t ids[] = {0, static_cast<int32_t>(model.info().vocab_size - 1)};
  std::vector<float> logits(model.info().vocab_size);
  session.feed(ids, logits);
  model.step(std::array{&session}, std::span(ids).first(1), logits);
}
