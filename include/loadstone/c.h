/* Loadstone's C ABI, for C99 and for every language that calls C. It only ever grows.
 *
 * Errors   A function that can fail returns a status, 0 for success. Only on failure does it fill
 *          the caller's `error`, unless that is NULL, and its handle outputs are then NULL. No
 *          function throws, prints or exits. A NULL where a value is needed is
 *          LOADSTONE_ERROR_INVALID_ARGUMENT; the few functions that return no status then give 0 or
 *          NULL. Expect statuses, dtypes, kinds and warnings that this header does not name.
 * Handles  Each that you are given is yours to release, once, in any order and from any thread,
 *          but not during a call on it. Releasing NULL is harmless. A handle keeps what it needs:
 *          a tensor outlives its checkpoint, iterator, scope and model. Threads may share a handle,
 *          except an iterator, which serves one at a time.
 * Structs  One that starts with `size` may gain fields at its end. Zero it, and set `size` to its
 *          sizeof, also where it is an output. A field that is 0 has its default, and NULL options
 *          are all defaults. In an array, every item has the same size. A `reserved` field stays 0,
 *          and a flag is an int32_t. The other structs never change.
 * Pointers What you pass in is not kept past the call, unless it comes with a `release` function.
 *          That is called exactly once, on any thread, even if the call fails. If it is NULL, the
 *          memory must outlive every handle that is made from it. What you get back is borrowed
 *          from the handle that you asked, and is valid until that is released. An array of no
 *          items may be NULL, going in or coming out: a scalar's shape, an empty tensor's data.
 * Text     Ends with a NUL. The names in a file are UTF-8, but its metadata, a path and so a
 *          message may be any bytes. A loadstone_text gives its size, since a file may put a NUL
 *          within a name; load such a tensor through an iterator.
 * Callbacks get their `user` pointer, and run on the calling thread unless they say otherwise. They
 *          must return, and not unwind. Their arguments last for that call. A stream, and a scope
 *          with its children, keep those of their options, with `user` and `device_stream`, until
 *          they are released; threads that share a scope may run them at once.
 */
#ifndef LOADSTONE_C_H
#define LOADSTONE_C_H

/* NOLINTBEGIN(performance-enum-size): this is C. */

#include <stddef.h>
#include <stdint.h>

#include "loadstone/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Basics ---- */

/* The codes mean what they do in error.h. */
typedef int32_t loadstone_status;
enum {
  LOADSTONE_OK = 0,
  LOADSTONE_ERROR_INVALID_ARGUMENT = 1,
  LOADSTONE_ERROR_FILE_NOT_FOUND = 2,
  LOADSTONE_ERROR_FILE_EXISTS = 3,
  LOADSTONE_ERROR_IO = 4,
  LOADSTONE_ERROR_UNKNOWN_FORMAT = 5,
  LOADSTONE_ERROR_TRUNCATED = 6,
  LOADSTONE_ERROR_MALFORMED = 7,
  LOADSTONE_ERROR_UNSUPPORTED = 8,
  LOADSTONE_ERROR_LIMIT_EXCEEDED = 9,
  LOADSTONE_ERROR_OUT_OF_MEMORY = 10,
  LOADSTONE_ERROR_TENSOR_NOT_FOUND = 11,
  LOADSTONE_ERROR_DUPLICATE_NAME = 12,
  LOADSTONE_ERROR_SHAPE_MISMATCH = 13,
  LOADSTONE_ERROR_VALUE_OUT_OF_RANGE = 14,
  LOADSTONE_ERROR_FILE_CHANGED = 15,
  LOADSTONE_ERROR_CANCELLED = 16,
  LOADSTONE_ERROR_TENSOR_UNUSED = 17,
  LOADSTONE_ERROR_DEVICE = 18,
  LOADSTONE_ERROR_NETWORK = 19,
  LOADSTONE_ERROR_ACCESS_DENIED = 20,
  LOADSTONE_ERROR_INTERNAL = 255
};

typedef struct loadstone_error {
  loadstone_status code;
  int32_t system_code; /* The errno behind it, or 0. */
  char message[4088];  /* One that is longer ends in "...". */
} loadstone_error;

