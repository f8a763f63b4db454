// What a checkpoint holds: its tensors' descriptions, its metadata and its warnings.

#include <variant>

#include "values.h"

namespace loadstone::capi {
namespace {

loadstone_tensor_info described(const TensorInfo& info) {
  return {.size = 0,
          .name = borrowed(info.name),
          .dtype = static_cast<loadstone_dtype>(info.dtype),
          .rank = static_cast<std::int32_t>(info.shape.size()),
          .shape = info.shape.data(),
          .bytes = info.bytes,
          .quantization = borrowed(info.quantization)};
}

template <class Held>
loadstone_value_info described(const Held& held) {
  loadstone_value_info info{};
  info.text = borrowed({});
  if constexpr (std::is_same_v<Held, std::string>) {
    info.text = borrowed(held);
  } else if constexpr (std::is_same_v<Held, MetadataValue::List>) {
    info.kind = LOADSTONE_VALUE_LIST;
    info.items = held.size();
  } else {
    info.kind = LOADSTONE_VALUE_NUMBER;
    info.dtype = static_cast<loadstone_dtype>(dtype_of<Held>);
    if constexpr (std::is_floating_point_v<Held>) {
      info.as_float = held;
    } else if constexpr (std::is_signed_v<Held>) {
      info.as_signed = held;  // NOLINT(bugprone-signed-char-misuse): a number, not a character.
    } else {
      info.as_unsigned = held;
    }
  }
  return info;
}

const MetadataValue* value_behind(const loadstone_value* value) {
  return reinterpret_cast<const MetadataValue*>(value);
}

}  // namespace

void give_info_at(std::span<const TensorInfo> infos, std::size_t index,
                  loadstone_tensor_info* out) {
  check_index(index, infos.size());
  give(described(infos[index]), out);
}

}  // namespace loadstone::capi

using namespace loadstone;
using namespace loadstone::capi;

const char* loadstone_checkpoint_format(const loadstone_checkpoint* checkpoint) {
  return checkpoint == nullptr ? nullptr : checkpoint->format.c_str();
}

size_t loadstone_checkpoint_size(const loadstone_checkpoint* checkpoint) {
  return checkpoint == nullptr ? 0 : checkpoint->checkpoint.size();
}

loadstone_status loadstone_checkpoint_info_at(const loadstone_checkpoint* checkpoint, size_t index,
                                              loadstone_tensor_info* out, loadstone_error* error) {
  return guarded(error, [&] { give_info_at(inside(checkpoint).infos(), index, out); });
}

loadstone_status loadstone_checkpoint_info(const loadstone_checkpoint* checkpoint, const char* name,
                                           loadstone_tensor_info* out, loadstone_error* error) {
  return guarded(error, [&] { give(described(inside(checkpoint).info(text(name, "name"))), out); });
}

loadstone_status loadstone_checkpoint_warnings(const loadstone_checkpoint* checkpoint,
                                               loadstone_warning_fn report, void* user,
                                               loadstone_error* error) {
  return guarded(error, [&] {
    required(report, "report");
    std::ranges::for_each(inside(checkpoint).warnings(), to_callback(report, user));
  });
}

loadstone_status loadstone_checkpoint_side_file(const loadstone_checkpoint* checkpoint,
                                                const char* name, loadstone_tensor** out,
                                                loadstone_error* error) {
  return guarded(error, [&] {
    required(out, "out") = nullptr;
    const std::optional<SideFile> file = inside(checkpoint).side_file(text(name, "name"));
    if (!file) return;
    const Tensor bytes = Tensor::empty(DType::U8, {std::ssize(file->content)});
    std::ranges::copy(std::as_bytes(std::span(file->content)), bytes.data());
    *out = new loadstone_tensor{bytes};
  });
}

size_t loadstone_checkpoint_metadata_size(const loadstone_checkpoint* checkpoint) {
  return checkpoint == nullptr ? 0 : checkpoint->metadata.size();
}

loadstone_status loadstone_checkpoint_metadata_at(const loadstone_checkpoint* checkpoint,
                                                  size_t index, loadstone_text* key,
                                                  const loadstone_value** value,
                                                  loadstone_error* error) {
  return guarded(error, [&] {
    check_index(index, inside(checkpoint).metadata().size());
    required(key, "key") = borrowed(checkpoint->metadata[index]->first);
    required(value, "value") = borrowed_value(checkpoint->metadata[index]->second);
  });
}

loadstone_status loadstone_value_describe(const loadstone_value* value, loadstone_value_info* out,
                                          loadstone_error* error) {
  return guarded(error, [&] {
    const MetadataValue::Variant& held = required(value_behind(value), "value").value();
    give(std::visit([](const auto& each) { return described(each); }, held), out);
  });
}

const loadstone_value* loadstone_value_item(const loadstone_value* list, size_t index) {
  if (list == nullptr) return nullptr;
  const auto* held = std::get_if<MetadataValue::List>(&value_behind(list)->value());
  return held != nullptr && index < held->size() ? borrowed_value((*held)[index]) : nullptr;
}
