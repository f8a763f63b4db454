/* loadstone_convert and its guards, as a C99 program uses them. It works in a temporary folder. */

#include "checks.h"

/* 1.5 and -2, as F32 and as F16. */
#define FLOATS "\0\0\xC0\x3F\0\0\0\xC0"
#define HALVES "\0\x3E\0\xC0"
#define ZEROS_7 "\0\0\0\0\0\0\0"
#define BYTES(literal) literal, sizeof literal - 1
#define OPTIONS(...) \
  &(loadstone_convert_options) { .size = sizeof(loadstone_convert_options), __VA_ARGS__ }
#define TEXTS(...) \
  (const char* const[]) { __VA_ARGS__ }

static void append(const char* path, const void* data, size_t count) {
  FILE* file = fopen(path, "ab");
  CHECK(file != NULL && fwrite(data, 1, count, file) == count && fclose(file) == 0);
}

static void write_safetensors(const char* path, const char* header, const char* data,
                              size_t count) {
  const uint64_t length = strlen(header);
  append(path, &length, sizeof length);
  append(path, header, length);
  append(path, data, count);
}

static int file_holds(const char* path, const char* wanted, size_t count) {
  char content[4096];
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL);
  const size_t size = fread(content, 1, sizeof content, file);
  fclose(file);
  for (size_t at = 0; at + count <= size; ++at) {
    if (memcmp(content + at, wanted, count) == 0) return 1;
  }
  return 0;
}

static loadstone_status converted(const char* source, const char* destination,
                                  const loadstone_convert_options* options) {
  loadstone_convert_result* result = NULL;
  const loadstone_status status = loadstone_convert(source, destination, options, &result, &error);
  CHECK((result != NULL) == (status == LOADSTONE_OK));
  loadstone_convert_result_release(result);
  return status;
}

static void test_the_result(void) {
  loadstone_convert_result* result = NULL;
  OK(loadstone_convert(
      "source", "plain.gguf",
      OPTIONS(.root = "l", .dtype = LOADSTONE_DTYPE_F16, .rename_patterns = TEXTS("eight"),
              .rename_replacements = TEXTS(""), .rename_count = 1),
      &result, &error));
  CHECK(file_holds("plain.gguf", BYTES(HALVES)));
  CHECK(strstr(loadstone_convert_result_note(result), "not a model for llama.cpp") != NULL);
  CHECK(strcmp(loadstone_convert_result_file(result, 0), "plain.gguf") == 0);
  CHECK(loadstone_convert_result_file(result, 1) == NULL);
  CHECK(loadstone_convert_result_deleted(result, 0) == NULL);
  CHECK(loadstone_convert_result_size(result) == 1);
  loadstone_tensor_info info = SIZED(info);
  OK(loadstone_convert_result_info_at(result, 0, &info, &error));
  CHECK(strcmp(info.name.data, "w") == 0 && info.dtype == LOADSTONE_DTYPE_F16 && info.bytes == 4);
  FAILS(loadstone_convert_result_info_at(result, 1, &info, &error), INVALID_ARGUMENT, "index 1");
  loadstone_convert_result_release(result);
  FAILS(converted("source", "plain.gguf", NULL), FILE_EXISTS, "plain.gguf");
}

static void test_a_gguf_model_keeps_its_types(void) {
  /* GGUF 3 with two tensors and two keys. A text is its length in 8 bytes, and then its bytes. */
  static const char header[192] =
      "GGUF\3\0\0\0\2" ZEROS_7 "\2" ZEROS_7 /* */
      "\x14" ZEROS_7 "general.architecture\x8\0\0\0\5" ZEROS_7
      "llama" /* Text. */
      "\1" ZEROS_7
      "n\4\0\0\0\x40\0\0\0"                                             /* The U32 64. */
      "\x11" ZEROS_7 "token_embd.weight\2\0\0\0\2" ZEROS_7 "\1" ZEROS_7 /* [1, 2] */
      "\0\0\0\0\0" ZEROS_7                                              /* F32, at 0. */
      "\4" ZEROS_7 "norm\1\0\0\0\2" ZEROS_7 "\0\0\0\0\x20" ZEROS_7;     /* [2], F32, at 32. */
  const float values[16] = {1.5F, -2, [8] = 1.5F, -2};
  append("model.gguf", header, sizeof header);
  append("model.gguf", values, sizeof values);
  OK(converted("model.gguf", "half.gguf",
               OPTIONS(.dtype = LOADSTONE_DTYPE_F16, .metadata_keys = TEXTS("n"),
                       .metadata_values = TEXTS("7"), .metadata_count = 1)));
  CHECK(file_holds("half.gguf", BYTES(HALVES)) && file_holds("half.gguf", BYTES(FLOATS)));
  CHECK(file_holds("half.gguf", BYTES("n\4\0\0\0\7\0\0\0")));
}

