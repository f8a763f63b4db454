// The views of a checkpoint.

#include "stoppable.h"
#include "values.h"

namespace loadstone::capi {
namespace {

/// The items are as far apart as the caller's version of the struct is long.
std::vector<ShardRule> to_rules(const loadstone_shard_rule* first, std::size_t count) {
  if (count == 0) {
    throw Error(ErrorCode::InvalidArgument,
                "shard has no rules, so each rank would get the whole model; a known model's own "
                "are in loadstone_shard_tensor_parallel, and Go's ShardTensorParallel");
  }
  std::vector<ShardRule> rules;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t stride = size_of(&required(first, "rules"));
    const char* item = reinterpret_cast<const char*>(first) + i * stride;
    const loadstone_shard_rule rule = taken(reinterpret_cast<const loadstone_shard_rule*>(item));
    rules.push_back({text(rule.glob, "a rule's glob"), rule.axis});
    for (const auto& [length, heads] : items(rule.segments, rule.segment_count, "segments")) {
      rules.back().segments.push_back({length, heads});
    }
  }
  return rules;
}

}  // namespace
}  // namespace loadstone::capi

using namespace loadstone;
using namespace loadstone::capi;

loadstone_status loadstone_filter(const loadstone_checkpoint* checkpoint, const char* const* globs,
                                  size_t count, int32_t exclude, loadstone_checkpoint** out,
                                  loadstone_error* error) {
  return giving(out, error, [&] {
    const Selector matches(texts(globs, count, "a glob"));
    return inside(checkpoint).filter(exclude != 0 ? !matches : matches);
  });
}

loadstone_status loadstone_rename(const loadstone_checkpoint* checkpoint, const char* pattern,
                                  const char* replacement, loadstone_checkpoint** out,
                                  loadstone_error* error) {
  return giving(out, error, [&] {
    const RenameRule rule{text(pattern, "pattern"), text(replacement, "replacement")};
    return inside(checkpoint).rename(std::vector{rule});
  });
}

loadstone_status loadstone_slice(const loadstone_checkpoint* checkpoint, const char* glob,
                                 const loadstone_range* ranges, size_t count,
                                 loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error, [&] {
    return inside(checkpoint).slice(text(glob, "glob"), to_slices(ranges, count));
  });
}

loadstone_status loadstone_transpose(const loadstone_checkpoint* checkpoint, const char* glob,
                                     int axis_a, int axis_b, loadstone_checkpoint** out,
                                     loadstone_error* error) {
  return giving(out, error,
                [&] { return inside(checkpoint).transpose(text(glob, "glob"), axis_a, axis_b); });
}

loadstone_status loadstone_concat(const loadstone_checkpoint* checkpoint, const char* name,
                                  const char* const* parts, size_t count, int axis,
                                  loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error, [&] {
    return inside(checkpoint).concat(text(name, "name"), texts(parts, count, "a part"), axis);
  });
}

loadstone_status loadstone_shard(const loadstone_checkpoint* checkpoint, int rank, int world_size,
                                 const loadstone_shard_rule* rules, size_t count,
                                 loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error,
                [&] { return inside(checkpoint).shard(rank, world_size, to_rules(rules, count)); });
}

loadstone_status loadstone_shard_tensor_parallel(const loadstone_checkpoint* checkpoint, int rank,
                                                 int world_size, loadstone_checkpoint** out,
                                                 loadstone_error* error) {
  return giving(out, error, [&] {
    const Checkpoint& whole = inside(checkpoint);
    return whole.shard(rank, world_size, models::tensor_parallel_rules(whole, world_size));
  });
}

loadstone_status loadstone_cast(const loadstone_checkpoint* checkpoint, loadstone_dtype dtype,
                                const char* glob, loadstone_checkpoint** out,
                                loadstone_error* error) {
  return giving(out, error, [&] {
    return glob == nullptr ? inside(checkpoint).cast(to_dtype(dtype))
                           : inside(checkpoint).cast(to_dtype(dtype), glob);
  });
}

loadstone_status loadstone_dequantize(const loadstone_checkpoint* checkpoint,
                                      const loadstone_dequantize_options* options,
                                      loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error, [&] { return inside(checkpoint).dequantize(to_options(options)); });
}

loadstone_status loadstone_quantize(const loadstone_checkpoint* checkpoint, const char* type,
                                    const loadstone_quantize_options* options,
                                    loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error, [&] {
    return inside(checkpoint).quantize(text(type, "type"), to_options(options));
  });
}

loadstone_status loadstone_merge_lora(const loadstone_checkpoint* checkpoint,
                                      const char* adapter_path, loadstone_dtype dtype,
                                      const loadstone_open_options* options,
                                      loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error, [&] {
    const auto merge = [&](const std::string& path, const OpenOptions& opening) {
      const Adapter adapter = open_adapter(detail::path_from_utf8(path), opening);
      return inside(checkpoint).merge_lora(adapter, to_optional_dtype(dtype));
    };
    return open_stoppably(text(adapter_path, "adapter_path"), options, merge);
  });
}

loadstone_status loadstone_to_gguf(const loadstone_checkpoint* checkpoint,
                                   loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error, [&] { return models::to_gguf(inside(checkpoint)); });
}

loadstone_status loadstone_from_gguf(const loadstone_checkpoint* checkpoint,
                                     loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error, [&] { return models::from_gguf(inside(checkpoint)); });
}
