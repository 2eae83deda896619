#include <kernlet/kernels.h>
#include <kernlet/language_model.h>

#include <iostream>

int main() {
  float x[] = {0, 0, 0, 0};
  kernlet::ThreadPool pool(2);
  kernlet::softmax({x, {4}}, -1, {x, {4}}, pool);
  try {
    const kernlet::LanguageModel model("missing.gguf");
  } catch (const kernlet::Error& error) {
    std::cout << KERNLET_VERSION << ' ' << x[0] << ' ' << error.what() << '\n';
  }
}
