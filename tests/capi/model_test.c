/* Models by role, as a C99 program uses them. It writes them in a temporary folder. */

#include <stdarg.h>

#include "checks.h"

enum { VOCABULARY = 50, HIDDEN = 32, MLP = 96, QUERIES = 48, KEYS = 16, HEAD = 8, LAYERS = 11 };
enum { EXPERTS = 12, EXPERT_MLP = 20, POSITIONS = 40, TOKEN_TYPES = 3, MOST_TENSORS = 512 };
enum { NONE = LOADSTONE_NO_INDEX };

#define SIZES \
  "\"vocab_size\":50,\"hidden_size\":32,\"intermediate_size\":96,\"num_hidden_layers\":11,"
#define DECODER SIZES "\"num_attention_heads\":6,\"num_key_value_heads\":2,\"head_dim\":8,"
#define TIED_LLAMA "{" DECODER "\"model_type\":\"llama\",\"tie_word_embeddings\":true}"
#define QWEN3_MOE \
  "{" DECODER "\"model_type\":\"qwen3_moe\",\"num_experts\":12,\"moe_intermediate_size\":20}"
#define BERT                                                                          \
  "{" SIZES                                                                           \
  "\"model_type\":\"bert\",\"num_attention_heads\":4,\"max_position_embeddings\":40," \
  "\"type_vocab_size\":3}"

/* These are the tensors of the model that is being written. */
static char names[MOST_TENSORS][80];
static loadstone_tensor* tensors[MOST_TENSORS];
static size_t tensor_count;

/* The name seeds a tensor's random values, so a test can tell which tensor it was given. */
static float value_at(const char* name, int64_t index) {
  uint32_t hash = (uint32_t)index;
  for (; *name != 0; ++name) hash = (hash ^ (unsigned char)*name) * 16777619U;
  return (float)(hash >> 8) / (1 << 24);
}

static loadstone_layout layout_of(const loadstone_tensor* tensor) {
  loadstone_layout layout = SIZED(loadstone_layout);
  OK(loadstone_tensor_layout(tensor, &layout, &error));
  return layout;
}

/* With no columns it adds a vector. */
static void add(int64_t rows, int64_t columns, const char* format, ...) {
  const int64_t shape[] = {rows, columns};
  const loadstone_device cpu = {LOADSTONE_DEVICE_CPU, 0};
  va_list arguments;
  CHECK(tensor_count < MOST_TENSORS);
  va_start(arguments, format);
  vsnprintf(names[tensor_count], sizeof names[0], format, arguments);
  va_end(arguments);
  OK(loadstone_tensor_empty(LOADSTONE_DTYPE_F32, shape, columns == 0 ? 1 : 2, cpu,
                            &tensors[tensor_count], &error));
  const loadstone_layout layout = layout_of(tensors[tensor_count]);
  for (int64_t i = 0; i < (int64_t)(layout.bytes / sizeof(float)); ++i) {
    ((float*)layout.data)[i] = value_at(names[tensor_count], i);
  }
  ++tensor_count;
}

static void add_mlp(const char* parent, int64_t inner) {
  add(inner, HIDDEN, "%s.gate_proj.weight", parent);
  add(inner, HIDDEN, "%s.up_proj.weight", parent);
  add(HIDDEN, inner, "%s.down_proj.weight", parent);
}

/* It adds no head. */
static void add_decoder(int has_experts) {
  char parent[48];
  add(VOCABULARY, HIDDEN, "model.embed_tokens.weight");
  add(HIDDEN, 0, "model.norm.weight");
  for (int layer = 0; layer < LAYERS; ++layer) {
    add(HIDDEN, 0, "model.layers.%d.input_layernorm.weight", layer);
    add(HIDDEN, 0, "model.layers.%d.post_attention_layernorm.weight", layer);
    add(QUERIES, HIDDEN, "model.layers.%d.self_attn.q_proj.weight", layer);
    add(KEYS, HIDDEN, "model.layers.%d.self_attn.k_proj.weight", layer);
    add(KEYS, HIDDEN, "model.layers.%d.self_attn.v_proj.weight", layer);
    add(HIDDEN, QUERIES, "model.layers.%d.self_attn.o_proj.weight", layer);
    if (!has_experts) {
      snprintf(parent, sizeof parent, "model.layers.%d.mlp", layer);
      add_mlp(parent, MLP);
      continue;
    }
    add(HEAD, 0, "model.layers.%d.self_attn.q_norm.weight", layer);
    add(HEAD, 0, "model.layers.%d.self_attn.k_norm.weight", layer);
    add(EXPERTS, HIDDEN, "model.layers.%d.mlp.gate.weight", layer);
    for (int expert = 0; expert < EXPERTS; ++expert) {
      snprintf(parent, sizeof parent, "model.layers.%d.mlp.experts.%d", layer, expert);
      add_mlp(parent, EXPERT_MLP);
    }
  }
}

