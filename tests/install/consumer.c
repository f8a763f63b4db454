/* Loads a model through the C ABI, and hears of an error from within the library. */

#include <loadstone/c.h>
#include <stdio.h>

int main(int argc, char** argv) {
  loadstone_error error;
  loadstone_checkpoint* checkpoint = NULL;
  loadstone_model* model = NULL;
  loadstone_tensor* head = NULL;
  loadstone_tensor* absent = NULL;
  loadstone_config config = {.size = sizeof config};
  loadstone_layout layout = {.size = sizeof layout};
  if (argc != 2) return 2;

  if (loadstone_open(argv[1], NULL, &checkpoint, &error) ||
      loadstone_load_model(checkpoint, NULL, &model, &error) ||
      loadstone_model_config(model, &config, &error) ||
      loadstone_model_tensor(model, "lm_head.weight", &head, &error) ||
      loadstone_tensor_layout(head, &layout, &error)) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  const int works =
      config.num_hidden_layers == 2 && layout.shape[0] == config.vocab_size &&
      loadstone_load(checkpoint, "absent", NULL, &absent, NULL) == LOADSTONE_ERROR_TENSOR_NOT_FOUND;
  printf("loadstone %s %s from C\n", loadstone_version(), works ? "works" : "gave a wrong result");

  loadstone_tensor_release(head);
  loadstone_model_release(model);
  loadstone_checkpoint_release(checkpoint);
  return works ? 0 : 1;
}
