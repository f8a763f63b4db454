#include "schemes/ggml/importance_file.h"

#include <algorithm>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "formats/byte_reader.h"
#include "formats/detect.h"
#include "formats/gguf/gguf.h"
#include "formats/imatrix_dat.h"
#include "formats/within_memory.h"
#include "loadstone/text.h"
#include "remote/locate.h"

namespace loadstone::schemes {
namespace {

constexpr std::string_view kImportanceSums = ".in_sum2";
constexpr std::string_view kImportanceCounts = ".counts";
constexpr std::string_view kImportanceSignedSums = ".in_sum";

void add_dat_entries(const std::shared_ptr<const Source>& source, const Limits& limits,
                     ImportanceFile& file) {
  formats::ImatrixDat parsed = formats::parse_imatrix_dat(*source, limits);
  file.chunks = parsed.chunks;
  file.dataset = std::move(parsed.dataset);
  for (const formats::ImatrixDat::Entry& entry : parsed.entries) {
    std::string calls;
    formats::append_number(calls, static_cast<float>(std::max(entry.calls, 1)));
    const ImportanceFile::Entry steps{
        engine::stored_step(source, entry.offset, DType::F32, {entry.count}),
        engine::laid_out_step(formats::layout_in_memory(std::move(calls)), DType::F32, {1})};
    if (!file.entries.emplace(entry.name, steps).second) {
      fail(ErrorCode::DuplicateName, "{}: damaged: it has two entries for {}", file.place,
           in_quotes(entry.name));
    }
  }
}

engine::StepPtr flat_importance_step(const formats::Contents& contents, const TensorInfo& tensor) {
  const auto& source = contents.description.sources.front();
  if (tensor.dtype != DType::F32 || tensor.bytes == 0) {
    fail(ErrorCode::Malformed, "{}: tensor {} is {} {}, and an importance matrix has F32 values",
         source->name(), in_quotes(tensor.name), tensor.dtype_name(), to_string(tensor.shape));
  }
  const Shape flat{element_count(tensor.shape)};
  const auto special = contents.layouts.find(tensor.name);
  if (special == contents.layouts.end()) {
    return engine::stored_step(source, tensor.location->offset, DType::F32, flat);
  }
  return engine::reshape_step(engine::laid_out_step(special->second, DType::F32, tensor.shape),
                              flat);
}

void read_importance_keys(const Metadata& metadata, ImportanceFile& file) {
  if (const auto found = metadata.find("imatrix.chunk_count"); found != metadata.end()) {
    const auto* chunks = std::get_if<std::uint32_t>(&found->second.value());
    if (chunks != nullptr) file.chunks = *chunks;
  }
  if (const auto found = metadata.find("imatrix.datasets"); found != metadata.end()) {
    const auto* datasets = std::get_if<MetadataValue::List>(&found->second.value());
    if (datasets != nullptr && !datasets->empty()) file.dataset = datasets->front().text();
  }
}

void add_gguf_entries(const formats::Contents& contents, ImportanceFile& file) {
  for (const TensorInfo& tensor : contents.tensors) {
    const auto take = [&](std::string_view suffix, engine::StepPtr ImportanceFile::Entry::* part) {
      if (!tensor.name.ends_with(suffix)) return;
      file.entries[tensor.name.substr(0, tensor.name.size() - suffix.size())].*part =
          flat_importance_step(contents, tensor);
    };
    take(kImportanceSums, &ImportanceFile::Entry::sums);
    take(kImportanceCounts, &ImportanceFile::Entry::counts);
    take(kImportanceSignedSums, &ImportanceFile::Entry::signed_sums);
  }
  if (file.entries.empty()) {
    fail(ErrorCode::UnknownFormat,
         "{}: this GGUF file is no importance matrix: no tensor's name ends in {}", file.place,
         kImportanceSums);
  }
  for (const auto& [name, entry] : file.entries) {
    if (!entry.sums || !entry.counts) {
      fail(ErrorCode::Malformed, "{}: damaged: it lacks the tensor {}", file.place,
           in_quotes(name + std::string(entry.sums ? kImportanceCounts : kImportanceSums)));
    }
    if (entry.signed_sums && entry.signed_sums->shape() != entry.sums->shape()) {
      fail(ErrorCode::Malformed, "{}: damaged: the {} and the {} of {} differ in size", file.place,
           kImportanceSignedSums, kImportanceSums, in_quotes(name));
    }
  }
  read_importance_keys(contents.description.metadata, file);
}

}  // namespace

ImportanceFile open_importance_file(const Path& path_or_url, const Limits& limits) {
  const io::Place place = remote::locate(path_or_url);
  const std::shared_ptr<const Source> source = place.open();
  ImportanceFile file{source->name(), place.path.filename()};
  file.version.emplace(place.store->absolute(place.path),
                       place.store->version(place.path, *source));
  const std::string head = formats::read_head(*source);
  formats::within_memory(file.place, [&] {
    if (formats::gguf::recognizes(*source, head)) {
      add_gguf_entries(formats::open_source({source, {.format = "gguf", .limits = limits}}, head),
                       file);
    } else {
      add_dat_entries(source, limits, file);
    }
  });
  return file;
}

}  // namespace loadstone::schemes
