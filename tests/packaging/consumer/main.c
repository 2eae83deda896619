#include <kernlet/c_api.h>
#include <stdio.h>

int main(void) {
  float x[] = {0, 0, 0, 0};
  const int64_t shape[] = {4};
  const kernlet_view view = {x, KERNLET_F32, 1, shape, NULL};
  kernlet_language_model* model = NULL;
  if (kernlet_softmax(&view, -1, &view, NULL) != KERNLET_OK) return 1;
  if (kernlet_language_model_new("missing.gguf", NULL, NULL, NULL, &model) != KERNLET_ERROR) return 1;
  printf("%s %g %s\n", kernlet_version(), x[0], kernlet_last_error());
  return 0;
}
