// Continues a list of token ids greedily: example_generate MODEL ID...

#include <iostream>
#include <string>
#include <vector>

#include "kernlet/language_model.h"
#include "kernlet/sampler.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: example_generate MODEL ID...\n";
    return 2;
  }
  try {
    const kernlet::LanguageModel model(argv[1]);
    kernlet::Session session = model.session();
    kernlet::Sampler sampler(model.info().vocab_size, {});
    std::vector<float> logits(model.info().vocab_size);

    std::vector<int32_t> ids;
    for (int index = 2; index < argc; ++index) ids.push_back(std::stoi(argv[index]));
    for (int step = 0; step < 16; ++step) {
      session.feed(ids, logits);
      ids.assign(1, sampler.sample(logits));
      std::cout << ids[0] << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
