#include <algorithm>
#include <optional>

#include "core/messages.h"
#include "formats/numpy/array_header.h"
#include "formats/numpy/numpy.h"
#include "formats/zip/directory.h"
#include "formats/zip/writer.h"

namespace loadstone::formats::npz {
namespace {

constexpr std::string_view kSuffix = ".npy";

/// Starts with the bytes around the values, so that reading those completes it.
std::shared_ptr<io::Checksum> checksum_of(const Layout& whole, const zip::Member& member,
                                          std::uint64_t header_size) {
  const auto checksum = std::make_shared<io::Checksum>(zip::describe(*whole.source, member),
                                                       whole.offset, member.size, member.crc);
  ByteReader reader(*whole.source, whole.offset, whole.offset + header_size, "the header");
  checksum->add(whole.offset, std::as_bytes(std::span(reader.bytes(header_size))));
  return checksum;
}

/// Checks what is read from it. A stream of a column-major array takes a little of every column at
/// a time, so only the reads themselves are stretches of the file.
class CheckedSource final : public Source {
 public:
  CheckedSource(std::shared_ptr<const Source> source, std::shared_ptr<io::Checksum> checksum)
      : source_(std::move(source)), checksum_(std::move(checksum)) {}

  std::string name() const override { return source_->name(); }
  std::uint64_t size() const override { return source_->size(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    source_->read(offset, out);
    checksum_->add(offset, out);
  }

 private:
  std::shared_ptr<const Source> source_;
  std::shared_ptr<io::Checksum> checksum_;
};

bool is_column_major(const npy::ArrayHeader& array) {
  return array.fortran_order &&
         std::ranges::count_if(array.shape, [](std::int64_t length) { return length > 1; }) > 1;
}

void add_member(const ParseInput& input, const zip::Member& member, Budget& budget,
                Header& header) {
  std::string name = member.name;
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  const auto skip = [&](std::string_view what) {
    header.skipped.push_back(fmt::format("{}, {}", in_quotes(name), what));
  };
  const std::string place = zip::describe(*input.source, member);
  const Layout whole = zip::locate(input.source, member);
  ByteReader reader(*whole.source, whole.offset, whole.offset + whole.room, "an array");
  if (member.size < npy::kSignature.size() ||
      reader.bytes(npy::kSignature.size()) != npy::kSignature) {
    if (member.name.ends_with(kSuffix)) zip::verify(input.source, member);  // Or is it damaged?
    return skip("a file that is no array");
  }
  const npy::ArrayHeader array =
      npy::read_header(reader, place, input.options.limits, whole.sequential ? &budget : nullptr);
  if (!array.type.other.empty()) return skip(array.type.other);

  const std::uint64_t header_size = reader.position() - whole.offset;
  const std::uint64_t bytes = byte_count(array.type.dtype, array.shape);
  if (bytes > reader.remaining()) {
    fail(ErrorCode::Malformed, "{}: damaged: the header describes {} bytes, and {} follow it",
         place, grouped(bytes), grouped(reader.remaining()));
  }
  // The CRC covers what follows the values too, and no load would read that.
  const bool is_exact = bytes == reader.remaining();
  if (!is_exact) zip::verify(input.source, member);
  // Anew if deflated, so that no window stays allocated.
  Layout layout = whole.sequential ? zip::locate(input.source, member) : whole;
  if (!whole.sequential && is_exact) layout.checksum = checksum_of(whole, member, header_size);
  if (layout.checksum && is_column_major(array)) {
    layout.source = std::make_shared<CheckedSource>(layout.source, std::move(layout.checksum));
  }
  layout.offset += header_size;
  layout.room = bytes;
  TensorInfo tensor = array.describe(std::move(name), layout);
  header.add(std::move(tensor), std::move(layout));
}

class NpzEncoder final : public Encoder {
 public:
  explicit NpzEncoder(const EncodeInput& input)
      : tensors_(input.tensors), compress_(input.compress), threads_(input.threads) {
    for (const TensorInfo& tensor : tensors_) {
      npy::header_of(tensor, "npz");
      require_utf8_name(tensor);
      if (tensor.name.size() + kSuffix.size() > zip::Writer::kLongestName ||
          tensor.name.find('\0') != std::string::npos || tensor.name.starts_with("__MACOSX/")) {
        fail(ErrorCode::Unsupported, "a member of a zip archive cannot be named {}; rename it",
             in_quotes(tensor.name));
      }
    }
  }

  std::vector<std::size_t> order() const override { return given_order(tensors_.size()); }
  void begin(Sink& sink) override { archive_.emplace(sink, compress_, threads_); }

  void write(Sink& /*sink*/, std::size_t index, std::uint64_t offset,
             std::span<const std::byte> bytes) override {
    if (offset == 0) {
      const TensorInfo& tensor = tensors_[index];
      const std::string header = npy::header_of(tensor, "npz");
      archive_->begin_member(tensor.name + std::string(kSuffix), header.size() + tensor.bytes);
      archive_->write(header);
    }
    archive_->write(bytes);
  }

  void finish(Sink& /*sink*/) override { archive_->finish(); }

 private:
  std::span<const TensorInfo> tensors_;
  bool compress_;
  unsigned threads_;
  std::optional<zip::Writer> archive_;
};

}  // namespace

bool recognizes(const Source& /*source*/, std::string_view head) {
  return zip::starts_as_zip(head);
}

Header parse(const ParseInput& input) {
  Header header;
  const std::vector<zip::Member> members =
      zip::read_directory(*input.source, input.options.limits, header.warnings);
  check_limit(input.source->name(), "the number of tensors", members.size(),
              input.options.limits.tensors, "tensors");
  // Deflated headers can be a thousand times the size of the file.
  Budget budget(*input.source, "the arrays' headers", input.options.limits.metadata_bytes);
  for (const zip::Member& member : members) {
    if (input.options.verify_checksums) zip::verify(input.source, member);
    add_member(input, member, budget, header);
  }
  return header;
}

std::unique_ptr<Encoder> make_encoder(const EncodeInput& input) {
  return std::make_unique<NpzEncoder>(input);
}

}  // namespace loadstone::formats::npz
