// The metadata gives each tensor's chunks, and each chunk's record: a stretch of a `.distcp` file.
// A large run has hundreds of thousands of records, so each is parsed only when it is first read.

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/messages.h"
#include "core/stop.h"
#include "formats/detect.h"
#include "formats/pytorch/objects.h"
#include "formats/safetensors/safetensors.h"
#include "formats/sets/names.h"
#include "formats/training/distcp.h"
#include "formats/training/readers.h"
#include "formats/validate.h"
#include "loadstone/text.h"

namespace loadstone::formats::training {
namespace {

using pytorch::attribute;
using pytorch::items_of;
using pytorch::keys_and_values;
using pytorch::last_part;

constexpr const char* kDcpMetadata = ".metadata";

/// With `use_collectives=False`, each rank writes metadata of its own.
std::optional<std::uint64_t> rank_of_dcp_file(const std::string& name, bool of_metadata) {
  static const RE2 metadata(R"(__(\d{1,9})\.metadata)");
  static const RE2 data(R"(__(\d{1,9})_\d+\.distcp)");
  std::uint64_t rank = 0;
  if (!RE2::FullMatch(name, of_metadata ? metadata : data, &rank)) return std::nullopt;
  return rank;
}

struct DcpRecord {
  std::string file;
  io::ByteRange range;
};

class DcpMetadataReader {
 public:
  DcpMetadataReader(Joiner& joiner, const Source& file)
      : joiner_(joiner),
        file_(file),
        budget_(file, "the pickle", joiner.options().limits.metadata_bytes),
        unpickler_(budget_),
        record_options_(std::make_shared<const OpenOptions>(
            OpenOptions{.limits = joiner.options().limits,
                        .verify_checksums = joiner.options().verify_checksums})) {}

