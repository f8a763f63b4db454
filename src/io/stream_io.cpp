#include "io/stream_io.h"

#include <istream>
#include <mutex>
#include <ostream>
#include <sstream>

#include "core/messages.h"

namespace loadstone::io {
namespace {

constexpr const char* kName = "<stream>";

class StreamSource final : public Source {
 public:
  explicit StreamSource(std::istream& stream) : stream_(&stream), start_(stream.tellg()) {
    if (stream.fail()) fail(ErrorCode::Io, "{}: it is not open, or has failed already", kName);
    if (start_ < 0 || !stream.seekg(0, std::ios::end)) {
      fail(ErrorCode::Io, "{}: it cannot seek; read it into memory and open the bytes", kName);
    }
    size_ = std::streamoff(stream.tellg()) - start_;
  }

  std::string name() const override { return kName; }
  std::uint64_t size() const override { return size_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    // A forked child shares a file's position with its parent and its siblings.
    if (process_ != system::process_id() &&
        dynamic_cast<std::stringbuf*>(stream_->rdbuf()) == nullptr) {
      fail(ErrorCode::InvalidArgument,
           "{}: it cannot be read after a fork, since processes would move each other's position; "
           "open the path, or open the stream in this process",
           kName);
    }
    const std::lock_guard lock(mutex_);
    stream_->clear();
    stream_->seekg(start_ + static_cast<std::streamoff>(offset));
    if (!stream_->read(reinterpret_cast<char*>(out.data()), std::ssize(out))) {
      fail(ErrorCode::Io, "{}: cannot read {} bytes at byte {}", kName, grouped(out.size()),
           grouped(offset));
    }
  }

 private:
  std::istream* stream_;
  std::streamoff start_;
  std::uint64_t size_ = 0;
  std::int64_t process_ = system::process_id();
  mutable std::mutex mutex_;
};

class StreamSink final : public Sink {
 public:
  explicit StreamSink(std::ostream& stream) : stream_(&stream) {}

  std::string name() const override { return kName; }

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    if (!stream_->write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes))) {
      fail(ErrorCode::Io, "{}: cannot write {} bytes at byte {}", kName, grouped(bytes.size()),
           grouped(offset));
    }
  }

  void commit() override {
    if (!stream_->flush()) fail(ErrorCode::Io, "{}: cannot flush", kName);
  }

 private:
  std::ostream* stream_;
};

}  // namespace

std::shared_ptr<const Source> stream_source(std::istream& stream) {
  return std::make_shared<StreamSource>(stream);
}

std::shared_ptr<Sink> stream_sink(std::ostream& stream) {
  return std::make_shared<StreamSink>(stream);
}

}  // namespace loadstone::io
