#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "loadstone/tensor.h"
#include "loadstone/tensor_info.h"

namespace loadstone {

namespace detail {

template <class Item>
class Producer {
 public:
  Producer() = default;
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;
  virtual ~Producer() = default;
  virtual std::optional<Item> next() = 0;
};

}  // namespace detail

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Whole values of one tensor, row-major and little-endian, aligned for their dtype. Valid until
/// the stream advances.
struct Chunk {
  const TensorInfo* info = nullptr;
  std::uint64_t offset = 0;  ///< Of `bytes` within the tensor.
  std::span<const std::byte> bytes{};

  bool is_last() const noexcept { return offset + bytes.size() == info->bytes; }
};

/// A single-pass range that owns what it iterates. It reads nothing until it is first advanced,
/// then reads a bounded amount ahead. Destroying it stops and joins its threads. For one thread at
/// a time. After an error it is at its end.
template <class Item>
class Stream {
 public:
  class Iterator {
   public:
    using value_type = Item;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;

    Item& operator*() const { return stream_->current_.value(); }
    Item* operator->() const { return &**this; }
    Iterator& operator++() {
      stream_->current_.reset();  // The old item goes before the next is made.
      stream_->current_ = stream_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !stream_->current_; }

   private:
    friend class Stream;

    explicit Iterator(Stream* stream) : stream_(stream) { ++*this; }

    Stream* stream_ = nullptr;
  };

  explicit Stream(std::unique_ptr<detail::Producer<Item>> producer)
      : producer_(std::move(producer)) {}

  /// The next item, or nothing at the end.
  std::optional<Item> next() {
    std::unique_ptr<detail::Producer<Item>> producer = std::move(producer_);
    std::optional<Item> item = producer ? producer->next() : std::nullopt;
    if (item) producer_ = std::move(producer);
    return item;
  }

  /// Goes on from the first item that has not been handed out.
  Iterator begin() { return Iterator(this); }
  std::default_sentinel_t end() const noexcept { return {}; }

 private:
  std::unique_ptr<detail::Producer<Item>> producer_;
  std::optional<Item> current_;
};

}  // namespace loadstone