static void add_biased(int layer, const char* name, int64_t rows, int64_t columns) {
  add(rows, columns, "encoder.layer.%d.%s.weight", layer, name);
  add(rows, 0, "encoder.layer.%d.%s.bias", layer, name);
}

static void add_bert(void) {
  add(VOCABULARY, HIDDEN, "embeddings.word_embeddings.weight");
  add(POSITIONS, HIDDEN, "embeddings.position_embeddings.weight");
  add(TOKEN_TYPES, HIDDEN, "embeddings.token_type_embeddings.weight");
  add(HIDDEN, 0, "embeddings.LayerNorm.weight");
  add(HIDDEN, 0, "embeddings.LayerNorm.bias");
  for (int layer = 0; layer < LAYERS; ++layer) {
    add_biased(layer, "attention.self.query", HIDDEN, HIDDEN);
    add_biased(layer, "attention.self.key", HIDDEN, HIDDEN);
    add_biased(layer, "attention.self.value", HIDDEN, HIDDEN);
    add_biased(layer, "attention.output.dense", HIDDEN, HIDDEN);
    add_biased(layer, "attention.output.LayerNorm", HIDDEN, 0);
    add_biased(layer, "intermediate.dense", MLP, HIDDEN);
    add_biased(layer, "output.dense", HIDDEN, MLP);
    add_biased(layer, "output.LayerNorm", HIDDEN, 0);
  }
}

/* Writes the tensors that were added as the folder "tiny", and opens it. */
static loadstone_checkpoint* written(const char* config) {
  const char* name_pointers[MOST_TENSORS];
  loadstone_checkpoint* checkpoint = NULL;
  for (size_t i = 0; i < tensor_count; ++i) name_pointers[i] = names[i];
  OK(loadstone_open_tensors(name_pointers, (const loadstone_tensor* const*)tensors, tensor_count,
                            &checkpoint, &error));
  OK(loadstone_save("tiny/model.safetensors", checkpoint, NULL, &error));
  loadstone_checkpoint_release(checkpoint);
  while (tensor_count > 0) loadstone_tensor_release(tensors[--tensor_count]);
  FILE* file = fopen("tiny/config.json", "w");
  CHECK(file != NULL && fputs(config, file) >= 0 && fclose(file) == 0);
  OK(loadstone_open("tiny", NULL, &checkpoint, &error));
  return checkpoint;
}

/* It releases the checkpoint. */
static loadstone_model* loaded(loadstone_checkpoint* checkpoint) {
  loadstone_model* model = NULL;
  OK(loadstone_load_model(checkpoint, NULL, &model, &error));
  loadstone_checkpoint_release(checkpoint);
  return model;
}

static loadstone_module module_at(const loadstone_model* model, const char* role, int layer,
                                  int expert) {
  loadstone_module module = SIZED(loadstone_module);
  OK(loadstone_model_at(model, role, layer, expert, &module, &error));
  CHECK(strcmp(module.role, role) == 0 && module.layer == layer && module.expert == expert);
  return module;
}

/* The model keeps the data that the layout points at. */
static loadstone_layout layout_named(const loadstone_model* model, const char* name) {
  loadstone_tensor* tensor = NULL;
  OK(loadstone_model_tensor(model, name, &tensor, &error));
  loadstone_layout layout = layout_of(tensor);
  layout.shape = layout.strides = NULL; /* These two go with the handle. */
  loadstone_tensor_release(tensor);
  return layout;
}

