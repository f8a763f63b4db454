/* The C ABI, as a C99 program uses it: capi_test MODEL_FOLDER */

#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <loadstone/c.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "checks.h"

static const loadstone_device kCpu = {LOADSTONE_DEVICE_CPU, 0};

/* A safetensors file: "w" is F32 [2, 3] and holds 0 to 5, and "a\0b" is U8 [2]. */
static const char kHeader[] =
    "{\"__metadata__\":{\"k\":\"v\",\"old\":\"x\"},"
    "\"w\":{\"dtype\":\"F32\",\"shape\":[2,3],\"data_offsets\":[0,24]},"
    "\"a\\u0000b\":{\"dtype\":\"U8\",\"shape\":[2],\"data_offsets\":[24,26]}}";
enum { kDataStart = 8 + sizeof kHeader - 1, kFileBytes = kDataStart + 26 };
static unsigned char file[kFileBytes];

static void make_file(void) {
  const uint64_t length = sizeof kHeader - 1;
  const float values[] = {0, 1, 2, 3, 4, 5};
  memcpy(file, &length, 8);
  memcpy(file + 8, kHeader, length);
  memcpy(file + kDataStart, values, sizeof values);
}

static void count_release(void* count) { ++*(int*)count; }

static loadstone_checkpoint* opened(void) {
  loadstone_checkpoint* checkpoint = NULL;
  OK(loadstone_open_bytes(file, kFileBytes, NULL, NULL, NULL, &checkpoint, &error));
  return checkpoint;
}

/* Releases the tensor. Each digit is one value. */
static int holds(loadstone_tensor* tensor, const char* digits) {
  float values[16];
  const size_t count = strlen(digits);
  int same = loadstone_tensor_read_floats(tensor, 0, count + 1, values, NULL) != LOADSTONE_OK;
  OK(loadstone_tensor_read_floats(tensor, 0, count, values, &error));
  for (size_t i = 0; i < count; ++i) same &= values[i] == (float)(digits[i] - '0');
  loadstone_tensor_release(tensor);
  return same;
}

/* Releases the view before it reads the tensor. */
static int delivers(loadstone_checkpoint* view, const char* name, const char* digits) {
  loadstone_tensor* tensor = NULL;
  OK(loadstone_load(view, name, NULL, &tensor, &error));
  loadstone_checkpoint_release(view);
  return holds(tensor, digits);
}

static uint64_t active(void) {
  loadstone_memory_stats stats = SIZED(stats);
  OK(loadstone_memory(&stats, &error));
  return stats.active;
}

static void test_conventions(void) {
  loadstone_checkpoint* checkpoint = (loadstone_checkpoint*)&error;
  FAILS(loadstone_open("no/such/file", NULL, &checkpoint, &error), FILE_NOT_FOUND, "no/such/file");
  CHECK(checkpoint == NULL && error.system_code == ENOENT);
  CHECK(loadstone_open("no/such/file", NULL, &checkpoint, NULL) == LOADSTONE_ERROR_FILE_NOT_FOUND);
  FAILS(loadstone_open(NULL, NULL, &checkpoint, &error), INVALID_ARGUMENT, "path is NULL");
  FAILS(loadstone_open("x", NULL, NULL, &error), INVALID_ARGUMENT, "out is NULL");
  FAILS(loadstone_to_gguf(NULL, &checkpoint, &error), INVALID_ARGUMENT, "checkpoint is NULL");
  loadstone_checkpoint_release(NULL);
  loadstone_tensor_release(NULL);
  loadstone_iterator_release(NULL);
  loadstone_scope_release(NULL);
  loadstone_model_release(NULL);
  loadstone_model_close(NULL);
  CHECK(loadstone_checkpoint_size(NULL) == 0 && loadstone_checkpoint_format(NULL) == NULL);

  static char long_path[6001];
  for (int i = 0; i < 6000; i += 3) memcpy(long_path + i, "\xE2\x82\xAC", 3);
  CHECK(loadstone_open(long_path + 3, NULL, &checkpoint, &error) != LOADSTONE_OK);
  CHECK(strcmp(error.message + strlen(error.message) - 4, "\xAC...") == 0);

  loadstone_dtype dtype = 0;
  OK(loadstone_parse_dtype("bfloat16", &dtype, &error));
  CHECK(dtype == LOADSTONE_DTYPE_BF16 && strcmp(loadstone_dtype_name(dtype), "BF16") == 0);
  CHECK(strcmp(loadstone_dtype_name(LOADSTONE_DTYPE_Q1_0), "Q1_0") == 0);
  CHECK(loadstone_dtype_name(LOADSTONE_DTYPE_Q1_0 + 1) == NULL); /* Else c.h lacks a dtype. */
  CHECK(strchr(loadstone_version(), '.') != NULL);
}

