/* What programs that are already built rely on, on 64-bit systems. Lines are only ever added here,
 * and only the SIZE of a struct that starts with `size` may grow. symbols.txt has the exports. */

#include <loadstone/c.h>

#define SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), #type)
#define FIELD(type, field, offset, bytes) \
  _Static_assert(offsetof(type, field) == (offset) && sizeof(((type*)0)->field) == (bytes), #field)
#define VALUE(name, value) _Static_assert((name) == (value), #name)
#define TYPE(value, ...) _Static_assert(_Generic((value), __VA_ARGS__: 1, default: 0), #value)

SIZE(loadstone_error, 4096);
FIELD(loadstone_error, code, 0, 4);
FIELD(loadstone_error, system_code, 4, 4);
FIELD(loadstone_error, message, 8, 4088);

SIZE(loadstone_device, 8);
FIELD(loadstone_device, kind, 0, 4);
FIELD(loadstone_device, index, 4, 4);

SIZE(loadstone_text, 16);
FIELD(loadstone_text, data, 0, 8);
FIELD(loadstone_text, size, 8, 8);

SIZE(loadstone_memory_stats, 32);
FIELD(loadstone_memory_stats, size, 0, 8);
FIELD(loadstone_memory_stats, active, 8, 8);
FIELD(loadstone_memory_stats, mapped, 16, 8);
FIELD(loadstone_memory_stats, peak, 24, 8);

SIZE(loadstone_open_options, 88);
FIELD(loadstone_open_options, size, 0, 8);
FIELD(loadstone_open_options, format, 8, 8);
FIELD(loadstone_open_options, limit_header_bytes, 16, 8);
FIELD(loadstone_open_options, limit_metadata_bytes, 24, 8);
FIELD(loadstone_open_options, limit_tensors, 32, 8);
FIELD(loadstone_open_options, limit_files, 40, 8);
FIELD(loadstone_open_options, limit_rank, 48, 8);
FIELD(loadstone_open_options, limit_nesting, 56, 8);
FIELD(loadstone_open_options, verify_checksums, 64, 4);
FIELD(loadstone_open_options, reserved, 68, 4);
FIELD(loadstone_open_options, progress, 72, 8);
FIELD(loadstone_open_options, user, 80, 8);

SIZE(loadstone_source, 48);
FIELD(loadstone_source, size, 0, 8);
FIELD(loadstone_source, name, 8, 8);
FIELD(loadstone_source, bytes, 16, 8);
FIELD(loadstone_source, read, 24, 8);
FIELD(loadstone_source, release, 32, 8);
FIELD(loadstone_source, user, 40, 8);

SIZE(loadstone_tensor_info, 64);
FIELD(loadstone_tensor_info, size, 0, 8);
FIELD(loadstone_tensor_info, name, 8, 16);
FIELD(loadstone_tensor_info, dtype, 24, 4);
FIELD(loadstone_tensor_info, rank, 28, 4);
FIELD(loadstone_tensor_info, shape, 32, 8);
FIELD(loadstone_tensor_info, bytes, 40, 8);
FIELD(loadstone_tensor_info, quantization, 48, 16);

SIZE(loadstone_value_info, 64);
FIELD(loadstone_value_info, size, 0, 8);
FIELD(loadstone_value_info, kind, 8, 4);
FIELD(loadstone_value_info, dtype, 12, 4);
FIELD(loadstone_value_info, as_signed, 16, 8);
FIELD(loadstone_value_info, as_unsigned, 24, 8);
FIELD(loadstone_value_info, as_float, 32, 8);
FIELD(loadstone_value_info, text, 40, 16);
FIELD(loadstone_value_info, items, 56, 8);

SIZE(loadstone_range, 24);
FIELD(loadstone_range, start, 0, 8);
FIELD(loadstone_range, stop, 8, 8);
FIELD(loadstone_range, step, 16, 8);

SIZE(loadstone_segment, 16);
FIELD(loadstone_segment, length, 0, 8);
FIELD(loadstone_segment, heads, 8, 8);

SIZE(loadstone_shard_rule, 40);
FIELD(loadstone_shard_rule, size, 0, 8);
FIELD(loadstone_shard_rule, glob, 8, 8);
FIELD(loadstone_shard_rule, axis, 16, 4);
FIELD(loadstone_shard_rule, reserved, 20, 4);
FIELD(loadstone_shard_rule, segments, 24, 8);
FIELD(loadstone_shard_rule, segment_count, 32, 8);

SIZE(loadstone_dequantize_options, 40);
FIELD(loadstone_dequantize_options, size, 0, 8);
FIELD(loadstone_dequantize_options, dtype, 8, 4);
FIELD(loadstone_dequantize_options, reserved, 12, 4);
FIELD(loadstone_dequantize_options, keep, 16, 8);
FIELD(loadstone_dequantize_options, keep_count, 24, 8);
FIELD(loadstone_dequantize_options, group_size, 32, 8);

SIZE(loadstone_get_options, 16);
FIELD(loadstone_get_options, size, 0, 8);
FIELD(loadstone_get_options, dtype, 8, 4);
FIELD(loadstone_get_options, reserved, 12, 4);

SIZE(loadstone_quantize_options, 72);
FIELD(loadstone_quantize_options, size, 0, 8);
FIELD(loadstone_quantize_options, keep, 8, 8);
FIELD(loadstone_quantize_options, keep_count, 16, 8);
FIELD(loadstone_quantize_options, group_size, 24, 8);
FIELD(loadstone_quantize_options, imatrix, 32, 8);
FIELD(loadstone_quantize_options, tensor_type_globs, 40, 8);
FIELD(loadstone_quantize_options, tensor_type_names, 48, 8);
FIELD(loadstone_quantize_options, tensor_type_count, 56, 8);
FIELD(loadstone_quantize_options, size_bytes, 64, 8);

SIZE(loadstone_load_options, 80);
FIELD(loadstone_load_options, size, 0, 8);
FIELD(loadstone_load_options, dtype, 8, 4);
FIELD(loadstone_load_options, io, 12, 4);
FIELD(loadstone_load_options, device, 16, 8);
FIELD(loadstone_load_options, threads, 24, 8);
FIELD(loadstone_load_options, memory_limit, 32, 8);
FIELD(loadstone_load_options, device_stream, 40, 8);
FIELD(loadstone_load_options, progress, 48, 8);
FIELD(loadstone_load_options, on_warning, 56, 8);
FIELD(loadstone_load_options, user, 64, 8);
FIELD(loadstone_load_options, page_aligned, 72, 4);
FIELD(loadstone_load_options, reserved, 76, 4);

SIZE(loadstone_layout, 64);
FIELD(loadstone_layout, size, 0, 8);
FIELD(loadstone_layout, data, 8, 8);
FIELD(loadstone_layout, dtype, 16, 4);
FIELD(loadstone_layout, rank, 20, 4);
FIELD(loadstone_layout, shape, 24, 8);
FIELD(loadstone_layout, strides, 32, 8);
FIELD(loadstone_layout, device, 40, 8);
FIELD(loadstone_layout, bytes, 48, 8);
FIELD(loadstone_layout, is_contiguous, 56, 4);
FIELD(loadstone_layout, reserved, 60, 4);

SIZE(loadstone_save_options, 96);
FIELD(loadstone_save_options, size, 0, 8);
FIELD(loadstone_save_options, format, 8, 8);
FIELD(loadstone_save_options, set_metadata_keys, 16, 8);
FIELD(loadstone_save_options, set_metadata_values, 24, 8);
FIELD(loadstone_save_options, set_metadata_count, 32, 8);
FIELD(loadstone_save_options, max_shard_size, 40, 8);
FIELD(loadstone_save_options, no_sync, 48, 4);
FIELD(loadstone_save_options, no_overwrite, 52, 4);
FIELD(loadstone_save_options, compress, 56, 4);
FIELD(loadstone_save_options, write_tied_once, 60, 4);
FIELD(loadstone_save_options, threads, 64, 8);
FIELD(loadstone_save_options, progress, 72, 8);
FIELD(loadstone_save_options, on_warning, 80, 8);
FIELD(loadstone_save_options, user, 88, 8);

SIZE(loadstone_convert_options, 432);
FIELD(loadstone_convert_options, size, 0, 8);
FIELD(loadstone_convert_options, root, 8, 8);
FIELD(loadstone_convert_options, include, 16, 8);
FIELD(loadstone_convert_options, include_count, 24, 8);
FIELD(loadstone_convert_options, exclude, 32, 8);
FIELD(loadstone_convert_options, exclude_count, 40, 8);
FIELD(loadstone_convert_options, lora, 48, 8);
FIELD(loadstone_convert_options, lora_count, 56, 8);
FIELD(loadstone_convert_options, lora_scale, 64, 8);
FIELD(loadstone_convert_options, lora_scale_count, 72, 8);
FIELD(loadstone_convert_options, plain, 80, 4);
FIELD(loadstone_convert_options, dequantize, 84, 4);
FIELD(loadstone_convert_options, dtype, 88, 4);
FIELD(loadstone_convert_options, reserved, 92, 4);
FIELD(loadstone_convert_options, quantize, 96, 8);
FIELD(loadstone_convert_options, group_size, 104, 8);
FIELD(loadstone_convert_options, keep, 112, 8);
FIELD(loadstone_convert_options, keep_count, 120, 8);
FIELD(loadstone_convert_options, rename_patterns, 128, 8);
FIELD(loadstone_convert_options, rename_replacements, 136, 8);
FIELD(loadstone_convert_options, rename_count, 144, 8);
FIELD(loadstone_convert_options, metadata_keys, 152, 8);
FIELD(loadstone_convert_options, metadata_values, 160, 8);
FIELD(loadstone_convert_options, metadata_count, 168, 8);
FIELD(loadstone_convert_options, drop_metadata, 176, 8);
FIELD(loadstone_convert_options, drop_metadata_count, 184, 8);
FIELD(loadstone_convert_options, to, 192, 8);
FIELD(loadstone_convert_options, max_shard_size, 200, 8);
FIELD(loadstone_convert_options, compress, 208, 4);
FIELD(loadstone_convert_options, dry_run, 212, 4);
FIELD(loadstone_convert_options, force, 216, 4);
FIELD(loadstone_convert_options, no_sync, 220, 4);
FIELD(loadstone_convert_options, format, 224, 8);
FIELD(loadstone_convert_options, limit_header_bytes, 232, 8);
FIELD(loadstone_convert_options, limit_metadata_bytes, 240, 8);
FIELD(loadstone_convert_options, limit_tensors, 248, 8);
FIELD(loadstone_convert_options, limit_files, 256, 8);
FIELD(loadstone_convert_options, limit_rank, 264, 8);
FIELD(loadstone_convert_options, limit_nesting, 272, 8);
FIELD(loadstone_convert_options, threads, 280, 8);
FIELD(loadstone_convert_options, progress, 288, 8);
FIELD(loadstone_convert_options, on_warning, 296, 8);
FIELD(loadstone_convert_options, user, 304, 8);
FIELD(loadstone_convert_options, architecture, 312, 8);
FIELD(loadstone_convert_options, tokenizer, 320, 8);
FIELD(loadstone_convert_options, base, 328, 8);
FIELD(loadstone_convert_options, mmproj, 336, 8);
FIELD(loadstone_convert_options, metadata_type_keys, 344, 8);
FIELD(loadstone_convert_options, metadata_type_names, 352, 8);
FIELD(loadstone_convert_options, metadata_type_count, 360, 8);
FIELD(loadstone_convert_options, metadata_file_keys, 368, 8);
FIELD(loadstone_convert_options, metadata_file_paths, 376, 8);
FIELD(loadstone_convert_options, metadata_file_count, 384, 8);
FIELD(loadstone_convert_options, imatrix, 392, 8);
FIELD(loadstone_convert_options, tensor_type_globs, 400, 8);
FIELD(loadstone_convert_options, tensor_type_names, 408, 8);
FIELD(loadstone_convert_options, tensor_type_count, 416, 8);
FIELD(loadstone_convert_options, size_bytes, 424, 8);

SIZE(loadstone_config, 152);
FIELD(loadstone_config, size, 0, 8);
FIELD(loadstone_config, architecture, 8, 8);
FIELD(loadstone_config, hidden_act, 16, 8);
FIELD(loadstone_config, vocab_size, 24, 8);
FIELD(loadstone_config, hidden_size, 32, 8);
FIELD(loadstone_config, intermediate_size, 40, 8);
FIELD(loadstone_config, num_hidden_layers, 48, 8);
FIELD(loadstone_config, num_attention_heads, 56, 8);
FIELD(loadstone_config, num_key_value_heads, 64, 8);
FIELD(loadstone_config, head_dim, 72, 8);
FIELD(loadstone_config, max_position_embeddings, 80, 8);
FIELD(loadstone_config, rms_norm_eps, 88, 8);
FIELD(loadstone_config, embedding_scale, 96, 8);
FIELD(loadstone_config, query_pre_attn_scalar, 104, 8);
FIELD(loadstone_config, final_logit_softcapping, 112, 8);
FIELD(loadstone_config, tie_word_embeddings, 120, 4);
FIELD(loadstone_config, qkv_bias, 124, 4);
FIELD(loadstone_config, o_proj_bias, 128, 4);
FIELD(loadstone_config, mlp_bias, 132, 4);
FIELD(loadstone_config, qk_norm, 136, 4);
FIELD(loadstone_config, sandwich_norms, 140, 4);
FIELD(loadstone_config, norms_add_one, 144, 4);
FIELD(loadstone_config, reserved, 148, 4);

SIZE(loadstone_layer_config, 32);
FIELD(loadstone_layer_config, size, 0, 8);
FIELD(loadstone_layer_config, sliding_window, 8, 8);
FIELD(loadstone_layer_config, rope_attention_factor, 16, 8);
FIELD(loadstone_layer_config, rope_frequencies, 24, 8);

SIZE(loadstone_module, 128);
FIELD(loadstone_module, size, 0, 8);
FIELD(loadstone_module, role, 8, 8);
FIELD(loadstone_module, name, 16, 8);
FIELD(loadstone_module, layer, 24, 4);
FIELD(loadstone_module, expert, 28, 4);
FIELD(loadstone_module, rows, 32, 8);
FIELD(loadstone_module, columns, 40, 8);
FIELD(loadstone_module, weight_name, 48, 8);
FIELD(loadstone_module, bias_name, 56, 8);
FIELD(loadstone_module, scaling_mode, 64, 8);
FIELD(loadstone_module, scaling_bits, 72, 4);
FIELD(loadstone_module, reserved, 76, 4);
FIELD(loadstone_module, scaling_block, 80, 16);
FIELD(loadstone_module, scales_name, 96, 8);
FIELD(loadstone_module, biases_name, 104, 8);
FIELD(loadstone_module, other_scale_names, 112, 8);
FIELD(loadstone_module, other_scale_count, 120, 8);

VALUE(LOADSTONE_OK, 0);
VALUE(LOADSTONE_ERROR_INVALID_ARGUMENT, 1);
VALUE(LOADSTONE_ERROR_FILE_NOT_FOUND, 2);
VALUE(LOADSTONE_ERROR_FILE_EXISTS, 3);
VALUE(LOADSTONE_ERROR_IO, 4);
VALUE(LOADSTONE_ERROR_UNKNOWN_FORMAT, 5);
VALUE(LOADSTONE_ERROR_TRUNCATED, 6);
VALUE(LOADSTONE_ERROR_MALFORMED, 7);
VALUE(LOADSTONE_ERROR_UNSUPPORTED, 8);
VALUE(LOADSTONE_ERROR_LIMIT_EXCEEDED, 9);
VALUE(LOADSTONE_ERROR_OUT_OF_MEMORY, 10);
VALUE(LOADSTONE_ERROR_TENSOR_NOT_FOUND, 11);
VALUE(LOADSTONE_ERROR_DUPLICATE_NAME, 12);
VALUE(LOADSTONE_ERROR_SHAPE_MISMATCH, 13);
VALUE(LOADSTONE_ERROR_VALUE_OUT_OF_RANGE, 14);
VALUE(LOADSTONE_ERROR_FILE_CHANGED, 15);
VALUE(LOADSTONE_ERROR_CANCELLED, 16);
VALUE(LOADSTONE_ERROR_TENSOR_UNUSED, 17);
VALUE(LOADSTONE_ERROR_DEVICE, 18);
VALUE(LOADSTONE_ERROR_NETWORK, 19);
VALUE(LOADSTONE_ERROR_ACCESS_DENIED, 20);
VALUE(LOADSTONE_ERROR_INTERNAL, 255);
VALUE(LOADSTONE_DTYPE_UNKNOWN, 0);
VALUE(LOADSTONE_DTYPE_BOOL, 1);
VALUE(LOADSTONE_DTYPE_U8, 2);
VALUE(LOADSTONE_DTYPE_I8, 3);
VALUE(LOADSTONE_DTYPE_U16, 4);
VALUE(LOADSTONE_DTYPE_I16, 5);
VALUE(LOADSTONE_DTYPE_U32, 6);
VALUE(LOADSTONE_DTYPE_I32, 7);
VALUE(LOADSTONE_DTYPE_U64, 8);
VALUE(LOADSTONE_DTYPE_I64, 9);
VALUE(LOADSTONE_DTYPE_F16, 10);
VALUE(LOADSTONE_DTYPE_BF16, 11);
VALUE(LOADSTONE_DTYPE_F32, 12);
VALUE(LOADSTONE_DTYPE_F64, 13);
VALUE(LOADSTONE_DTYPE_C64, 14);
VALUE(LOADSTONE_DTYPE_C128, 15);
VALUE(LOADSTONE_DTYPE_F8_E4M3, 16);
VALUE(LOADSTONE_DTYPE_F8_E5M2, 17);
VALUE(LOADSTONE_DTYPE_F8_E4M3FNUZ, 18);
VALUE(LOADSTONE_DTYPE_F8_E5M2FNUZ, 19);
VALUE(LOADSTONE_DTYPE_F8_E8M0, 20);
VALUE(LOADSTONE_DTYPE_F6_E2M3, 21);
VALUE(LOADSTONE_DTYPE_F6_E3M2, 22);
VALUE(LOADSTONE_DTYPE_F4, 23);
VALUE(LOADSTONE_DTYPE_Q4_0, 24);
VALUE(LOADSTONE_DTYPE_Q4_1, 25);
VALUE(LOADSTONE_DTYPE_Q5_0, 26);
VALUE(LOADSTONE_DTYPE_Q5_1, 27);
VALUE(LOADSTONE_DTYPE_Q8_0, 28);
VALUE(LOADSTONE_DTYPE_Q8_1, 29);
VALUE(LOADSTONE_DTYPE_Q2_K, 30);
VALUE(LOADSTONE_DTYPE_Q3_K, 31);
VALUE(LOADSTONE_DTYPE_Q4_K, 32);
VALUE(LOADSTONE_DTYPE_Q5_K, 33);
VALUE(LOADSTONE_DTYPE_Q6_K, 34);
VALUE(LOADSTONE_DTYPE_Q8_K, 35);
VALUE(LOADSTONE_DTYPE_IQ1_S, 36);
VALUE(LOADSTONE_DTYPE_IQ1_M, 37);
VALUE(LOADSTONE_DTYPE_IQ2_XXS, 38);
VALUE(LOADSTONE_DTYPE_IQ2_XS, 39);
VALUE(LOADSTONE_DTYPE_IQ2_S, 40);
VALUE(LOADSTONE_DTYPE_IQ3_XXS, 41);
VALUE(LOADSTONE_DTYPE_IQ3_S, 42);
VALUE(LOADSTONE_DTYPE_IQ4_NL, 43);
VALUE(LOADSTONE_DTYPE_IQ4_XS, 44);
VALUE(LOADSTONE_DTYPE_TQ1_0, 45);
VALUE(LOADSTONE_DTYPE_TQ2_0, 46);
VALUE(LOADSTONE_DTYPE_MXFP4, 47);
VALUE(LOADSTONE_DTYPE_NVFP4, 48);
VALUE(LOADSTONE_DTYPE_Q1_0, 49);
VALUE(LOADSTONE_DEVICE_CPU, 0);
VALUE(LOADSTONE_DEVICE_CUDA, 1);
VALUE(LOADSTONE_IO_AUTO, 0);
VALUE(LOADSTONE_IO_READ, 1);
VALUE(LOADSTONE_IO_DIRECT, 2);
VALUE(LOADSTONE_IO_MAP, 3);
VALUE(LOADSTONE_WARNING_NONSTANDARD, 1);
VALUE(LOADSTONE_WARNING_IGNORED, 2);
VALUE(LOADSTONE_WARNING_OVERFLOW, 3);
VALUE(LOADSTONE_WARNING_WAITING, 4);
VALUE(LOADSTONE_VALUE_TEXT, 0);
VALUE(LOADSTONE_VALUE_NUMBER, 1);
VALUE(LOADSTONE_VALUE_LIST, 2);
VALUE(LOADSTONE_ANY, -1);
VALUE(LOADSTONE_NO_INDEX, -1);

TYPE((loadstone_status)0, int32_t);
TYPE((loadstone_dtype)0, int32_t);
TYPE((loadstone_release_fn)0, void (*)(void*));
TYPE((loadstone_progress_fn)0, int (*)(void*, uint64_t, uint64_t));
TYPE((loadstone_warning_fn)0, void (*)(void*, int32_t, const char*));
TYPE((loadstone_make_fn)0, int32_t (*)(void*, const loadstone_scope*, int32_t, loadstone_error*));
TYPE(((loadstone_source*)0)->read, int (*)(void*, uint64_t, void*, size_t, loadstone_error*));

TYPE(&loadstone_checkpoint_release, void (*)(loadstone_checkpoint*));
TYPE(&loadstone_tensor_release, void (*)(loadstone_tensor*));
TYPE(&loadstone_iterator_release, void (*)(loadstone_iterator*));
TYPE(&loadstone_scope_release, void (*)(loadstone_scope*));
TYPE(&loadstone_model_release, void (*)(loadstone_model*));
TYPE(&loadstone_version, const char* (*)(void));
TYPE(&loadstone_dtype_name, const char* (*)(loadstone_dtype));
TYPE(&loadstone_parse_dtype, loadstone_status (*)(const char*, loadstone_dtype*, loadstone_error*));
TYPE(&loadstone_memory, loadstone_status (*)(loadstone_memory_stats*, loadstone_error*));
TYPE(&loadstone_reset_peak, void (*)(void));
TYPE(&loadstone_open, loadstone_status (*)(const char*, const loadstone_open_options*,
                                           loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_open_bytes,
     loadstone_status (*)(const void*, size_t, loadstone_release_fn, void*,
                          const loadstone_open_options*, loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_open_source,
     loadstone_status (*)(const loadstone_source*, const loadstone_open_options*,
                          loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_open_tensors,
     loadstone_status (*)(const char* const*, const loadstone_tensor* const*, size_t,
                          loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_checkpoint_format, const char* (*)(const loadstone_checkpoint*));
TYPE(&loadstone_checkpoint_size, size_t (*)(const loadstone_checkpoint*));
TYPE(&loadstone_checkpoint_info_at, loadstone_status (*)(const loadstone_checkpoint*, size_t,
                                                         loadstone_tensor_info*, loadstone_error*));
TYPE(&loadstone_checkpoint_info, loadstone_status (*)(const loadstone_checkpoint*, const char*,
                                                      loadstone_tensor_info*, loadstone_error*));
TYPE(&loadstone_checkpoint_warnings,
     loadstone_status (*)(const loadstone_checkpoint*, loadstone_warning_fn, void*,
                          loadstone_error*));
TYPE(&loadstone_checkpoint_side_file, loadstone_status (*)(const loadstone_checkpoint*, const char*,
                                                           loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_checkpoint_metadata_size, size_t (*)(const loadstone_checkpoint*));
TYPE(&loadstone_checkpoint_metadata_at,
     loadstone_status (*)(const loadstone_checkpoint*, size_t, loadstone_text*,
                          const loadstone_value**, loadstone_error*));
TYPE(&loadstone_value_describe,
     loadstone_status (*)(const loadstone_value*, loadstone_value_info*, loadstone_error*));
TYPE(&loadstone_value_item, const loadstone_value* (*)(const loadstone_value*, size_t));
TYPE(&loadstone_filter,
     loadstone_status (*)(const loadstone_checkpoint*, const char* const*, size_t, int,
                          loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_rename, loadstone_status (*)(const loadstone_checkpoint*, const char*, const char*,
                                             loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_slice,
     loadstone_status (*)(const loadstone_checkpoint*, const char*, const loadstone_range*, size_t,
                          loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_transpose, loadstone_status (*)(const loadstone_checkpoint*, const char*, int, int,
                                                loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_concat,
     loadstone_status (*)(const loadstone_checkpoint*, const char*, const char* const*, size_t, int,
                          loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_shard,
     loadstone_status (*)(const loadstone_checkpoint*, int, int, const loadstone_shard_rule*,
                          size_t, loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_shard_tensor_parallel,
     loadstone_status (*)(const loadstone_checkpoint*, int, int, loadstone_checkpoint**,
                          loadstone_error*));
TYPE(&loadstone_cast, loadstone_status (*)(const loadstone_checkpoint*, loadstone_dtype,
                                           const char*, loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_dequantize,
     loadstone_status (*)(const loadstone_checkpoint*, const loadstone_dequantize_options*,
                          loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_quantize, loadstone_status (*)(const loadstone_checkpoint*, const char*,
                                               const loadstone_quantize_options*,
                                               loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_merge_lora,
     loadstone_status (*)(const loadstone_checkpoint*, const char*, loadstone_dtype,
                          const loadstone_open_options*, loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_to_gguf,
     loadstone_status (*)(const loadstone_checkpoint*, loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_from_gguf,
     loadstone_status (*)(const loadstone_checkpoint*, loadstone_checkpoint**, loadstone_error*));
TYPE(&loadstone_load,
     loadstone_status (*)(const loadstone_checkpoint*, const char*, const loadstone_load_options*,
                          loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_load_all,
     loadstone_status (*)(const loadstone_checkpoint*, const loadstone_load_options*,
                          loadstone_iterator**, loadstone_error*));
TYPE(&loadstone_stream,
     loadstone_status (*)(const loadstone_checkpoint*, const loadstone_load_options*,
                          loadstone_iterator**, loadstone_error*));
TYPE(&loadstone_load_into,
     loadstone_status (*)(const loadstone_checkpoint*, const char* const*, loadstone_tensor* const*,
                          size_t, const loadstone_load_options*, loadstone_error*));
TYPE(&loadstone_iterator_next, loadstone_status (*)(loadstone_iterator*, loadstone_text*,
                                                    loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_tensor_layout,
     loadstone_status (*)(const loadstone_tensor*, loadstone_layout*, loadstone_error*));
TYPE(&loadstone_tensor_empty,
     loadstone_status (*)(loadstone_dtype, const int64_t*, int32_t, loadstone_device,
                          loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_tensor_wrap, loadstone_status (*)(const loadstone_layout*, loadstone_release_fn,
                                                  void*, loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_tensor_slice, loadstone_status (*)(const loadstone_tensor*, const loadstone_range*,
                                                   size_t, loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_tensor_transpose,
     loadstone_status (*)(const loadstone_tensor*, int, int, loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_tensor_copy,
     loadstone_status (*)(const loadstone_tensor*, loadstone_dtype, loadstone_device,
                          loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_tensor_read_floats,
     loadstone_status (*)(const loadstone_tensor*, int64_t, size_t, float*, loadstone_error*));
TYPE(&loadstone_save, loadstone_status (*)(const char*, const loadstone_checkpoint*,
                                           const loadstone_save_options*, loadstone_error*));
TYPE(&loadstone_convert,
     loadstone_status (*)(const char*, const char*, const loadstone_convert_options*,
                          loadstone_convert_result**, loadstone_error*));
TYPE(&loadstone_convert_result_release, void (*)(loadstone_convert_result*));
TYPE(&loadstone_convert_result_note, const char* (*)(const loadstone_convert_result*));
TYPE(&loadstone_convert_result_file, const char* (*)(const loadstone_convert_result*, size_t));
TYPE(&loadstone_convert_result_size, size_t (*)(const loadstone_convert_result*));
TYPE(&loadstone_convert_result_info_at,
     loadstone_status (*)(const loadstone_convert_result*, size_t, loadstone_tensor_info*,
                          loadstone_error*));
TYPE(&loadstone_scope_new,
     loadstone_status (*)(const loadstone_checkpoint*, const loadstone_load_options*,
                          loadstone_scope**, loadstone_error*));
TYPE(&loadstone_scope_child, loadstone_status (*)(const loadstone_scope*, const char*,
                                                  loadstone_scope**, loadstone_error*));
TYPE(&loadstone_scope_contains,
     loadstone_status (*)(const loadstone_scope*, const char*, int32_t*, loadstone_error*));
TYPE(&loadstone_scope_get,
     loadstone_status (*)(const loadstone_scope*, const char*, const int64_t*, int32_t,
                          const loadstone_get_options*, loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_scope_check_all_used,
     loadstone_status (*)(const loadstone_scope*, const char* const*, size_t, loadstone_error*));
TYPE(&loadstone_scope_ignore,
     loadstone_status (*)(const loadstone_scope*, const char*, loadstone_error*));
TYPE(&loadstone_scope_bind,
     loadstone_status (*)(const loadstone_scope*, loadstone_make_fn, void*, loadstone_error*));
TYPE(&loadstone_load_model,
     loadstone_status (*)(const loadstone_checkpoint*, const loadstone_load_options*,
                          loadstone_model**, loadstone_error*));
TYPE(&loadstone_model_config,
     loadstone_status (*)(const loadstone_model*, loadstone_config*, loadstone_error*));
TYPE(&loadstone_model_layer_config,
     loadstone_status (*)(const loadstone_model*, size_t, loadstone_layer_config*,
                          loadstone_error*));
TYPE(&loadstone_model_tensor, loadstone_status (*)(const loadstone_model*, const char*,
                                                   loadstone_tensor**, loadstone_error*));
TYPE(&loadstone_model_tensors,
     loadstone_status (*)(const loadstone_model*, loadstone_iterator**, loadstone_error*));
TYPE(&loadstone_model_close, void (*)(loadstone_model*));
TYPE(&loadstone_model_architecture, const char* (*)(const loadstone_model*));
TYPE(&loadstone_model_hyperparameter,
     const loadstone_value* (*)(const loadstone_model*, const char*));
TYPE(&loadstone_model_hyperparameter_key, const char* (*)(const loadstone_model*, size_t));
TYPE(&loadstone_model_module_count, size_t (*)(const loadstone_model*));
TYPE(&loadstone_model_module,
     loadstone_status (*)(const loadstone_model*, size_t, loadstone_module*, loadstone_error*));
TYPE(&loadstone_model_at, loadstone_status (*)(const loadstone_model*, const char*, int32_t,
                                               int32_t, loadstone_module*, loadstone_error*));