/* As an option, UNKNOWN means no conversion. */
typedef int32_t loadstone_dtype;
enum {
  LOADSTONE_DTYPE_UNKNOWN = 0,
  LOADSTONE_DTYPE_BOOL = 1,
  LOADSTONE_DTYPE_U8 = 2,
  LOADSTONE_DTYPE_I8 = 3,
  LOADSTONE_DTYPE_U16 = 4,
  LOADSTONE_DTYPE_I16 = 5,
  LOADSTONE_DTYPE_U32 = 6,
  LOADSTONE_DTYPE_I32 = 7,
  LOADSTONE_DTYPE_U64 = 8,
  LOADSTONE_DTYPE_I64 = 9,
  LOADSTONE_DTYPE_F16 = 10,
  LOADSTONE_DTYPE_BF16 = 11,
  LOADSTONE_DTYPE_F32 = 12,
  LOADSTONE_DTYPE_F64 = 13,
  LOADSTONE_DTYPE_C64 = 14,
  LOADSTONE_DTYPE_C128 = 15,
  LOADSTONE_DTYPE_F8_E4M3 = 16,
  LOADSTONE_DTYPE_F8_E5M2 = 17,
  LOADSTONE_DTYPE_F8_E4M3FNUZ = 18,
  LOADSTONE_DTYPE_F8_E5M2FNUZ = 19,
  LOADSTONE_DTYPE_F8_E8M0 = 20,
  LOADSTONE_DTYPE_F6_E2M3 = 21,
  LOADSTONE_DTYPE_F6_E3M2 = 22,
  LOADSTONE_DTYPE_F4 = 23,
  LOADSTONE_DTYPE_Q4_0 = 24,
  LOADSTONE_DTYPE_Q4_1 = 25,
  LOADSTONE_DTYPE_Q5_0 = 26,
  LOADSTONE_DTYPE_Q5_1 = 27,
  LOADSTONE_DTYPE_Q8_0 = 28,
  LOADSTONE_DTYPE_Q8_1 = 29,
  LOADSTONE_DTYPE_Q2_K = 30,
  LOADSTONE_DTYPE_Q3_K = 31,
  LOADSTONE_DTYPE_Q4_K = 32,
  LOADSTONE_DTYPE_Q5_K = 33,
  LOADSTONE_DTYPE_Q6_K = 34,
  LOADSTONE_DTYPE_Q8_K = 35,
  LOADSTONE_DTYPE_IQ1_S = 36,
  LOADSTONE_DTYPE_IQ1_M = 37,
  LOADSTONE_DTYPE_IQ2_XXS = 38,
  LOADSTONE_DTYPE_IQ2_XS = 39,
  LOADSTONE_DTYPE_IQ2_S = 40,
  LOADSTONE_DTYPE_IQ3_XXS = 41,
  LOADSTONE_DTYPE_IQ3_S = 42,
  LOADSTONE_DTYPE_IQ4_NL = 43,
  LOADSTONE_DTYPE_IQ4_XS = 44,
  LOADSTONE_DTYPE_TQ1_0 = 45,
  LOADSTONE_DTYPE_TQ2_0 = 46,
  LOADSTONE_DTYPE_MXFP4 = 47,
  LOADSTONE_DTYPE_NVFP4 = 48,
  LOADSTONE_DTYPE_Q1_0 = 49
};

enum { LOADSTONE_DEVICE_CPU = 0, LOADSTONE_DEVICE_CUDA = 1 };
typedef struct loadstone_device {
  int32_t kind;
  int32_t index;
} loadstone_device;

enum {
  LOADSTONE_IO_AUTO = 0,
  LOADSTONE_IO_READ = 1,
  LOADSTONE_IO_DIRECT = 2,
  LOADSTONE_IO_MAP = 3
};

enum {
  LOADSTONE_WARNING_NONSTANDARD = 1,
  LOADSTONE_WARNING_IGNORED = 2,
  LOADSTONE_WARNING_OVERFLOW = 3,
  LOADSTONE_WARNING_WAITING = 4
};

typedef struct loadstone_text {
  const char* data;
  size_t size;
} loadstone_text;

typedef void (*loadstone_release_fn)(void* user);
/* In bytes. Returning anything but 0 ends the operation with LOADSTONE_ERROR_CANCELLED. */
typedef int (*loadstone_progress_fn)(void* user, uint64_t done, uint64_t total);
typedef void (*loadstone_warning_fn)(void* user, int32_t code, const char* message);

typedef struct loadstone_checkpoint loadstone_checkpoint;
typedef struct loadstone_tensor loadstone_tensor;
typedef struct loadstone_iterator loadstone_iterator;
typedef struct loadstone_scope loadstone_scope;
typedef struct loadstone_model loadstone_model;

LOADSTONE_API void loadstone_checkpoint_release(loadstone_checkpoint* checkpoint);
LOADSTONE_API void loadstone_tensor_release(loadstone_tensor* tensor);
LOADSTONE_API void loadstone_iterator_release(loadstone_iterator* iterator);
LOADSTONE_API void loadstone_scope_release(loadstone_scope* scope);
LOADSTONE_API void loadstone_model_release(loadstone_model* model);