static void test_older_and_newer_structs(void) {
  loadstone_checkpoint* checkpoint = NULL;
  struct {
    loadstone_open_options known;
    uint64_t future;
  } options = {{.limit_tensors = 1}, 0};
#define OPEN() \
  loadstone_open_bytes(file, kFileBytes, NULL, NULL, &options.known, &checkpoint, &error)
  FAILS(OPEN(), INVALID_ARGUMENT, "size is 0");
  options.known.size = sizeof options;
  FAILS(OPEN(), LIMIT_EXCEEDED, "tensors");
  options.future = 1;
  FAILS(OPEN(), UNSUPPORTED, "does not know");
  options.known.size = offsetof(loadstone_open_options, limit_tensors);
  OK(OPEN());

  loadstone_tensor_info info = {.size = offsetof(loadstone_tensor_info, bytes), .bytes = 77};
  OK(loadstone_checkpoint_info(checkpoint, "w", &info, &error));
  CHECK(info.rank == 2 && info.shape[1] == 3 && info.bytes == 77);
  loadstone_checkpoint_release(checkpoint);
}

typedef struct {
  int releases;
  uint64_t fails_from;
} Disk;

static int read_disk(void* user, uint64_t offset, void* out, size_t count, loadstone_error* cause) {
  if (offset >= ((Disk*)user)->fails_from) {
    strcpy(cause->message, "a bad sector");
    return EIO;
  }
  memcpy(out, file + offset, count);
  return 0;
}

static void test_sources(void) {
  Disk disk = {0, 0};
  const loadstone_source source = {sizeof source, "my disk",     kFileBytes,
                                   read_disk,     count_release, &disk};
  loadstone_checkpoint* checkpoint = NULL;
  loadstone_tensor* tensor = NULL;
  FAILS(loadstone_open_source(&source, NULL, &checkpoint, &error), IO,
        "my disk: cannot read at byte 0: a bad sector");
  CHECK(error.system_code == EIO && disk.releases == 1);

  disk = (Disk){0, kDataStart};
  OK(loadstone_open_source(&source, NULL, &checkpoint, &error));
  FAILS(loadstone_load(checkpoint, "w", NULL, &tensor, &error), IO, "a bad sector");
  disk.fails_from = kFileBytes;
  CHECK(disk.releases == 0 && delivers(checkpoint, "w", "012345") && disk.releases == 1);

  int releases = 0;
  FAILS(loadstone_open_bytes(file, kFileBytes - 1, count_release, &releases, NULL, &checkpoint,
                             &error),
        TRUNCATED, "");
  FAILS(loadstone_open_bytes(file, kFileBytes, count_release, &releases, NULL, NULL, &error),
        INVALID_ARGUMENT, "");
  CHECK(releases == 2);
}

static int cancel(void* user, uint64_t done, uint64_t total) {
  *(uint64_t*)user = total;
  return done <= total;
}

static void* release_tensor(void* tensor) {
  loadstone_tensor_release(tensor);
  return NULL;
}

