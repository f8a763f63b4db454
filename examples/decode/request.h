#pragma once

#include <loadstone/loadstone.h>

#include <cstdint>
#include <span>
#include <vector>

#include "experts.h"

namespace decode {

/// One conversation with a model whose weights are F32. It owns its KV caches and nothing else, so
/// their memory goes back when it goes. Many may run at once on one model, which must outlive them.
class Request {
 public:
  /// It can take `capacity` tokens in all.
  Request(const loadstone::models::Decoder& model, std::int64_t capacity);
  Request(const Model& model, std::int64_t capacity);

  /// Takes the next tokens, and gives each one's logits: F32 [tokens, vocabulary].
  loadstone::Tensor forward(std::span<const std::int64_t> tokens);

  /// A layer's keys and values, each [slots, KV heads * head_dim]. Position `p` is in slot
  /// `p % slots`, so a layer with a sliding window needs no more slots than its window.
  struct Cache {
    loadstone::Tensor keys;
    loadstone::Tensor values;
  };

 private:
  const loadstone::models::Decoder& model_;
  std::map<std::size_t, Experts> experts_;
  std::int64_t capacity_;
  std::int64_t position_ = 0;
  std::vector<Cache> caches_;
};

}  // namespace decode
