#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "loadstone/io.h"
#include "loadstone/memory.h"

namespace loadstone::io {

class MemorySource final : public Source {
 public:
  explicit MemorySource(Buffer bytes) : bytes_(std::move(bytes)) {}

  std::string name() const override { return "<bytes>"; }
  std::uint64_t size() const override { return bytes_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (!out.empty()) std::memcpy(out.data(), data() + offset, out.size());
  }

  const std::byte* data() const noexcept { return bytes_.data(); }

 private:
  Buffer bytes_;
};

/// Replaces the content of `target` at commit, so the save may be reading from it until then.
std::shared_ptr<Sink> vector_sink(std::vector<std::byte>& target);

}  // namespace loadstone::io