static void test_delivery(void) {
  for (int lazy = 0; lazy < 2; ++lazy) {
    loadstone_checkpoint* checkpoint = opened();
    CHECK(strcmp(loadstone_checkpoint_format(checkpoint), "safetensors") == 0);
    loadstone_load_options options = {.size = sizeof options, .dtype = LOADSTONE_DTYPE_F16};
    loadstone_iterator* iterator = NULL;
    OK((lazy ? loadstone_stream : loadstone_load_all)(checkpoint, &options, &iterator, &error));
    loadstone_checkpoint_release(checkpoint);
    CHECK(active() == (lazy ? 0U : 14U));

    loadstone_tensor* tensors[3];
    loadstone_text name;
    for (int i = 0; i < 3; ++i) {
      OK(loadstone_iterator_next(iterator, &name, &tensors[i], &error));
      if (i == lazy) CHECK(name.size == 3 && memcmp(name.data, "a\0b", 4) == 0);
    }
    loadstone_iterator_release(iterator);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, release_tensor, tensors[lazy]) == 0 &&
          pthread_join(thread, NULL) == 0);
    CHECK(tensors[2] == NULL && active() == 12 && holds(tensors[1 - lazy], "012345"));
  }
  loadstone_checkpoint* checkpoint = opened();
  loadstone_tensor* tensor = NULL;
  uint64_t total = 0;
  const loadstone_load_options in_pages = {.size = sizeof in_pages, .page_aligned = 1};
  OK(loadstone_load(checkpoint, "w", &in_pages, &tensor, &error));
  loadstone_layout layout = {.size = sizeof layout};
  OK(loadstone_tensor_layout(tensor, &layout, &error));
  CHECK((uintptr_t)layout.data % 4096 == 0);
  loadstone_tensor_release(tensor);
  loadstone_load_options options = {.size = sizeof options, .progress = cancel, .user = &total};
  FAILS(loadstone_load(checkpoint, "w", &options, &tensor, &error), CANCELLED, "");
  CHECK(total == 24);
  options.io = 9;
  FAILS(loadstone_load(checkpoint, "w", &options, &tensor, &error), INVALID_ARGUMENT, "io");
  FAILS(loadstone_load(checkpoint, "v", NULL, &tensor, &error), TENSOR_NOT_FOUND, "\"v\"");
  loadstone_checkpoint_release(checkpoint);
}