/* "major.minor.patch" of the library that is running. */
LOADSTONE_API const char* loadstone_version(void);
/* "BF16". NULL for a number that is no dtype. */
LOADSTONE_API const char* loadstone_dtype_name(loadstone_dtype dtype);
/* Takes any letter case and the usual aliases. */
LOADSTONE_API loadstone_status loadstone_parse_dtype(const char* name, loadstone_dtype* out,
                                                     loadstone_error* error);

/* From now on, this thread's calls ask `should_stop` at least once a second while they work or
 * wait, also those that take no `progress`. An answer but 0 ends the call with
 * LOADSTONE_ERROR_CANCELLED. NULL removes it. */
LOADSTONE_API void loadstone_set_stop_check(int (*should_stop)(void* user), void* user);

/* Bytes of the tensors that Loadstone made, in the whole process. */
typedef struct loadstone_memory_stats {
  size_t size;
  uint64_t active; /* In memory of their own. */
  uint64_t mapped;
  uint64_t peak; /* The most that `active` has been since loadstone_reset_peak. */
} loadstone_memory_stats;

LOADSTONE_API loadstone_status loadstone_memory(loadstone_memory_stats* out,
                                                loadstone_error* error);
LOADSTONE_API void loadstone_reset_peak(void);

/* ---- Opening: it reads and validates the headers, and no tensor ---- */

typedef struct loadstone_open_options {
  size_t size;
  const char* format; /* By default the content decides. */
  /* The limits of options.h. */
  uint64_t limit_header_bytes;
  uint64_t limit_metadata_bytes;
  uint64_t limit_tensors;
  uint64_t limit_files;
  uint64_t limit_rank;
  uint64_t limit_nesting;
  int32_t verify_checksums;
  int32_t reserved;
  /* Called with two zeros, many times a second, while opening takes long, as a URL may. */
  loadstone_progress_fn progress;
  void* user;
} loadstone_open_options;

/* A file's bytes, which do not change while they are in use. */
typedef struct loadstone_source {
  size_t size;
  const char* name; /* What messages call it. */
  uint64_t bytes;
  /* Fills all of `out` and returns 0, or else returns an errno, and may put a cause into the
   * error's message. It is called from many threads at once. */
  int (*read)(void* user, uint64_t offset, void* out, size_t count, loadstone_error* error);
  loadstone_release_fn release;
  void* user;
} loadstone_source;