static int has_values_of(const loadstone_model* model, const char* name, const char* stored_name) {
  const loadstone_layout layout = layout_named(model, name);
  for (int64_t i = 0; i < (int64_t)(layout.bytes / sizeof(float)); ++i) {
    if (((const float*)layout.data)[i] != value_at(stored_name, i)) return 0;
  }
  return 1;
}

static loadstone_value_info hyperparameter(const loadstone_model* model, const char* key) {
  loadstone_value_info info = SIZED(loadstone_value_info);
  OK(loadstone_value_describe(loadstone_model_hyperparameter(model, key), &info, &error));
  return info;
}

static uint64_t active_bytes(void) {
  loadstone_memory_stats stats = SIZED(loadstone_memory_stats);
  OK(loadstone_memory(&stats, &error));
  return stats.active;
}

static void test_experts(void) {
  add_decoder(1);
  add(VOCABULARY, HIDDEN, "lm_head.weight");
  const size_t count = tensor_count;
  loadstone_model* model = loaded(written(QWEN3_MOE));
  CHECK(strcmp(loadstone_model_architecture(model), "qwen3_moe") == 0);
  CHECK(hyperparameter(model, "num_experts").as_signed == EXPERTS);
  CHECK(loadstone_model_module_count(model) == count);

  loadstone_module module = SIZED(loadstone_module);
  for (size_t i = 0; i < count; ++i) {
    OK(loadstone_model_module(model, i, &module, &error));
    CHECK(strcmp(module_at(model, module.role, module.layer, module.expert).name, module.name) ==
          0);
    CHECK(has_values_of(model, module.weight_name, module.weight_name));
  }
  FAILS(loadstone_model_module(model, count, &module, &error), INVALID_ARGUMENT, "no index");

  module = module_at(model, "expert_down_proj", 10, 11);
  CHECK(strcmp(module.name, "model.layers.10.mlp.experts.11.down_proj") == 0);
  CHECK(
      has_values_of(model, module.weight_name, "model.layers.10.mlp.experts.11.down_proj.weight"));
  CHECK(module.rows == HIDDEN && module.columns == EXPERT_MLP);
  CHECK(module.bias_name == NULL && module.scaling_mode == NULL && module.scales_name == NULL);
  FAILS(loadstone_model_at(model, "expert_down_proj", 10, EXPERTS, &module, &error),
        TENSOR_NOT_FOUND, "in layer 10 for expert 12");
  FAILS(loadstone_model_at(model, NULL, 0, 0, &module, &error), INVALID_ARGUMENT, "role");

  loadstone_config config = SIZED(loadstone_config);
  OK(loadstone_model_config(model, &config, &error));
  CHECK(config.num_hidden_layers == LAYERS && config.head_dim == HEAD);
  loadstone_model_release(model);
}

static void test_an_encoder(void) {
  add_bert();
  loadstone_model* model = loaded(written(BERT));
  const loadstone_module norm = module_at(model, "mlp_sum_norm", 10, NONE);
  CHECK(norm.rows == HIDDEN && norm.columns == 0);
  CHECK(has_values_of(model, norm.weight_name, "encoder.layer.10.output.LayerNorm.weight"));
  CHECK(has_values_of(model, norm.bias_name, "encoder.layer.10.output.LayerNorm.bias"));

  CHECK(hyperparameter(model, "layer_norm_eps").as_float == 1e-12);
  CHECK(strcmp(hyperparameter(model, "hidden_act").text.data, "gelu") == 0);
  CHECK(loadstone_model_hyperparameter(model, "rope_theta") == NULL);
  CHECK(strcmp(loadstone_model_hyperparameter_key(model, 0), "head_dim") == 0);
  size_t keys = 0;
  while (loadstone_model_hyperparameter_key(model, keys) != NULL) ++keys;
  CHECK(strcmp(loadstone_model_hyperparameter_key(model, keys - 1), "vocab_size") == 0);

  loadstone_config config = SIZED(loadstone_config);
  loadstone_layer_config layer = SIZED(loadstone_layer_config);
  FAILS(loadstone_model_config(model, &config, &error), UNSUPPORTED,
        "cannot describe the attention of bert");
  FAILS(loadstone_model_layer_config(model, 0, &layer, &error), UNSUPPORTED,
        "read its hyperparameters");
  loadstone_model_release(model);
}