static void test_views(void) {
  loadstone_checkpoint* checkpoint = opened();
  loadstone_checkpoint* view = NULL;
  const char* const twice[] = {"w", "w"};
  const loadstone_range ranges[] = {{0, INT64_MAX, 1}, {0, 3, 2}};
  const loadstone_segment segments[] = {{1, 1}, {0, 0}};
  /* As a later header may have them, with one more field. */
  const struct {
    loadstone_shard_rule rule;
    int64_t more;
  } rules[] = {{{sizeof rules[0], "w", -1, 0, segments, 2}, 0},
               {{sizeof rules[0], "unmatched", 0, 0, NULL, 0}, 0}};
  OK(loadstone_slice(checkpoint, "w", ranges, 2, &view, &error));
  CHECK(delivers(view, "w", "0235"));
  OK(loadstone_transpose(checkpoint, "w", 0, 1, &view, &error));
  CHECK(delivers(view, "w", "031425"));
  OK(loadstone_rename(checkpoint, "^(w)", "\\1x", &view, &error));
  CHECK(delivers(view, "wx", "012345"));
  FAILS(loadstone_shard(checkpoint, 1, 2, NULL, 1, &view, &error), INVALID_ARGUMENT, "rules");
  FAILS(loadstone_shard(checkpoint, 1, 2, NULL, 0, &view, &error), INVALID_ARGUMENT, "no rules");
  FAILS(loadstone_shard(checkpoint, 1, 2, &rules[0].rule, 2, &view, &error), TENSOR_NOT_FOUND,
        "unmatched");
  OK(loadstone_shard(checkpoint, 1, 2, &rules[0].rule, 1, &view, &error));
  CHECK(delivers(view, "w", "0235"));
  OK(loadstone_concat(checkpoint, "c", twice, 1, 0, &view, &error));
  CHECK(delivers(view, "c", "012345"));
  OK(loadstone_cast(checkpoint, LOADSTONE_DTYPE_BF16, NULL, &view, &error));
  loadstone_tensor_info info = SIZED(info);
  OK(loadstone_checkpoint_info_at(view, 0, &info, &error));
  CHECK(info.dtype == LOADSTONE_DTYPE_BF16 && info.bytes == 12 && strcmp(info.name.data, "w") == 0);
  FAILS(loadstone_checkpoint_info_at(view, 2, &info, &error), INVALID_ARGUMENT, "index 2");
  loadstone_checkpoint_release(view);
  OK(loadstone_filter(checkpoint, twice, 1, 1, &view, &error));
  CHECK(loadstone_checkpoint_size(view) == 1);
  FAILS(loadstone_checkpoint_info(view, "w", &info, &error), TENSOR_NOT_FOUND, "");
  loadstone_checkpoint_release(view);
  FAILS(loadstone_cast(checkpoint, 999, NULL, &view, &error), INVALID_ARGUMENT, "999");
  FAILS(loadstone_merge_lora(checkpoint, "no-adapter", 0, NULL, &view, &error), FILE_NOT_FOUND,
        "no-adapter");
  loadstone_checkpoint_release(checkpoint);
}

static void test_tensors(void) {
  double memory[6] = {0};
  int releases = 0;
  const int64_t shape[] = {2, 3};
  const int64_t backwards[] = {-3, -1};
  loadstone_layout layout = {.size = sizeof layout,
                             .data = &memory[5],
                             .dtype = LOADSTONE_DTYPE_F64,
                             .rank = 2,
                             .shape = shape,
                             .strides = backwards};
  loadstone_tensor* tensor = NULL;
  loadstone_tensor* turned = NULL;
  loadstone_tensor* other = NULL;
  OK(loadstone_tensor_wrap(&layout, count_release, &releases, &tensor, &error));
  loadstone_checkpoint* checkpoint = opened();
  const char* const name = "w";
  OK(loadstone_load_into(checkpoint, &name, &tensor, 1, NULL, &error));
  loadstone_checkpoint_release(checkpoint);
  CHECK(memory[0] == 5 && memory[4] == 1);

  OK(loadstone_tensor_transpose(tensor, 0, 1, &turned, &error));
  loadstone_tensor_release(tensor);
  OK(loadstone_tensor_layout(turned, &layout, &error));
  CHECK(layout.data == &memory[5] && layout.strides[0] == -1 && layout.shape[0] == 3);
  CHECK(!layout.is_contiguous && layout.bytes == 48);
  OK(loadstone_tensor_slice(turned, &(loadstone_range){1, 3, 1}, 1, &other, &error));
  CHECK(holds(other, "1425") && releases == 0);
  OK(loadstone_tensor_copy(turned, LOADSTONE_DTYPE_I8, kCpu, &other, &error));
  loadstone_tensor_release(turned);
  CHECK(releases == 1 && holds(other, "031425"));
  FAILS(loadstone_tensor_empty(LOADSTONE_DTYPE_F32, backwards, 2, kCpu, &other, &error),
        INVALID_ARGUMENT, "-3");
}

static loadstone_value_info metadata_value(const loadstone_checkpoint* checkpoint,
                                           const char* wanted) {
  loadstone_value_info info = {.size = sizeof info, .kind = -1};
  for (size_t i = 0; i < loadstone_checkpoint_metadata_size(checkpoint); ++i) {
    loadstone_text key;
    const loadstone_value* value = NULL;
    OK(loadstone_checkpoint_metadata_at(checkpoint, i, &key, &value, &error));
    if (strcmp(key.data, wanted) != 0) continue;
    const loadstone_value* second = loadstone_value_item(value, 1);
    OK(loadstone_value_describe(second != NULL ? second : value, &info, &error));
  }
  return info;
}

