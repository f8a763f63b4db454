#include "io/memory_io.h"

#include <algorithm>

namespace loadstone::io {
namespace {

class VectorSink final : public Sink {
 public:
  explicit VectorSink(std::vector<std::byte>& target) : target_(&target) {}

  std::string name() const override { return "<bytes>"; }
  bool seekable() const override { return true; }
  void reserve(std::uint64_t size) override { pending_.reserve(size); }

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    if (offset == pending_.size()) {
      pending_.insert(pending_.end(), bytes.begin(), bytes.end());
      return;
    }
    pending_.resize(std::max<std::size_t>(pending_.size(), offset + bytes.size()));
    std::ranges::copy(bytes, pending_.data() + offset);
  }

  void commit() override { *target_ = std::exchange(pending_, {}); }

 private:
  std::vector<std::byte>* target_;
  std::vector<std::byte> pending_;
};

}  // namespace

std::shared_ptr<Sink> vector_sink(std::vector<std::byte>& target) {
  return std::make_shared<VectorSink>(target);
}

}  // namespace loadstone::io
