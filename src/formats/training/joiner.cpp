#include "formats/training/joiner.h"

#include <simdjson.h>

#include <algorithm>

#include "core/messages.h"
#include "core/stop.h"
#include "formats/validate.h"
#include "loadstone/text.h"

namespace loadstone::formats::training {
namespace {

std::string file_name_of(const Source& file) { return in_quotes(Path(file.name()).filename()); }

}  // namespace

Joiner::Joiner(io::Place folder, const OpenOptions& options, FileOpener open_file)
    : folder_(std::move(folder)),
      options_(options),
      open_file_(std::move(open_file)),
      budget_(folder_.path, 0, "the parts of its tensors", options.limits.metadata_bytes) {
  contents_.description.place = folder_.path;
}

void Joiner::require_files(std::span<const std::string> names) const {
  check_limit(place(), "the number of files", names.size(), options_.limits.files, "files");
  std::vector<Path> paths;
  for (const std::string& name : names) paths.push_back(folder_.path / name);
  folder_.store->expect(paths);
  std::vector<std::string> missing;
  std::ranges::copy_if(names, std::back_inserter(missing),
                       [&](const std::string& name) { return !(folder_ / name).exists(); });
  if (missing.empty()) return;
  fail(ErrorCode::FileNotFound, "{}: the files of some ranks are missing: {}", place(),
       listed(missing, kMostNamed));
}

std::shared_ptr<const Source> Joiner::open(const std::string& name) {
  std::shared_ptr<const Source>& file = files_[name];
  if (file) return file;
  check_stop();
  check_limit(place(), "the number of files", files_.size(), options_.limits.files, "files");
  file = open_file_(folder_.path / name);
  budget_.allow_for_file(file->size());
  contents_.description.sources.push_back(file);
  return file;
}

void Joiner::fail_in_tensor(const TensorInfo& tensor, const Error& error) const {
  if (error.code() == ErrorCode::LimitExceeded) throw error;
  // A size that overflows is the file's fault here, and not a caller's.
  fail(error.code() == ErrorCode::InvalidArgument ? ErrorCode::Malformed : error.code(),
       "{}: tensor {}: {}", place(), in_quotes(tensor.name), error.what());
}

void Joiner::add_tensor(TensorInfo tensor, Gathered gathered) {
  budget_.spend(sizeof(Partition) + sizeof(Layout) + sizeof(TensorInfo) + 3 * tensor.name.size() +
                2 * tensor.shape.size() * sizeof(std::int64_t));
  check_limit(place(), "the number of tensors", gathered_.size() + 1, options_.limits.tensors,
              "tensors");
  if (!simdjson::validate_utf8(tensor.name)) {
    fail_in_tensor(tensor, Error(ErrorCode::Malformed, "its name is not UTF-8"));
  }
  index_of_.emplace(tensor.name, gathered_.size());
  contents_.tensors.push_back(std::move(tensor));
  gathered_.push_back(std::move(gathered));
}

void Joiner::declare(const TensorInfo& whole, const Source& file, bool is_flat) {
  if (!contains(whole.name)) {
    check_rank(file, whole.name, whole.shape.size(), options_.limits);
    TensorInfo tensor{whole.name, whole.dtype, whole.shape};
    tensor.unknown_dtype = whole.unknown_dtype;
    Shape cut_shape = whole.shape;
    try {
      const std::int64_t count = element_count(whole.shape);
      if (is_flat) cut_shape = {count};
      if (whole.dtype != DType::Unknown) tensor.bytes = byte_count(whole.dtype, whole.shape);
    } catch (const Error& error) {
      fail_in_tensor(whole, error);
    }
    add_tensor(std::move(tensor),
               {std::make_shared<Partition>(Partition{cut_shape, {}}), file_name_of(file)});
  }
  const std::size_t index = index_of_.at(whole.name);
  const TensorInfo& known = contents_.tensors[index];
  if (known.dtype != whole.dtype || known.shape != whole.shape) {
    fail(ErrorCode::ShapeMismatch,
         "{}: tensor {} is {} {} in {}, and {} {} in {}; those are not of one checkpoint", place(),
         in_quotes(whole.name), known.dtype_name(), to_string(known.shape),
         gathered_[index].first_file, whole.dtype_name(), to_string(whole.shape),
         file_name_of(file));
  }
}

void Joiner::add(const TensorInfo& whole, Fragment fragment, bool is_flat) {
  declare(whole, *fragment.layout.source, is_flat);
  const std::size_t index = index_of_.at(whole.name);
  if (contents_.tensors[index].bytes == 0 ||
      std::ranges::count(fragment.box, 0, &Range::count) != 0)
    return;
  // The steps that read a fragment take about as much again.
  budget_.spend(2, sizeof(Fragment) + fragment.box.size() * sizeof(Range));
  gathered_[index].partition->fragments.push_back(std::move(fragment));
}

void Joiner::add_tied(const std::string& name, const std::string& earlier) {
  const std::size_t index = index_of_.at(earlier);
  TensorInfo tensor = contents_.tensors[index];
  tensor.name = name;
  add_tensor(std::move(tensor), {gathered_[index].partition, ""});
}

void Joiner::require_same(const std::string& counter, const Source& file,
                          const std::string& value) {
  const Counter& first = counters_.try_emplace(counter, file_name_of(file), value).first->second;
  if (first.value == value) return;
  fail(ErrorCode::Malformed, "{}: its files are of different saves: {} is {} in {}, and {} in {}",
       place(), counter, first.value, first.file, value, file_name_of(file));
}

Contents Joiner::finish(std::string format, Metadata metadata) && {
  for (std::size_t i = 0; i < gathered_.size(); ++i) {
    check_stop();
    const TensorInfo& tensor = contents_.tensors[i];
    contents_.layouts.emplace(tensor.name, Layout{.partition = gathered_[i].partition});
    if (gathered_[i].first_file.empty() || tensor.bytes == 0) continue;
    Partition& partition = *gathered_[i].partition;
    std::vector<Box> boxes;
    boxes.reserve(partition.fragments.size());
    for (const Fragment& fragment : partition.fragments) boxes.push_back(fragment.box);
    const auto holder_of = [&](std::size_t index) {
      return file_name_of(*partition.fragments[index].layout.source);
    };
    try {
      partition.arrangement = arrange(partition.shape, boxes, holder_of, budget_);
      if (dtype_info(tensor.dtype).block_elements > 1 &&
          (!partition.arrangement.whole.slabs.empty() || partition.shape != tensor.shape)) {
        fail(ErrorCode::Unsupported, "parts of the packed dtype {} are not joined",
             tensor.dtype_name());
      }
    } catch (const Error& error) {
      fail_in_tensor(tensor, error);
    }
  }
  Description& description = contents_.description;
  report_skipped(place(), skipped_, !gathered_.empty(), description.warnings);
  description.format = std::move(format);
  description.metadata = std::move(metadata);
  description.is_from_ranks = true;
  return std::move(contents_);
}

Box box_at(const Shape& offsets, const Shape& sizes) {
  Box box;
  for (std::size_t axis = 0; axis < std::max(offsets.size(), sizes.size()); ++axis) {
    box.push_back(axis < std::min(offsets.size(), sizes.size()) ? Range{offsets[axis], sizes[axis]}
                                                                : Range{-1, 1});
  }
  return box;
}

}  // namespace loadstone::formats::training