static void test_typed_metadata(void) {
  static const char gguf[] =
      "GGUF\3\0\0\0"
      "\0\0\0\0\0\0\0\0"
      "\2\0\0\0\0\0\0\0"
      "\1\0\0\0\0\0\0\0f"
      "\6\0\0\0"
      "\0\0\xC0\x3F"
      "\1\0\0\0\0\0\0\0l"
      "\11\0\0\0"
      "\3\0\0\0"
      "\2\0\0\0\0\0\0\0"
      "\7\0\xFE\xFF";
  loadstone_checkpoint* checkpoint = NULL;
  OK(loadstone_open_bytes(gguf, sizeof gguf - 1, NULL, NULL, NULL, &checkpoint, &error));
  const loadstone_value_info number = metadata_value(checkpoint, "f");
  CHECK(number.kind == LOADSTONE_VALUE_NUMBER && number.dtype == LOADSTONE_DTYPE_F32 &&
        number.as_float == 1.5);
  const loadstone_value_info item = metadata_value(checkpoint, "l");
  CHECK(item.dtype == LOADSTONE_DTYPE_I16 && item.as_signed == -2);
  loadstone_checkpoint_release(checkpoint);
}

static void count_overflow(void* count, int32_t code, const char* message) {
  *(int*)count += code == LOADSTONE_WARNING_OVERFLOW && strstr(message, "\"big\"") != NULL;
}

static void test_saving(void) {
  const char* path = "m.safetensors";
  const char* const keys[] = {"new", "old"};
  const char* const values[] = {"text", NULL};
  const loadstone_save_options options = {.size = sizeof options,
                                          .set_metadata_keys = keys,
                                          .set_metadata_values = values,
                                          .set_metadata_count = 2,
                                          .no_overwrite = 1};
  loadstone_checkpoint* checkpoint = opened();
  OK(loadstone_save(path, checkpoint, &options, &error));
  FAILS(loadstone_save(path, checkpoint, &options, &error), FILE_EXISTS, path);
  loadstone_checkpoint_release(checkpoint);
  OK(loadstone_open(path, NULL, &checkpoint, &error));
  CHECK(strcmp(metadata_value(checkpoint, "new").text.data, "text") == 0);
  CHECK(metadata_value(checkpoint, "k").kind == LOADSTONE_VALUE_TEXT &&
        metadata_value(checkpoint, "old").kind == -1);
  CHECK(delivers(checkpoint, "w", "012345"));

  loadstone_tensor* tensor = NULL;
  loadstone_checkpoint* half = NULL;
  loadstone_layout layout = SIZED(layout);
  const char* const name = "big";
  OK(loadstone_tensor_empty(LOADSTONE_DTYPE_F32, NULL, 0, kCpu, &tensor, &error));
  OK(loadstone_tensor_layout(tensor, &layout, &error));
  *(float*)layout.data = 1e9F;
  OK(loadstone_open_tensors(&name, (const loadstone_tensor* const*)&tensor, 1, &checkpoint,
                            &error));
  loadstone_tensor_release(tensor);
  OK(loadstone_cast(checkpoint, LOADSTONE_DTYPE_F16, "b*", &half, &error));
  int overflows = 0;
  const loadstone_save_options watching = {
      .size = sizeof watching, .on_warning = count_overflow, .user = &overflows};
  OK(loadstone_save(path, half, &watching, &error));
  OK(loadstone_checkpoint_warnings(half, count_overflow, &overflows, &error));
  CHECK(overflows == 2);
  loadstone_checkpoint_release(checkpoint);
  loadstone_checkpoint_release(half);
}