static void test_a_tied_head_and_closing(void) {
  add_decoder(0);
  loadstone_model* model = loaded(written(TIED_LLAMA));
  const loadstone_module head = module_at(model, "lm_head", NONE, NONE);
  CHECK(has_values_of(model, head.weight_name, "model.embed_tokens.weight"));
  CHECK(layout_named(model, head.weight_name).data ==
        layout_named(model, "model.embed_tokens.weight").data);

  CHECK(active_bytes() > 0);
  loadstone_model_close(model);
  CHECK(active_bytes() == 0);
  loadstone_tensor* tensor = NULL;
  FAILS(loadstone_model_tensor(model, head.weight_name, &tensor, &error), INVALID_ARGUMENT,
        "closed");
  CHECK(strcmp(head.weight_name, "lm_head.weight") == 0);
  CHECK(module_at(model, "up_proj", 10, NONE).rows == MLP);
  CHECK(hyperparameter(model, "tie_word_embeddings").as_unsigned == 1);
  loadstone_model_release(model);
}

static void test_a_weight_with_scales(void) {
  const loadstone_quantize_options options = {.size = sizeof options, .group_size = 32};
  loadstone_checkpoint* quantized = NULL;
  add_decoder(0);
  loadstone_checkpoint* checkpoint = written(TIED_LLAMA);
  OK(loadstone_quantize(checkpoint, "mlx-4", &options, &quantized, &error));
  loadstone_checkpoint_release(checkpoint);
  loadstone_model* model = loaded(quantized);

  const loadstone_module down = module_at(model, "down_proj", 10, NONE);
  CHECK(down.rows == HIDDEN && down.columns == MLP);
  CHECK(strcmp(down.scaling_mode, "affine") == 0 && down.scaling_bits == 4);
  CHECK(down.scaling_block[0] == 1 && down.scaling_block[1] == 32 && down.other_scale_count == 0);
  CHECK(strcmp(down.scales_name, "model.layers.10.mlp.down_proj.scales") == 0);
  CHECK(strcmp(down.biases_name, "model.layers.10.mlp.down_proj.biases") == 0);
  CHECK(layout_named(model, down.weight_name).bytes == HIDDEN * MLP / 2);
  CHECK(layout_named(model, module_at(model, "lm_head", NONE, NONE).scales_name).data ==
        layout_named(model, "model.embed_tokens.scales").data);
  loadstone_model_release(model);
}

static void test_one_error_lists_every_fault(void) {
  loadstone_model* model = NULL;
  add_decoder(1);
  strcpy(names[1], "stray"); /* That was the final norm. */
  add(HIDDEN, VOCABULARY, "lm_head.weight");
  loadstone_checkpoint* checkpoint = written(QWEN3_MOE);
  FAILS(loadstone_load_model(checkpoint, NULL, &model, &error), TENSOR_NOT_FOUND, "tiny");
  CHECK(strstr(error.message, "missing: \"model.norm.weight\"") != NULL);
  CHECK(strstr(error.message, "misshapen: \"lm_head.weight\"") != NULL);
  CHECK(strstr(error.message, "unused: \"stray\"") != NULL);
  loadstone_checkpoint_release(checkpoint);
}

static void test_no_model(void) {
  loadstone_module module = SIZED(loadstone_module);
  CHECK(loadstone_model_architecture(NULL) == NULL && loadstone_model_module_count(NULL) == 0);
  CHECK(loadstone_model_hyperparameter(NULL, "vocab_size") == NULL);
  CHECK(loadstone_model_hyperparameter_key(NULL, 0) == NULL);
  FAILS(loadstone_model_module(NULL, 0, &module, &error), INVALID_ARGUMENT, "model is NULL");
  FAILS(loadstone_model_at(NULL, "norm", 0, 0, &module, &error), INVALID_ARGUMENT, "model is NULL");
}

int main(void) {
  test_experts();
  test_an_encoder();
  test_a_tied_head_and_closing();
  test_a_weight_with_scales();
  test_one_error_lists_every_fault();
  test_no_model();
  return 0;
}
