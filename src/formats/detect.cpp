#include "formats/detect.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/messages.h"
#include "core/stop.h"
#include "core/strings.h"
#include "formats/validate.h"

namespace loadstone::formats {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kSmallestCheckpoint = 8;

constexpr auto kOtherSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"././@PaxHeader", "a tar archive, as PyTorch wrote before version 0.1.10"},
    {"lmgg", "a GGML file from before GGUF"},
    {"tjgg", "a GGML file from before GGUF"},
    {"\x89HDF", "an HDF5 file"},
    {"\x1F\x8B\x08", "compressed with gzip"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd"},
    {"\0\x05\x16\x07"sv, "macOS's side file for the file of the same name without \"._\""},
});

std::string_view skip_blanks(std::string_view head) {
  head = without_byte_order_mark(head);
  return head.substr(std::min(head.size(), head.find_first_not_of(" \t\r\n")));
}

bool is_text(std::string_view head) {
  return std::ranges::none_of(head, [](unsigned char c) {
    return (c < ' ' && c != '\t' && c != '\r' && c != '\n') || c == 0xFF;
  });
}

[[noreturn]] void fail_as_text(const Source& source, std::string_view head) {
  const std::string text(skip_blanks(head));
  static const RE2 pointer(R"((?s)^version https://(?:git-lfs|hawser)\..*\nsize (\d+))");
  if (std::uint64_t size = 0; RE2::PartialMatch(text, pointer, &size)) {
    fail(ErrorCode::UnknownFormat,
         "{}: this is a git-lfs pointer, not the file of {} bytes that it stands for; run `git lfs "
         "pull`",
         source.name(), grouped(size));
  }
  const std::string lower = to_lower(text);
  const bool html = lower.starts_with("<!doctype html") || lower.find("<html") != std::string::npos;
  fail(ErrorCode::UnknownFormat, "{}: this is {}, not a checkpoint; its first line is {}",
       source.name(), html ? "an HTML page" : "text",
       in_quotes(text.substr(0, std::min<std::size_t>(text.find_first_of("\r\n"), 200))));
}

void refuse_accidents(const Source& source, std::string_view head) {
  if (head.empty()) {
    fail(ErrorCode::Truncated, "{}: empty: the file has 0 bytes, and a checkpoint at least {}",
         source.name(), kSmallestCheckpoint);
  }
  for (const auto& [signature, description] : kOtherSignatures) {
    if (!head.starts_with(signature)) continue;
    fail(ErrorCode::UnknownFormat, "{}: this is {}, which this version does not read",
         source.name(), description);
  }
  // The first bytes of a binary file may happen to be letters.
  if (head.size() > 2 && is_text(head)) fail_as_text(source, head);
  if (head.size() < kSmallestCheckpoint) {
    fail_truncated(source, "a checkpoint has at least", kSmallestCheckpoint);
  }
  if (head.find_first_not_of('\0') == std::string_view::npos) {
    fail(ErrorCode::UnknownFormat,
         "{}: its first {} bytes are all zero, as in a download that never finished", source.name(),
         grouped(head.size()));
  }
}

}  // namespace

std::string read_head(const Source& source) {
  check_stop();
  std::string head(std::min<std::uint64_t>(source.size(), kHeadBytes), '\0');
  if (!head.empty()) source.read(0, std::as_writable_bytes(std::span(head)));
  return head;
}

const Format* recognize(const Source& source, std::string_view head) {
  for (const Format& format : all_formats()) {
    if (format.recognizes(source, head)) return &format;
  }
  return nullptr;
}

bool starts_as_json_object(std::string_view head) {
  return head.size() >= kSmallestCheckpoint && is_text(head) && skip_blanks(head).starts_with('{');
}

const Format& choose_format(const Source& source, std::string_view head, std::string_view named) {
  const Format* shown = recognize(source, head);
  // A pickle of protocol 0 is text, and only its format's name can tell.
  const bool may_be_text =
      !named.empty() && format_named(named).name == "pytorch" && head.find_first_of("(c]}") == 0;
  if (shown == nullptr && !may_be_text) refuse_accidents(source, head);
  if (!named.empty()) return format_named(named);
  if (shown != nullptr) return *shown;
  fail(ErrorCode::UnknownFormat,
       "{}: not a checkpoint in a format that this version reads; its first bytes are {:02x}",
       source.name(),
       fmt::join(std::span(reinterpret_cast<const std::uint8_t*>(head.data()),
                           std::min<std::size_t>(head.size(), 16)),
                 " "));
}

}  // namespace loadstone::formats
