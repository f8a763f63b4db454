#include "formats/layout.h"

#include <algorithm>

#include "core/box.h"
#include "io/memory_io.h"

namespace loadstone::formats {

Strides column_major_strides(const Shape& shape) {
  element_count(shape);
  Strides strides = row_major_strides({shape.rbegin(), shape.rend()});
  std::ranges::reverse(strides);
  return strides;
}

Layout layout_in_memory(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {.source = std::make_shared<io::MemorySource>(Buffer(owner->data(), owner->size(), owner)),
          .room = owner->size(),
          .fills_room = true};
}

}  // namespace loadstone::formats