static loadstone_status make_model(void* kept, const loadstone_scope* scope, int is_real,
                                   loadstone_error* cause) {
  const int64_t shape[] = {LOADSTONE_ANY, 3};
  loadstone_tensor* tensor = NULL;
  const loadstone_status status = loadstone_scope_get(scope, "w", shape, 2, NULL, &tensor, cause);
  if (is_real && kept != NULL) {
    *(loadstone_tensor**)kept = tensor;
    return status;
  }
  loadstone_tensor_release(tensor);
  if (!is_real) return status;
  strcpy(cause->message, "my engine refuses");
  return LOADSTONE_ERROR_UNSUPPORTED;
}

static loadstone_status make_nested(void* kept, const loadstone_scope* scope, int is_real,
                                    loadstone_error* cause) {
  (void)is_real;
  return loadstone_scope_bind(scope, make_model, kept, cause);
}

static void test_scopes(void) {
  loadstone_checkpoint* checkpoint = opened();
  loadstone_checkpoint* nested = NULL;
  loadstone_scope* root = NULL;
  loadstone_scope* layer = NULL;
  loadstone_tensor* tensor = NULL;
  const char* const others = "*a*";
  int found = 0;
  OK(loadstone_rename(checkpoint, "^", "l.", &nested, &error));
  OK(loadstone_scope_new(nested, NULL, &root, &error));
  OK(loadstone_scope_child(root, "l", &layer, &error));
  loadstone_checkpoint_release(checkpoint);
  loadstone_checkpoint_release(nested);
  loadstone_scope_release(root);
  OK(loadstone_scope_contains(layer, "w", &found, &error));
  CHECK(found);
  FAILS(loadstone_scope_get(layer, "w", NULL, 0, NULL, &tensor, &error), SHAPE_MISMATCH, "[2, 3]");
  FAILS(loadstone_scope_check_all_used(layer, &others, 1, &error), TENSOR_UNUSED, "l.w");
  FAILS(loadstone_scope_bind(layer, make_model, &tensor, &error), TENSOR_UNUSED, "1 unused");
  OK(loadstone_scope_ignore(layer, others, &error));
  FAILS(loadstone_scope_bind(layer, make_model, NULL, &error), UNSUPPORTED, "my engine refuses");
  OK(loadstone_scope_bind(layer, make_model, &tensor, &error));
  CHECK(holds(tensor, "012345"));
  tensor = NULL;
  OK(loadstone_scope_bind(layer, make_nested, &tensor, &error));
  CHECK(holds(tensor, "012345"));
  OK(loadstone_scope_check_all_used(layer, NULL, 0, &error));
  const loadstone_get_options as_integers = {.size = sizeof as_integers,
                                             .dtype = LOADSTONE_DTYPE_I32};
  OK(loadstone_scope_get(layer, "w", NULL, LOADSTONE_ANY, &as_integers, &tensor, &error));
  loadstone_scope_release(layer);
  CHECK(holds(tensor, "012345"));
}

