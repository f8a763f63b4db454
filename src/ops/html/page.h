#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "io/path.h"
#include "loadstone/checkpoint.h"
#include "loadstone/io.h"
#include "models/roles.h"
#include "ops/values/histogram.h"

// The page of `diff --html` and `inspect --html` is page/page.html, with its style, its scripts and
// its data inside. page/data.js describes the data. Text from a file is only ever a string of that
// JSON, and the scripts show it as text.

namespace loadstone::ops::html {

using Json = nlohmann::json;

/// A page has a histogram for each role, and for each tensor only if it has no more than these.
inline constexpr std::size_t kMostTensorsWithHistograms = 5000;

class Page {
 public:
  /// Throws at once if the file cannot be written, so that no work is done in vain. It replaces a
  /// file only if that is named as a page is. The file appears whole, in `write`, or not at all.
  explicit Page(const Path& file);

  void add_row(const Json& row);
  /// `data` is all but the rows.
  void write(const Json& data);

 private:
  std::shared_ptr<Sink> sink_;
  std::string rows_;
};

/// Text from a file, with its control characters made visible.
Json text_of(std::string_view text);
/// Six digits, which keep a page of many tensors small. JSON has no infinity, so that is text.
Json figure_of(double number);
Json histogram_of(std::vector<Histogram> histograms);
Json roles_of(const models::Roles& roles);

/// What the headers say of a checkpoint: its bytes by component, and by type in each layer.
Json census_of(const Checkpoint& checkpoint, const models::Roles& roles);
/// The tensors' indices, with the numbers in their names in order.
std::vector<std::size_t> in_natural_order(std::size_t count,
                                          const std::function<std::string_view(std::size_t)>& name);

}  // namespace loadstone::ops::html