/* A file, a model folder or a shard index, by its path or its URL. */
LOADSTONE_API loadstone_status loadstone_open(const char* path,
                                              const loadstone_open_options* options,
                                              loadstone_checkpoint** out, loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_open_bytes(const void* data, size_t count,
                                                    loadstone_release_fn release, void* user,
                                                    const loadstone_open_options* options,
                                                    loadstone_checkpoint** out,
                                                    loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_open_source(const loadstone_source* source,
                                                     const loadstone_open_options* options,
                                                     loadstone_checkpoint** out,
                                                     loadstone_error* error);
/* Over these tensors' own memory, in this order. */
LOADSTONE_API loadstone_status loadstone_open_tensors(const char* const* names,
                                                      const loadstone_tensor* const* tensors,
                                                      size_t count, loadstone_checkpoint** out,
                                                      loadstone_error* error);

/* ---- What is inside ---- */

typedef struct loadstone_tensor_info {
  size_t size;
  loadstone_text name;
  loadstone_dtype dtype;
  int32_t rank;
  const int64_t* shape; /* Outermost first. */
  uint64_t bytes;
  /* The scheme, for a weight with scales beside it, or one of those. Else empty. */
  loadstone_text quantization;
} loadstone_tensor_info;

/* "safetensors", "gguf", "pytorch", "npy", "npz", "onnx", "memory" or "mixed". */
LOADSTONE_API const char* loadstone_checkpoint_format(const loadstone_checkpoint* checkpoint);
LOADSTONE_API size_t loadstone_checkpoint_size(const loadstone_checkpoint* checkpoint);
LOADSTONE_API loadstone_status loadstone_checkpoint_info_at(const loadstone_checkpoint* checkpoint,
                                                            size_t index,
                                                            loadstone_tensor_info* out,
                                                            loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_checkpoint_info(const loadstone_checkpoint* checkpoint,
                                                         const char* name,
                                                         loadstone_tensor_info* out,
                                                         loadstone_error* error);
/* Reports each, from opening and from every view and delivery so far. */
LOADSTONE_API loadstone_status loadstone_checkpoint_warnings(const loadstone_checkpoint* checkpoint,
                                                             loadstone_warning_fn report,
                                                             void* user, loadstone_error* error);
/* A file of the model folder, such as "config.json", as U8. NULL if there is none. */
LOADSTONE_API loadstone_status
loadstone_checkpoint_side_file(const loadstone_checkpoint* checkpoint, const char* name,
                               loadstone_tensor** out, loadstone_error* error);

/* A metadata value. It is no handle, but borrowed from its checkpoint or model. */
typedef struct loadstone_value loadstone_value;

enum { LOADSTONE_VALUE_TEXT = 0, LOADSTONE_VALUE_NUMBER = 1, LOADSTONE_VALUE_LIST = 2 };

typedef struct loadstone_value_info {
  size_t size;
  int32_t kind;
  loadstone_dtype dtype; /* Of a number, BOOL included. It says which of the next three is set. */
  int64_t as_signed;
  uint64_t as_unsigned; /* BOOL too. */
  double as_float;
  loadstone_text text;
  size_t items; /* Of a list. */
} loadstone_value_info;

LOADSTONE_API size_t loadstone_checkpoint_metadata_size(const loadstone_checkpoint* checkpoint);
/* In the order of the keys. */
LOADSTONE_API loadstone_status loadstone_checkpoint_metadata_at(
    const loadstone_checkpoint* checkpoint, size_t index, loadstone_text* key,
    const loadstone_value** value, loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_value_describe(const loadstone_value* value,
                                                        loadstone_value_info* out,
                                                        loadstone_error* error);
/* NULL unless it is a list that has this item. */
LOADSTONE_API const loadstone_value* loadstone_value_item(const loadstone_value* list,
                                                          size_t index);

/* ---- Views: lazy checkpoints, as in checkpoint.h. A glob's * matches dots ---- */

/* For `slice`, `transpose` and `cast`, a glob that matches nothing is an error. */

/* Python's start:stop:step. INT64_MAX stops at the end, and `step` is positive. */
typedef struct loadstone_range {
  int64_t start;
  int64_t stop;
  int64_t step;
} loadstone_range;

/* A stretch of an axis that is shared out by itself. */
typedef struct loadstone_segment {
  int64_t length; /* If 0, what the other segments leave. */
  int64_t heads;  /* Equal parts that stay whole. If 0, it is cut anywhere. */
} loadstone_segment;

typedef struct loadstone_shard_rule {
  size_t size;
  const char* glob;
  int32_t axis;
  int32_t reserved;
  const loadstone_segment* segments;
  size_t segment_count;
} loadstone_shard_rule;

/* These two are as in quantization.h. */
typedef struct loadstone_dequantize_options {
  size_t size;
  loadstone_dtype dtype; /* By default F32. */
  int32_t reserved;
  const char* const* keep; /* Globs for the weights that stay as they are. */
  size_t keep_count;
  int64_t group_size;
} loadstone_dequantize_options;

typedef struct loadstone_quantize_options {
  size_t size;
  const char* const* keep;
  size_t keep_count;
  int64_t group_size;
  const char* imatrix;
  const char* const* tensor_type_globs;
  const char* const* tensor_type_names; /* Such as "Q6_K". */
  size_t tensor_type_count;
  uint64_t size_bytes; /* The option `size`. The type is then "". */
} loadstone_quantize_options;

/* Keeps what matches a glob, or with `exclude` what matches none. */
LOADSTONE_API loadstone_status loadstone_filter(const loadstone_checkpoint* checkpoint,
                                                const char* const* globs, size_t count,
                                                int32_t exclude, loadstone_checkpoint** out,
                                                loadstone_error* error);
/* Replaces every match of an RE2 pattern. \1 to \9 stand for its groups. */
LOADSTONE_API loadstone_status loadstone_rename(const loadstone_checkpoint* checkpoint,
                                                const char* pattern, const char* replacement,
                                                loadstone_checkpoint** out, loadstone_error* error);
/* One range for each leading axis. */
LOADSTONE_API loadstone_status loadstone_slice(const loadstone_checkpoint* checkpoint,
                                               const char* glob, const loadstone_range* ranges,
                                               size_t count, loadstone_checkpoint** out,
                                               loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_transpose(const loadstone_checkpoint* checkpoint,
                                                   const char* glob, int axis_a, int axis_b,
                                                   loadstone_checkpoint** out,
                                                   loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_concat(const loadstone_checkpoint* checkpoint,
                                                const char* name, const char* const* parts,
                                                size_t count, int axis, loadstone_checkpoint** out,
                                                loadstone_error* error);
/* One rank's part, by one rule or more. Tensors that no rule matches stay whole. */
LOADSTONE_API loadstone_status loadstone_shard(const loadstone_checkpoint* checkpoint, int rank,
                                               int world_size, const loadstone_shard_rule* rules,
                                               size_t count, loadstone_checkpoint** out,
                                               loadstone_error* error);
/* The same by a known model's own rules, as in tensor_parallel.h. */
LOADSTONE_API loadstone_status
loadstone_shard_tensor_parallel(const loadstone_checkpoint* checkpoint, int rank, int world_size,
                                loadstone_checkpoint** out, loadstone_error* error);
/* Converts the floating-point tensors that match, or with NULL all, and decodes quantised ones. */
LOADSTONE_API loadstone_status loadstone_cast(const loadstone_checkpoint* checkpoint,
                                              loadstone_dtype dtype, const char* glob,
                                              loadstone_checkpoint** out, loadstone_error* error);
/* Decodes only the quantised tensors. */
LOADSTONE_API loadstone_status loadstone_dequantize(const loadstone_checkpoint* checkpoint,
                                                    const loadstone_dequantize_options* options,
                                                    loadstone_checkpoint** out,
                                                    loadstone_error* error);
/* "Q8_0", "Q4_K_M", "mlx-4" and the like. */
LOADSTONE_API loadstone_status loadstone_quantize(const loadstone_checkpoint* checkpoint,
                                                  const char* type,
                                                  const loadstone_quantize_options* options,
                                                  loadstone_checkpoint** out,
                                                  loadstone_error* error);
/* With no dtype, each weight keeps its own, and a quantised one becomes F32. The options are for
 * opening the adapter. */
LOADSTONE_API loadstone_status loadstone_merge_lora(const loadstone_checkpoint* checkpoint,
                                                    const char* adapter_path, loadstone_dtype dtype,
                                                    const loadstone_open_options* options,
                                                    loadstone_checkpoint** out,
                                                    loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_to_gguf(const loadstone_checkpoint* checkpoint,
                                                 loadstone_checkpoint** out,
                                                 loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_from_gguf(const loadstone_checkpoint* checkpoint,
                                                   loadstone_checkpoint** out,
                                                   loadstone_error* error);

/* ---- Delivery ---- */

/* As LoadOptions in options.h. */
typedef struct loadstone_load_options {
  size_t size;
  loadstone_dtype dtype;
  int32_t io;
  loadstone_device device;
  uint64_t threads;
  uint64_t memory_limit;
  void* device_stream; /* A cudaStream_t. */
  loadstone_progress_fn progress;
  loadstone_warning_fn on_warning;
  void* user;
  int32_t page_aligned; /* Each tensor has whole pages of its own, so that Metal can wrap it. */
  int32_t reserved;
} loadstone_load_options;

/* One tensor. Here the dtype converts integers and booleans too. */
LOADSTONE_API loadstone_status loadstone_load(const loadstone_checkpoint* checkpoint,
                                              const char* name,
                                              const loadstone_load_options* options,
                                              loadstone_tensor** out, loadstone_error* error);
/* Every tensor, in one parallel pass. The iterator holds each, sorted, until it hands it over. */
LOADSTONE_API loadstone_status loadstone_load_all(const loadstone_checkpoint* checkpoint,
                                                  const loadstone_load_options* options,
                                                  loadstone_iterator** out, loadstone_error* error);
/* Every tensor in order, loaded as the iterator advances. It can be released early. */
LOADSTONE_API loadstone_status loadstone_stream(const loadstone_checkpoint* checkpoint,
                                                const loadstone_load_options* options,
                                                loadstone_iterator** out, loadstone_error* error);
/* Fills your tensors, each in its own dtype, strides and device. */
LOADSTONE_API loadstone_status loadstone_load_into(const loadstone_checkpoint* checkpoint,
                                                   const char* const* names,
                                                   loadstone_tensor* const* tensors, size_t count,
                                                   const loadstone_load_options* options,
                                                   loadstone_error* error);
/* At the end it succeeds, with NULL for the tensor. A failure is given once, and is the end. The
 * name is valid until the next call. */
LOADSTONE_API loadstone_status loadstone_iterator_next(loadstone_iterator* iterator,
                                                       loadstone_text* name, loadstone_tensor** out,
                                                       loadstone_error* error);

/* ---- Tensors ---- */

typedef struct loadstone_layout {
  size_t size;
  void* data; /* The first element. */
  loadstone_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  /* In elements. They may be 0 or negative. As an input, NULL is row-major. */
  const int64_t* strides;
  loadstone_device device;
  /* Outputs only. */
  uint64_t bytes; /* Of the values, were they contiguous. */
  int32_t is_contiguous;
  int32_t reserved;
} loadstone_layout;

LOADSTONE_API loadstone_status loadstone_tensor_layout(const loadstone_tensor* tensor,
                                                       loadstone_layout* out,
                                                       loadstone_error* error);
/* Uninitialised, row-major and 64-byte aligned. */
LOADSTONE_API loadstone_status loadstone_tensor_empty(loadstone_dtype dtype, const int64_t* shape,
                                                      int32_t rank, loadstone_device device,
                                                      loadstone_tensor** out,
                                                      loadstone_error* error);
/* Over your memory. */
LOADSTONE_API loadstone_status loadstone_tensor_wrap(const loadstone_layout* layout,
                                                     loadstone_release_fn release, void* user,
                                                     loadstone_tensor** out,
                                                     loadstone_error* error);
/* These two share the memory. */
LOADSTONE_API loadstone_status loadstone_tensor_slice(const loadstone_tensor* tensor,
                                                      const loadstone_range* ranges, size_t count,
                                                      loadstone_tensor** out,
                                                      loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_tensor_transpose(const loadstone_tensor* tensor,
                                                          int axis_a, int axis_b,
                                                          loadstone_tensor** out,
                                                          loadstone_error* error);
/* A row-major copy, in this dtype and on this device. */
LOADSTONE_API loadstone_status loadstone_tensor_copy(const loadstone_tensor* tensor,
                                                     loadstone_dtype dtype, loadstone_device device,
                                                     loadstone_tensor** out,
                                                     loadstone_error* error);
/* `count` values from the `first` on, in row-major order, of any strides and real dtype. */
LOADSTONE_API loadstone_status loadstone_tensor_read_floats(const loadstone_tensor* tensor,
                                                            int64_t first, size_t count, float* out,
                                                            loadstone_error* error);

/* ---- Saving: it streams, and replaces the path atomically ---- */

/* As SaveOptions in options.h. */
typedef struct loadstone_save_options {
  size_t size;
  const char* format;
  /* Texts that are set over the checkpoint's own metadata. A value of NULL removes its key. */
  const char* const* set_metadata_keys;
  const char* const* set_metadata_values;
  size_t set_metadata_count;
  uint64_t max_shard_size;
  int32_t no_sync;
  int32_t no_overwrite;
  int32_t compress;
  int32_t write_tied_once;
  uint64_t threads;
  loadstone_progress_fn progress;
  loadstone_warning_fn on_warning;
  void* user;
} loadstone_save_options;

/* To a file if the extension is a format's, else to a model folder. */
LOADSTONE_API loadstone_status loadstone_save(const char* path,
                                              const loadstone_checkpoint* checkpoint,
                                              const loadstone_save_options* options,
                                              loadstone_error* error);

/* ---- Scopes: a model asks for its weights by name and shape, as in scope.h ---- */

enum { LOADSTONE_ANY = -1 }; /* As a rank it accepts any shape, and as a dimension any length. */

typedef struct loadstone_get_options {
  size_t size;
  loadstone_dtype dtype; /* By default the scope's. This one converts integers and booleans too. */
  int32_t reserved;
} loadstone_get_options;

LOADSTONE_API loadstone_status loadstone_scope_new(const loadstone_checkpoint* checkpoint,
                                                   const loadstone_load_options* options,
                                                   loadstone_scope** out, loadstone_error* error);
/* The scope of the names that begin with its prefix, `part` and a dot. */
LOADSTONE_API loadstone_status loadstone_scope_child(const loadstone_scope* scope, const char* part,
                                                     loadstone_scope** out, loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_scope_contains(const loadstone_scope* scope,
                                                        const char* name, int32_t* out,
                                                        loadstone_error* error);
/* Loads a tensor and marks it as used. While it lives, asking for it again shares its memory. */
LOADSTONE_API loadstone_status loadstone_scope_get(const loadstone_scope* scope, const char* name,
                                                   const int64_t* shape, int32_t rank,
                                                   const loadstone_get_options* options,
                                                   loadstone_tensor** out, loadstone_error* error);
/* Fails, naming them, if tensors below the prefix are unused and match none of the globs. */
LOADSTONE_API loadstone_status loadstone_scope_check_all_used(const loadstone_scope* scope,
                                                              const char* const* ignored,
                                                              size_t count, loadstone_error* error);
/* Marks the tensors that match as used. */
LOADSTONE_API loadstone_status loadstone_scope_ignore(const loadstone_scope* scope,
                                                      const char* glob, loadstone_error* error);
/* Calls `make` on stand-ins, reports every mismatch at once, loads all that it asked for in one
 * parallel pass, and calls it again on the real tensors. Its scope is borrowed for that call. To
 * fail, it returns a status, which is passed on with the error that it filled. */
typedef loadstone_status (*loadstone_make_fn)(void* user, const loadstone_scope* scope,
                                              int32_t is_real, loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_scope_bind(const loadstone_scope* scope,
                                                    loadstone_make_fn make, void* user,
                                                    loadstone_error* error);

/* ---- Converting: what the command `loadstone convert` does, with the same guards ---- */

/* As ConvertOptions in convert.h. */
typedef struct loadstone_convert_options {
  size_t size;
  const char* root;
  const char* const* include;
  size_t include_count;
  const char* const* exclude;
  size_t exclude_count;
  const char* const* lora;
  size_t lora_count;
  const double* lora_scale;
  size_t lora_scale_count;
  int32_t plain;
  int32_t dequantize;
  loadstone_dtype dtype;
  int32_t reserved;
  const char* quantize;
  int64_t group_size;
  const char* const* keep;
  size_t keep_count;
  const char* const* rename_patterns;
  const char* const* rename_replacements;
  size_t rename_count;
  const char* const* metadata_keys;
  const char* const* metadata_values; /* Each is parsed as the type of its key. */
  size_t metadata_count;
  const char* const* drop_metadata;
  size_t drop_metadata_count;
  const char* to;
  uint64_t max_shard_size;
  int32_t compress;
  int32_t dry_run;
  int32_t force;
  int32_t no_sync;
  /* The source's format, and the limits for the source and the adapters. */
  const char* format;
  uint64_t limit_header_bytes;
  uint64_t limit_metadata_bytes;
  uint64_t limit_tensors;
  uint64_t limit_files;
  uint64_t limit_rank;
  uint64_t limit_nesting;
  uint64_t threads;
  /* Also called with two zeros, many times a second, while the source's URL is being opened. */
  loadstone_progress_fn progress;
  loadstone_warning_fn on_warning;
  void* user;
  const char* architecture;
  const char* tokenizer;
  const char* base;
  const char* mmproj;
  const char* const* metadata_type_keys;
  const char* const* metadata_type_names; /* Such as "U32" or "list:F32". */
  size_t metadata_type_count;
  const char* const* metadata_file_keys;
  const char* const* metadata_file_paths;
  size_t metadata_file_count;
  const char* imatrix;
  const char* const* tensor_type_globs;
  const char* const* tensor_type_names; /* Such as "Q6_K". */
  size_t tensor_type_count;
  uint64_t size_bytes; /* The option `size`. `quantize` is then NULL. */
} loadstone_convert_options;

/* A handle to what was written, or would be in a dry run. It keeps no file open. */
typedef struct loadstone_convert_result loadstone_convert_result;

/* The source is a path or a URL. The destination is a file if its extension is a format's, and
 * else a model folder. */
LOADSTONE_API loadstone_status loadstone_convert(const char* source, const char* destination,
                                                 const loadstone_convert_options* options,
                                                 loadstone_convert_result** out,
                                                 loadstone_error* error);
LOADSTONE_API void loadstone_convert_result_release(loadstone_convert_result* result);
/* NULL, or a sentence to show to the user, because the result may not be what they expect. */
LOADSTONE_API const char* loadstone_convert_result_note(const loadstone_convert_result* result);
/* The path of a file, or NULL past the last one. */
LOADSTONE_API const char* loadstone_convert_result_file(const loadstone_convert_result* result,
                                                        size_t index);
/* The same for the files of a replaced set that were deleted, or that a dry run would delete. */
LOADSTONE_API const char* loadstone_convert_result_deleted(const loadstone_convert_result* result,
                                                           size_t index);
/* How many tensors the files hold. */
LOADSTONE_API size_t loadstone_convert_result_size(const loadstone_convert_result* result);
LOADSTONE_API loadstone_status
loadstone_convert_result_info_at(const loadstone_convert_result* result, size_t index,
                                 loadstone_tensor_info* out, loadstone_error* error);

/* ---- Models of any known family, checked against their config, as in model_weights.h ---- */

/* As models::Config in model_config.h. A number that it lacks is 0. */
typedef struct loadstone_config {
  size_t size;
  const char* architecture;
  const char* hidden_act;
  int64_t vocab_size;
  int64_t hidden_size;
  int64_t intermediate_size;
  int64_t num_hidden_layers;
  int64_t num_attention_heads;
  int64_t num_key_value_heads;
  int64_t head_dim;
  int64_t max_position_embeddings;
  double rms_norm_eps;
  double embedding_scale;
  double query_pre_attn_scalar;
  double final_logit_softcapping;
  int32_t tie_word_embeddings;
  int32_t qkv_bias;
  int32_t o_proj_bias;
  int32_t mlp_bias;
  int32_t qk_norm;
  int32_t sandwich_norms;
  int32_t norms_add_one;
  int32_t reserved;
} loadstone_config;

typedef struct loadstone_layer_config {
  size_t size;
  int64_t sliding_window; /* 0 if it sees every position. */
  double rope_attention_factor;
  /* head_dim / 2 of them. NULL for a kind of rope that is unknown. */
  const float* rope_frequencies;
} loadstone_layer_config;

/* The layer of a module that is in none, or the expert of one that is no expert's. */
enum { LOADSTONE_NO_INDEX = -1 };

/* As models::Module. Its tensors' names are for loadstone_model_tensor, and are NULL for those that
 * it lacks. */
typedef struct loadstone_module {
  size_t size;
  const char* role; /* "q_proj" */
  const char* name; /* "model.layers.0.self_attn.q_proj" */
  int32_t layer;
  int32_t expert;
  int64_t rows;    /* Rows and columns count values, whatever form the weight is held in. */
  int64_t columns; /* A norm's weight is a vector, and has 0. */
  const char* weight_name;
  const char* bias_name;
  /* The rest is as Scaling in quantization.h, and is 0 unless the weight has scales beside it. */
  const char* scaling_mode;
  int32_t scaling_bits;
  int32_t reserved;
  int64_t scaling_block[2]; /* So many rows and columns share a scale. */
  const char* scales_name;
  const char* biases_name;
  const char* const* other_scale_names;
  size_t other_scale_count;
} loadstone_module;

LOADSTONE_API loadstone_status loadstone_load_model(const loadstone_checkpoint* checkpoint,
                                                    const loadstone_load_options* options,
                                                    loadstone_model** out, loadstone_error* error);
/* The family: "qwen3_moe". */
LOADSTONE_API const char* loadstone_model_architecture(const loadstone_model* model);
/* By transformers' key: an I64, an F64, a BOOL or a text. NULL if the model has no such key. */
LOADSTONE_API const loadstone_value* loadstone_model_hyperparameter(const loadstone_model* model,
                                                                    const char* key);
/* The keys are sorted. NULL past the last one. */
LOADSTONE_API const char* loadstone_model_hyperparameter_key(const loadstone_model* model,
                                                             size_t index);
/* The modules are listed layer by layer, and a tied head is among them. */
LOADSTONE_API size_t loadstone_model_module_count(const loadstone_model* model);
LOADSTONE_API loadstone_status loadstone_model_module(const loadstone_model* model, size_t index,
                                                      loadstone_module* out,
                                                      loadstone_error* error);
/* Fails with LOADSTONE_ERROR_TENSOR_NOT_FOUND if the model has no such module. */
LOADSTONE_API loadstone_status loadstone_model_at(const loadstone_model* model, const char* role,
                                                  int32_t layer, int32_t expert,
                                                  loadstone_module* out, loadstone_error* error);
/* These two describe a decoder of Llama's kind. They fail with LOADSTONE_ERROR_UNSUPPORTED for a
 * family whose attention they cannot describe, such as BERT or GPT-2. */
LOADSTONE_API loadstone_status loadstone_model_config(const loadstone_model* model,
                                                      loadstone_config* out,
                                                      loadstone_error* error);
LOADSTONE_API loadstone_status loadstone_model_layer_config(const loadstone_model* model,
                                                            size_t layer,
                                                            loadstone_layer_config* out,
                                                            loadstone_error* error);
/* By a text-only model's name: "model.layers.0.mlp.up_proj.weight". A tied head is found too. */
LOADSTONE_API loadstone_status loadstone_model_tensor(const loadstone_model* model,
                                                      const char* name, loadstone_tensor** out,
                                                      loadstone_error* error);
/* What to save: all but a tied head. */
LOADSTONE_API loadstone_status loadstone_model_tensors(const loadstone_model* model,
                                                       loadstone_iterator** out,
                                                       loadstone_error* error);
/* Lets its tensors go, at any time and from any thread; asking for one is then an error. Those that
 * you hold stay valid, and so do its config, hyperparameters and modules. Releasing it lets its
 * tensors go too. */
LOADSTONE_API void loadstone_model_close(loadstone_model* model);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(performance-enum-size) */

#endif
