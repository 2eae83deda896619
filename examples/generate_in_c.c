/* Continues a list of token ids greedily, through the C API: example_generate_in_c MODEL ID... */

#include <kernlet/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kernlet_status status) {
  if (status == KERNLET_OK) return;
  fprintf(stderr, "%s\n", kernlet_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: example_generate_in_c MODEL ID...\n");
    return 2;
  }
  kernlet_language_model* model;
  kernlet_model_info info;
  kernlet_session* session;
  kernlet_sampler* sampler;
  check(kernlet_language_model_new(argv[1], NULL, NULL, NULL, &model));
  check(kernlet_language_model_info(model, &info));
  check(kernlet_session_new(model, 0, "f16", NULL, &session));
  check(kernlet_sampler_new(info.vocab_size, NULL, &sampler));

  float* logits = malloc(info.vocab_size * sizeof(float));
  int32_t* ids = malloc(argc * sizeof(int32_t));
  if (logits == NULL || ids == NULL) exit(1);
  int64_t count = 0;
  for (int index = 2; index < argc; ++index) ids[count++] = (int32_t)strtol(argv[index], NULL, 10);
  for (int step = 0; step < 16; ++step, count = 1) {
    check(kernlet_session_feed(session, ids, count, logits, info.vocab_size, NULL));
    check(kernlet_sampler_sample(sampler, logits, info.vocab_size, &ids[0]));
    printf("%d\n", (int)ids[0]);
  }

  free(ids);
  free(logits);
  kernlet_sampler_free(sampler);
  kernlet_session_free(session);
  kernlet_language_model_free(model);
  return 0;
}
