#include "values.h"

loadstone_checkpoint::loadstone_checkpoint(loadstone::Checkpoint opened)
    : checkpoint(std::move(opened)), format(checkpoint.format()) {
  for (const auto& entry : checkpoint.metadata()) metadata.push_back(&entry);
}

namespace loadstone::capi {
namespace {

template <class Number>
Number within(Number number, Number least, Number most, const char* name) {
  if (number >= least && number <= most) return number;
  fail_argument(std::string(name) + " cannot be " + std::to_string(number));
}

class Drain final : public detail::Producer<NamedTensor> {
 public:
  explicit Drain(TensorMap tensors) : tensors_(std::move(tensors)) {}

  std::optional<NamedTensor> next() override {
    if (tensors_.empty()) return std::nullopt;
    auto node = tensors_.extract(tensors_.begin());
    return NamedTensor{std::move(node.key()), std::move(node.mapped())};
  }

 private:
  TensorMap tensors_;
};

}  // namespace

DType to_dtype(loadstone_dtype dtype) {
  return static_cast<DType>(
      within(dtype, 1, static_cast<loadstone_dtype>(dtypes().size()), "a dtype"));
}

std::optional<DType> to_optional_dtype(loadstone_dtype dtype) {
  return dtype == LOADSTONE_DTYPE_UNKNOWN ? std::nullopt : std::optional(to_dtype(dtype));
}

Device to_device(loadstone_device device) {
  within<std::int32_t>(device.kind, LOADSTONE_DEVICE_CPU, LOADSTONE_DEVICE_CUDA, "a device's kind");
  return device.kind == LOADSTONE_DEVICE_CPU ? Device{} : Device{DeviceKind::Cuda, device.index};
}

Shape to_shape(const std::int64_t* lengths, std::int32_t rank) {
  const std::span all = items(lengths, within<std::int32_t>(rank, 0, INT16_MAX, "a rank"), "shape");
  return {all.begin(), all.end()};
}

Slices to_slices(const loadstone_range* ranges, std::size_t count) {
  Slices slices;
  for (const loadstone_range& range : items(ranges, count, "ranges")) {
    slices.push_back({range.start, range.stop, range.step});
  }
  return slices;
}

TensorMap to_tensors(const char* const* names, const loadstone_tensor* const* tensors,
                     std::size_t count) {
  TensorMap map;
  auto tensor = items(tensors, count, "tensors").begin();
  for (const std::string& name : texts(names, count, "a name")) {
    if (map.emplace(name, inside(*tensor++)).second) continue;
    throw Error(ErrorCode::DuplicateName, "the name \"" + name + "\" is given twice");
  }
  return map;
}

unsigned to_threads(std::uint64_t threads) {
  return static_cast<unsigned>(within<std::uint64_t>(threads, 0, UINT16_MAX, "threads"));
}

ProgressCallback to_progress(loadstone_progress_fn progress, void* user) {
  if (progress == nullptr) return {};
  return [=](const Progress& now) {
    if (progress(user, now.done, now.total) != 0) throw Error(ErrorCode::Cancelled, "cancelled");
  };
}

WarningCallback to_callback(loadstone_warning_fn report, void* user) {
  if (report == nullptr) return {};
  return [=](const Warning& warning) {
    report(user, static_cast<std::int32_t>(warning.code), warning.message.c_str());
  };
}

OpenOptions to_options(const loadstone_open_options* given) {
  const loadstone_open_options c = taken(given);
  OpenOptions options{.format = c.format != nullptr ? c.format : "",
                      .verify_checksums = c.verify_checksums != 0};
  Limits& limits = options.limits;
  for (const auto& [limit, value] :
       {std::pair(&limits.header_bytes, c.limit_header_bytes),
        std::pair(&limits.metadata_bytes, c.limit_metadata_bytes),
        std::pair(&limits.tensors, c.limit_tensors), std::pair(&limits.files, c.limit_files),
        std::pair(&limits.rank, c.limit_rank), std::pair(&limits.nesting, c.limit_nesting)}) {
    if (value != 0) *limit = value;
  }
  return options;
}

DequantizeOptions to_options(const loadstone_dequantize_options* given) {
  const loadstone_dequantize_options c = taken(given);
  return {to_optional_dtype(c.dtype).value_or(DType::F32), texts(c.keep, c.keep_count, "a glob"),
          c.group_size};
}

QuantizeOptions to_options(const loadstone_quantize_options* given) {
  const loadstone_quantize_options c = taken(given);
  QuantizeOptions options{texts(c.keep, c.keep_count, "a glob"), c.group_size};
  fill_ggml_options(options, c);
  return options;
}

LoadOptions to_options(const loadstone_load_options* given) {
  const loadstone_load_options c = taken(given);
  return {.dtype = to_optional_dtype(c.dtype),
          .device = to_device(c.device),
          .io = static_cast<IoMode>(
              within<std::int32_t>(c.io, LOADSTONE_IO_AUTO, LOADSTONE_IO_MAP, "io")),
          .threads = to_threads(c.threads),
          .progress = to_progress(c.progress, c.user),
          .on_warning = to_callback(c.on_warning, c.user),
          .memory_limit = c.memory_limit,
          .device_stream = c.device_stream,
          .page_aligned = c.page_aligned != 0};
}

SaveOptions to_options(const loadstone_save_options* given, const Checkpoint& checkpoint) {
  const loadstone_save_options c = taken(given);
  SaveOptions options{.format = c.format != nullptr ? c.format : "",
                      .max_shard_size = c.max_shard_size,
                      .sync = c.no_sync == 0,
                      .overwrite = c.no_overwrite == 0,
                      .write_tied_once = c.write_tied_once != 0,
                      .threads = to_threads(c.threads),
                      .progress = to_progress(c.progress, c.user),
                      .on_warning = to_callback(c.on_warning, c.user),
                      .compress = c.compress != 0};
  if (c.set_metadata_count == 0) return options;
  Metadata& metadata = options.metadata.emplace(checkpoint.metadata());
  auto value = items(c.set_metadata_values, c.set_metadata_count, "set_metadata_values").begin();
  for (const std::string& key :
       texts(c.set_metadata_keys, c.set_metadata_count, "a metadata key")) {
    metadata.erase(key);
    if (const char* given_text = *value++) metadata.emplace(key, given_text);
  }
  return options;
}

Stream<NamedTensor> draining(TensorMap tensors) {
  return Stream<NamedTensor>(std::make_unique<Drain>(std::move(tensors)));
}

}  // namespace loadstone::capi
