#include "formats/training/distcp.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "core/align.h"
#include "core/messages.h"
#include "formats/detect.h"
#include "loadstone/text.h"

namespace loadstone::formats::training {
namespace {

/// A stretch of a source. It holds its two ends, where an archive of one tensor has all but the
/// values, so that a parser's dozen reads become two.
class Excerpt final : public Source {
 public:
  Excerpt(std::shared_ptr<const Source> outer, io::ByteRange range)
      : outer_(std::move(outer)), range_(range) {
    constexpr std::uint64_t kEndBytes = 2 * kKiB;
    head_.resize(range.size <= 4 * kEndBytes ? range.size : kEndBytes);
    tail_.resize(head_.size() == range.size ? 0 : kEndBytes);
    if (!head_.empty()) outer_->read(range.offset, head_);
    if (!tail_.empty()) outer_->read(range.end() - tail_.size(), tail_);
  }

  std::string name() const override {
    return fmt::format("{}, at byte {}", outer_->name(), grouped(range_.offset));
  }
  std::uint64_t size() const override { return range_.size; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    const std::uint64_t tail_offset = range_.size - tail_.size();
    if (offset + out.size() <= head_.size()) {
      std::ranges::copy(std::span(head_).subspan(offset, out.size()), out.begin());
    } else if (offset >= tail_offset) {
      std::ranges::copy(std::span(tail_).subspan(offset - tail_offset, out.size()), out.begin());
    } else {
      outer_->read(range_.offset + offset, out);
    }
  }

 private:
  std::shared_ptr<const Source> outer_;
  io::ByteRange range_;
  std::vector<std::byte> head_;
  std::vector<std::byte> tail_;
};

}  // namespace

EmbeddedFile::EmbeddedFile(std::shared_ptr<const Source> outer, io::ByteRange range,
                           const OpenOptions& options)
    : outer_(std::move(outer)), offset_(range.offset) {
  const auto excerpt = std::make_shared<const Excerpt>(outer_, range);
  contents_ = open_source({excerpt, options}, read_head(*excerpt));
}

Layout EmbeddedFile::layout_of(const TensorInfo& stored, const TensorInfo& expected) const {
  if (stored.dtype != expected.dtype || stored.shape != expected.shape) {
    fail(ErrorCode::Malformed,
         "{}: it holds {} {}, where the metadata has {} {} of tensor {}; those are of different "
         "saves",
         contents_.description.place, stored.dtype_name(), to_string(stored.shape),
         expected.dtype_name(), to_string(expected.shape), in_quotes(expected.name));
  }
  Layout layout = formats::layout_of(contents_, stored);
  if (layout.source == contents_.description.sources.front()) {
    layout.source = outer_;
    layout.offset += offset_;
  }
  return layout;
}

}  // namespace loadstone::formats::training