static void test_metadata_types_and_files(void) {
  append("value", BYTES("9\n"));
  OK(converted("source", "typed.gguf",
               OPTIONS(.metadata_type_keys = TEXTS("n"), .metadata_type_names = TEXTS("U16"),
                       .metadata_type_count = 1, .metadata_file_keys = TEXTS("n"),
                       .metadata_file_paths = TEXTS("value"), .metadata_file_count = 1)));
  CHECK(file_holds("typed.gguf", BYTES("n\2\0\0\0\x9\0")));
  FAILS(converted("source", "new", OPTIONS(.metadata_type_count = 1)), INVALID_ARGUMENT, "NULL");

  /* A program that was built with the shorter struct has other data where the later fields are. */
  loadstone_convert_options shorter = {.size = offsetof(loadstone_convert_options, architecture),
                                       .dry_run = 1,
                                       .metadata_type_count = 1};
  OK(converted("source", "new", &shorter));
}

static void test_scaled_weights(void) {
  /* The weight is 0.75 and -1, and its scale is 2. */
  write_safetensors("fp8",
                    "{\"l.weight_scale\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[0,4]},"
                    "\"norm\":{\"dtype\":\"F16\",\"shape\":[1],\"data_offsets\":[4,6]},"
                    "\"l.weight\":{\"dtype\":\"F8_E4M3\",\"shape\":[1,2],\"data_offsets\":[6,8]}}",
                    BYTES("\0\0\0\x40\0\0\x34\xB8"));
  FAILS(converted("fp8", "fp8.gguf", NULL), UNSUPPORTED, "give --dequantize");
  OK(converted("fp8", "fp8.gguf", OPTIONS(.dequantize = 1)));
  CHECK(file_holds("fp8.gguf", BYTES(HALVES)));
}

static void test_types_of_tensors_and_importance(void) {
  const loadstone_convert_options* options =
      OPTIONS(.quantize = "Q8_0", .tensor_type_globs = TEXTS("l.*"),
              .tensor_type_names = TEXTS("Q9"), .tensor_type_count = 1);
  FAILS(converted("source", "q.gguf", options), INVALID_ARGUMENT, "not \"Q9\"");
  FAILS(converted("source", "q.gguf", OPTIONS(.quantize = "Q8_0", .imatrix = "absent.dat")),
        FILE_NOT_FOUND, "absent.dat");
  FAILS(converted("source", "q.gguf", OPTIONS(.quantize = "Q8_0", .size_bytes = 1000)),
        INVALID_ARGUMENT, "--size excludes");
}

static void log_warning(void* path, int32_t code, const char* message) {
  CHECK(code == LOADSTONE_WARNING_IGNORED);
  append(path, message, strlen(message));
}

static void test_destination_folders(void) {
  append("adapter/adapter_config.json", BYTES("{\"peft_type\":\"LORA\",\"r\":1,\"lora_alpha\":1}"));
  write_safetensors("adapter/adapter_model.safetensors",
                    "{\"base_model.model.l.lora_A.weight\":"
                    "{\"dtype\":\"F32\",\"shape\":[1,2],\"data_offsets\":[0,8]},"
                    "\"base_model.model.l.lora_B.weight\":"
                    "{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[8,12]}}",
                    BYTES(FLOATS "\0\0\x80\x3F"));
  const float merged[] = {3, -4};
  OK(converted("source", "merged", OPTIONS(.lora = (const char*[]){"adapter"}, .lora_count = 1)));
  CHECK(file_holds("merged/model.safetensors", (const char*)merged, sizeof merged));
  FAILS(converted("source", "adapter",
                  OPTIONS(.lora = (const char*[]){"adapter"}, .lora_count = 1, .force = 1)),
        UNSUPPORTED, "holds an adapter");

  OK(converted("source", "merged",
               OPTIONS(.exclude = TEXTS("typo"), .exclude_count = 1, .to = "pytorch", .force = 1,
                       .on_warning = log_warning, .user = "log")));
  CHECK(file_holds("log", BYTES("model.safetensors stays")));
  CHECK(file_holds("log", BYTES("\"typo\" matches no tensor")));
}

static int stop_at_the_end(void* user, uint64_t done, uint64_t total) {
  (void)user;
  return done == total;
}

static void test_what_writes_nothing(void) {
  FAILS(converted("source", "new", OPTIONS(.keep = TEXTS("*"), .keep_count = 1)), INVALID_ARGUMENT,
        "--keep needs");
  FAILS(converted("source", "new", OPTIONS(.include_count = 1)), INVALID_ARGUMENT, "NULL");
  FAILS(converted(NULL, "new", NULL), INVALID_ARGUMENT, "source is NULL");
  FAILS(converted("source", "new", OPTIONS(.limit_rank = 1)), LIMIT_EXCEEDED, "limits.rank");
  FAILS(converted("source", "new", OPTIONS(.progress = stop_at_the_end)), CANCELLED, "cancelled");
  OK(converted("source", "new", OPTIONS(.dry_run = 1)));
  CHECK(rename("new", "newer") != 0);
}

int main(void) {
  write_safetensors("source",
                    "{\"l.weight\":{\"dtype\":\"F32\",\"shape\":[1,2],\"data_offsets\":[0,8]}}",
                    BYTES(FLOATS));
  test_the_result();
  test_a_gguf_model_keeps_its_types();
  test_metadata_types_and_files();
  test_scaled_weights();
  test_types_of_tensors_and_importance();
  test_destination_folders();
  test_what_writes_nothing();
  return 0;
}