  void run() {
    ByteReader reader(file_, 0, file_.size(), "the pickle");
    const pickle::Value& root = unpickler_.read(reader);
    if (last_part(root.callee()) != "Metadata") refuse("it is no Metadata object");
    joiner_.require_same(
        "the folder that was saved to", file_,
        in_quotes(path_text(attribute(attribute(root, "storage_meta"), "checkpoint_id"))));
    read_records(attribute(root, "storage_data"));
    open_files();
    const auto entries = keys_and_values(attribute(root, "state_dict_metadata"));
    for (std::size_t i = 0; i + 1 < entries.size(); i += 2) {
      check_stop();
      add_entry(text(*entries[i]), *entries[i + 1]);
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view fault) const {
    fail(ErrorCode::Malformed, "{}: damaged: {}", file_.name(), fault);
  }

  std::string text(const pickle::Value& value) {
    if (!value.is_string()) refuse("a name is no text");
    budget_.spend(value.text.size());
    return std::string(value.text);
  }

  Shape sizes(const pickle::Value& value) {
    std::optional<Shape> read = pytorch::sizes_in(value, budget_);
    if (!read) refuse("a tensor's sizes are not numbers from 0 to 2^58");
    return std::move(*read);
  }

  /// The last part of a text or of a `pathlib.Path`, since ranks may mount one folder differently.
  static std::string path_text(const pickle::Value& path) {
    const auto parts = items_of(path[pickle::kArguments]);
    const Path last(parts.empty() ? path.text : parts.back()->text);
    return last.has_filename() ? last.filename() : last.parent_path().filename();
  }

  void read_records(const pickle::Value& storage) {
    const auto entries = keys_and_values(storage);
    for (std::size_t i = 0; i + 1 < entries.size(); i += 2) {
      const pickle::Value& index = *entries[i];
      const pickle::Value& info = *entries[i + 1];
      const auto offset = pytorch::size_in(attribute(info, "offset"));
      const auto length = pytorch::size_in(attribute(info, "length"));
      if (!offset || !length) refuse("a chunk has no place in a file");
      for (const pickle::Value* transform : items_of(attribute(info, "transform_descriptors"))) {
        fail(ErrorCode::Unsupported,
             "{}: its chunks went through the stream transform {}, which is not read; save it "
             "without _extensions",
             file_.name(), in_quotes(transform->text));
      }
      const pickle::Value& corner = attribute(index, "offset");
      budget_.spend(2 * sizeof(DcpRecord));
      records_.insert_or_assign(
          {text(attribute(index, "fqn")),
           corner.kind == pickle::Kind::None ? Shape() : sizes(corner)},
          DcpRecord{checked_relative_path(file_.name(), "a chunk's file",
                                          text(attribute(info, "relative_path"))),
                    {static_cast<std::uint64_t>(*offset), static_cast<std::uint64_t>(*length)}});
    }
  }

  /// A file ends where its last record does. That is all that ties it to the metadata.
  void open_files() {
    std::map<std::string, io::ByteRange> last_records;
    for (const auto& [key, record] : records_) {
      io::ByteRange& last = last_records[record.file];
      if (std::pair(record.range.offset, record.range.size) > std::pair(last.offset, last.size)) {
        last = record.range;
      }
    }
    std::vector<std::string> names;
    names.reserve(last_records.size());
    for (const auto& [name, last] : last_records) names.push_back(name);
    joiner_.require_files(names);
    for (const auto& [name, last] : last_records) {
      const std::shared_ptr<const Source> file = joiner_.open(name);
      if (file->size() == last.end() || open_as_safetensors(name, file, last.offset)) continue;
      fail(file->size() < last.end() ? ErrorCode::Truncated : ErrorCode::Malformed,
           "{}: it has {} bytes, and {} describes {}; it is {}of another save", file->name(),
           grouped(file->size()), file_.name(), grouped(last.end()),
           file->size() < last.end() ? "truncated, or " : "");
    }
  }

  /// With `SerializationFormat.SAFETENSORS`, all the tensors' records begin where one such file
  /// does.
  bool open_as_safetensors(const std::string& name, const std::shared_ptr<const Source>& file,
                           std::uint64_t offset) {
    constexpr std::uint64_t kSignatureBytes = safetensors::kLengthBytes + 1;
    if (offset + kSignatureBytes > file->size()) return false;
    ByteReader reader(*file, offset, offset + kSignatureBytes, "a record");
    const std::string_view head = reader.bytes(kSignatureBytes);
    if (!head.ends_with('{') || !safetensors::recognizes(*file, head)) return false;
    const EmbeddedFile& embedded =
        embedded_
            .try_emplace(name, file, io::ByteRange{offset, file->size() - offset}, *record_options_)
            .first->second;
    for (const TensorInfo& tensor : embedded.tensors())
      in_safetensors_[{name, tensor.name}] = &tensor;
    return true;
  }

  void add_entry(const std::string& name, const pickle::Value& entry) {
    if (last_part(entry.callee()) != "TensorStorageMetadata") return joiner_.skip(in_quotes(name));
    const pickle::Value& properties = attribute(entry, "properties");
    const pickle::Value& named = attribute(properties, "dtype");
    const std::string_view dtype =
        (named.kind != pickle::Kind::None ? named : properties[pickle::kState][0]).global();
    TensorInfo whole{name, pytorch::dtype_named(dtype), sizes(attribute(entry, "size"))};
    if (whole.dtype == DType::Unknown) whole.unknown_dtype = last_part(dtype);
    joiner_.declare(whole, file_);
    for (const pickle::Value* chunk : items_of(attribute(entry, "chunks"))) {
      const Shape offsets = sizes(attribute(*chunk, "offsets"));
      TensorInfo part{name, whole.dtype, sizes(attribute(*chunk, "sizes"))};
      budget_.spend(sizeof(TensorInfo) + 2 * name.size());
      if (std::ranges::count(part.shape, 0) != 0 || whole.dtype == DType::Unknown) continue;
      const auto record = records_.find({name, offsets});
      if (record == records_.end()) {
        refuse(fmt::format("no file has the chunk of tensor {} at {}", in_quotes(name),
                           to_string(offsets)));
      }
      const Box box = box_at(offsets, part.shape);
      joiner_.add(whole, fragment_in(record->second, box, std::move(part)));
    }
  }

  Fragment fragment_in(const DcpRecord& record, const Box& box, TensorInfo part) {
    const std::shared_ptr<const Source> file = joiner_.open(record.file);
    if (const auto stored = in_safetensors_.find({record.file, part.name});
        stored != in_safetensors_.end()) {
      return {box, embedded_.at(record.file).layout_of(*stored->second, part)};
    }
    if (record.range.end() > file->size()) {
      fail_truncated(*file, file_.name() + " describes", record.range.end());
    }
    auto locate = [file, range = record.range, part = std::move(part), options = record_options_] {
      const EmbeddedFile archive(file, range, *options);
      if (archive.tensors().size() != 1) {
        fail(ErrorCode::Malformed, "{}: damaged: the record at byte {} is not one tensor",
             file->name(), grouped(range.offset));
      }
      return archive.layout_of(archive.tensors().front(), part);
    };
    if (record_options_->verify_checksums) return {box, locate()};
    return {box,
            {.source = file, .offset = record.range.offset, .room = record.range.size},
            std::move(locate)};
  }

  Joiner& joiner_;
  const Source& file_;
  Budget budget_;
  pickle::Unpickler unpickler_;
  std::shared_ptr<const OpenOptions> record_options_;
  std::map<std::pair<std::string, Shape>, DcpRecord> records_;  // By tensor and offsets.
  std::map<std::string, EmbeddedFile> embedded_;
  std::map<std::pair<std::string, std::string>, const TensorInfo*> in_safetensors_;
};

/// One for the whole, or else one for each rank up to the last that has a file.
std::vector<std::string> dcp_metadata_names(const Joiner& joiner,
                                            std::span<const std::string> files) {
  if (std::ranges::count(files, kDcpMetadata) != 0) return {kDcpMetadata};
  bool has_any = false;
  std::uint64_t ranks = 0;
  for (const std::string& file : files) {
    has_any |= rank_of_dcp_file(file, true).has_value();
    for (const bool of_metadata : {true, false}) {
      if (const auto rank = rank_of_dcp_file(file, of_metadata)) ranks = std::max(ranks, *rank + 1);
    }
  }
  if (!has_any) return {};
  check_limit(joiner.place(), "the number of files", ranks, joiner.options().limits.files, "files");
  std::vector<std::string> names;
  names.reserve(ranks);
  for (std::uint64_t rank = 0; rank < ranks; ++rank) {
    names.push_back(fmt::format("__{}{}", rank, kDcpMetadata));
  }
  return names;
}

}  // namespace

// Megatron keeps what is no tensor in common.pt.
bool is_dcp_file(const std::string& name) {
  return name == kDcpMetadata || name.ends_with(".distcp") || name == "common.pt" ||
         rank_of_dcp_file(name, true);
}

std::optional<Contents> read_dcp(Joiner joiner, std::span<const std::string> files) {
  const bool has_data =
      std::ranges::any_of(files, [](const std::string& name) { return name.ends_with(".distcp"); });
  const std::vector<std::string> names = dcp_metadata_names(joiner, files);
  if (names.empty()) {
    if (!has_data) return std::nullopt;
    fail(ErrorCode::FileNotFound,
         "{}: it has files of torch.distributed.checkpoint, but not their {}, which is written "
         "last; the save never finished, or a copy left out that hidden file",
         joiner.place(), kDcpMetadata);
  }
  joiner.require_files(names);
  for (const std::string& name : names) {
    const std::shared_ptr<const Source> file = joiner.open(name);
    // Other programs have a .metadata too.
    if (!has_data && !read_head(*file).starts_with('\x80')) return std::nullopt;
    choose_format(*file, read_head(*file), "");  // It names a git-lfs pointer and the like.
    DcpMetadataReader(joiner, *file).run();
  }
  return std::move(joiner).finish("pytorch");
}

}  // namespace loadstone::formats::training