static void test_models(const char* folder) {
  loadstone_checkpoint* checkpoint = NULL;
  loadstone_checkpoint* view = NULL;
  loadstone_model* model = NULL;
  loadstone_tensor* tensor = NULL;
  loadstone_tensor_info info = SIZED(info);
  OK(loadstone_open(folder, NULL, &checkpoint, &error));
  OK(loadstone_checkpoint_side_file(checkpoint, "absent.json", &tensor, &error));
  CHECK(tensor == NULL);
  OK(loadstone_checkpoint_side_file(checkpoint, "config.json", &tensor, &error));
  loadstone_layout layout = SIZED(layout);
  OK(loadstone_tensor_layout(tensor, &layout, &error));
  CHECK(*(char*)layout.data == '{');
  loadstone_tensor_release(tensor);

  OK(loadstone_load_model(checkpoint, NULL, &model, &error));
  loadstone_config config = SIZED(config);
  loadstone_layer_config layer = SIZED(layer);
  OK(loadstone_model_config(model, &config, &error));
  OK(loadstone_model_layer_config(model, 1, &layer, &error));
  CHECK(strcmp(config.architecture, "qwen3") == 0 && config.num_hidden_layers == 2 &&
        config.qk_norm);
  CHECK(fabs(layer.rope_frequencies[1] - pow(1e4, -2.0 / (double)config.head_dim)) < 1e-6);
  FAILS(loadstone_model_layer_config(model, 2, &layer, &error), INVALID_ARGUMENT, "layer 2");

  OK(loadstone_to_gguf(checkpoint, &view, &error));
  OK(loadstone_checkpoint_info(view, "blk.1.ffn_down.weight", &info, &error));
  loadstone_checkpoint_release(view);
  OK(loadstone_shard_tensor_parallel(checkpoint, 1, 2, &view, &error));
  OK(loadstone_checkpoint_info(view, "model.layers.0.mlp.down_proj.weight", &info, &error));
  CHECK(info.shape[1] == config.intermediate_size / 2);
  loadstone_checkpoint_release(view);
  const char* const kept = "*.up_proj.weight";
  const loadstone_quantize_options small_groups = {
      .size = sizeof small_groups, .keep = &kept, .keep_count = 1, .group_size = 32};
  OK(loadstone_quantize(checkpoint, "mlx-4", &small_groups, &view, &error));
  OK(loadstone_checkpoint_info(view, "model.layers.0.mlp.down_proj.scales", &info, &error));
  CHECK(info.shape[1] == config.intermediate_size / 32);
  FAILS(loadstone_checkpoint_info(view, "model.layers.0.mlp.up_proj.scales", &info, &error),
        TENSOR_NOT_FOUND, "");
  loadstone_checkpoint_release(checkpoint);
  const loadstone_dequantize_options to_half = {.size = sizeof to_half,
                                                .dtype = LOADSTONE_DTYPE_F16};
  OK(loadstone_dequantize(view, &to_half, &checkpoint, &error));
  OK(loadstone_checkpoint_info(checkpoint, "model.layers.0.mlp.down_proj.weight", &info, &error));
  CHECK(info.dtype == LOADSTONE_DTYPE_F16);
  loadstone_checkpoint_release(checkpoint);
  loadstone_checkpoint_release(view);

  loadstone_iterator* iterator = NULL;
  loadstone_text name;
  OK(loadstone_model_tensors(model, &iterator, &error));
  OK(loadstone_iterator_next(iterator, &name, &tensor, &error));
  CHECK(strcmp(name.data, "model.embed_tokens.weight") == 0);
  loadstone_iterator_release(iterator);
  loadstone_tensor_release(tensor);
  FAILS(loadstone_model_tensor(model, "absent", &tensor, &error), TENSOR_NOT_FOUND, "absent");
  OK(loadstone_model_tensor(model, "lm_head.weight", &tensor, &error));
  loadstone_model_close(model);
  loadstone_model_close(model);
  OK(loadstone_tensor_layout(tensor, &layout, &error));
  CHECK(active() == layout.bytes && layout.shape[0] == config.vocab_size);
  loadstone_tensor_release(tensor);
  FAILS(loadstone_model_tensor(model, "lm_head.weight", &tensor, &error), INVALID_ARGUMENT,
        "closed");
  loadstone_model_release(model);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  make_file();
  test_conventions();
  test_older_and_newer_structs();
  test_sources();
  test_delivery();
  test_views();
  test_tensors();
  test_typed_metadata();
  test_saving();
  test_scopes();
  test_models(argv[1]);
  loadstone_reset_peak();
  loadstone_memory_stats stats = SIZED(stats);
  OK(loadstone_memory(&stats, &error));
  CHECK(stats.active == 0 && stats.peak == 0);
  return 0;
}
