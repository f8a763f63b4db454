#include <re2/re2.h>

#include <map>

#include "core/messages.h"
#include "formats/detect.h"
#include "formats/pytorch/flatten.h"
#include "formats/pytorch/pytorch.h"
#include "formats/zip/directory.h"

namespace loadstone::formats::pytorch {
namespace {

bool is_main_pickle(std::string_view name) { return name.substr(name.find('/') + 1) == "data.pkl"; }

/// The folder that holds everything, with its slash. torch names it after the file.
std::optional<std::string> archive_folder(const std::vector<zip::Member>& members) {
  for (const zip::Member& member : members) {
    if (is_main_pickle(member.name)) return member.name.substr(0, member.name.find('/') + 1);
  }
  return std::nullopt;
}

class ArchiveParser {
 public:
  ArchiveParser(const ParseInput& input, Budget& budget, Header& header, const DocumentUser& use)
      : input_(input),
        budget_(budget),
        use_(use),
        members_(zip::read_directory(*input.source, input.options.limits, header.warnings)) {
    const std::optional<std::string> folder = archive_folder(members_);
    if (!folder) {
      fail(ErrorCode::Malformed, "{}: the archive has no data.pkl, so torch did not write it",
           input.source->name());
    }
    for (const zip::Member& member : members_) {
      // torch can be told to leave the CRCs at 0.
      if (input.options.verify_checksums && member.crc != 0) zip::verify(input.source, member);
      if (!member.name.starts_with(*folder)) continue;
      by_name_.emplace(std::string_view(member.name).substr(folder->size()), &member);
    }
  }

  void parse() {
    if (const std::optional<Layout> order = locate("byteorder")) {
      big_endian_ = order->room == 3 && reader_of(*order).bytes(3) == "big";
    }
    add_pickle("data", "");
    add_pickle("constants", "CONSTANTS");  // As TorchScript's code calls them.
  }

 private:
  static ByteReader reader_of(const Layout& member) {
    return {*member.source, member.offset, member.offset + member.room, "the pickle"};
  }

  std::optional<Layout> locate(const std::string& name) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) return std::nullopt;
    Layout layout = zip::locate(input_.source, *found->second);
    layout.big_endian = big_endian_;
    return layout;
  }

  void add_pickle(const std::string& name, const std::string& prefix) {
    const std::optional<Layout> member = locate(name + ".pkl");
    if (!member) return;
    pickle::Unpickler unpickler(budget_);
    ByteReader reader = reader_of(*member);
    std::map<std::string, std::optional<Layout>> storages;
    const auto find_storage = [&](const std::string& key) {
      const auto [entry, is_new] = storages.try_emplace(key);
      if (is_new) entry->second = locate(name + '/' + key);
      return entry->second;
    };
    use_({&unpickler.read(reader), member->source, member->sequential, find_storage}, prefix,
         budget_);
  }

  const ParseInput& input_;
  Budget& budget_;
  const DocumentUser& use_;
  const std::vector<zip::Member> members_;
  std::map<std::string_view, const zip::Member*> by_name_;
  bool big_endian_ = false;
};

bool starts_as_pickle(std::string_view head) {
  // Protocols 0 and 1 have no signature. They begin with a dict, a list or a class, and its label.
  static const RE2 start(
      R"(^(?:\x80[\x02-\x05]|(?:\([dl]|[}\]]|c[\w.]+\n\w+\n)(?:p[01]\n|q[\x00\x01])))",
      RE2::Latin1);
  return RE2::PartialMatch({head.data(), head.size()}, start);
}

}  // namespace

bool recognizes(const Source& source, std::string_view head) {
  if (!zip::starts_as_zip(head)) return starts_as_legacy(head) || starts_as_pickle(head);
  // An npz's first name gives it away, and spares reading its directory twice.
  const std::string_view first = zip::first_name(head);
  if (first.ends_with(".npy") && first.find('/') == std::string_view::npos) return false;
  return zip::has_member(source, is_main_pickle);
}

void read_documents(const ParseInput& input, Header& header, const DocumentUser& use) {
  const Source& source = *input.source;
  Budget budget(source, "the pickle", input.options.limits.metadata_bytes);
  const std::string head = read_head(source);
  if (zip::starts_as_zip(head)) return ArchiveParser(input, budget, header, use).parse();

  pickle::Unpickler unpickler(budget);
  ByteReader reader(source, 0, source.size(), "the pickle with its storages");
  const Document document = starts_as_legacy(head)
                                ? read_legacy(input.source, reader, unpickler)
                                : Document{&unpickler.read(reader), input.source, false,
                                           [](const std::string&) { return std::nullopt; }};
  use(document, "", budget);
  if (reader.remaining() != 0) {
    header.warnings.push_back(
        {WarningCode::Nonstandard, fmt::format("{}: {} extra bytes after the checkpoint",
                                               source.name(), grouped(reader.remaining()))});
  }
}

Header parse(const ParseInput& input) {
  Header header;
  read_documents(input, header,
                 [&](const Document& document, const std::string& prefix, Budget& budget) {
                   flatten(document, prefix, input, budget, header);
                 });
  return header;
}

}  // namespace loadstone::formats::pytorch
