#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/export.h"
#include "loadstone/metadata.h"
#include "loadstone/values.h"

// What the library, the program and the Python package share in order to show things to people.
// None of it is API, and any release may change it.

namespace loadstone::detail {

/// Safe to show: control characters, invisible ones and invalid UTF-8 become escapes such as `\n`,
/// `\x1b` and `\u202e`. Escaping twice changes nothing more.
LOADSTONE_API std::string escaped(std::string_view text);

/// `escaped`, and cut to fit on a line.
LOADSTONE_API std::string shortened(std::string_view text);

/// The same for metadata. A long list shows its start and its length, at a cost that does not
/// depend on that length.
LOADSTONE_API std::string brief(const MetadataValue& value);

/// The scheme of a weight with scales and of its parts, or else the dtype.
inline std::string_view type_name(const TensorInfo& info) {
  return info.quantization.empty() ? info.dtype_name() : info.quantization;
}

/// `768 B`, `1.19 GB`, in powers of 1000.
LOADSTONE_API std::string size_text(std::uint64_t bytes);

/// Compares the numbers in names by value: `h.2` comes before `h.10`.
LOADSTONE_API bool is_naturally_before(std::string_view a, std::string_view b);

/// `; did you mean "x"?` for the choices that are nearest to a word that a person has typed, or
/// nothing if none is near. Letter case, dashes and underscores do not count.
LOADSTONE_API std::string suggestion(std::string_view typed,
                                     std::span<const std::string_view> choices);

/// Ends a message about a word that is none of `choices`: `; did you mean "x"? The types are x, y`.
/// One of `aliases` is suggested if no choice is near.
LOADSTONE_API std::string among_choices(std::string_view typed, std::string_view plural,
                                        std::span<const std::string_view> choices,
                                        std::span<const std::string_view> aliases = {});

/// Names that differ only in numbers between dots.
struct FoldedName {
  std::string text;  ///< `layers.{0..27}.weight`. Expanding the braces gives exactly the names.
  std::size_t first = 0;  ///< The index of the first of them.
  std::uint64_t count = 1;
};

/// Folds only those names together for whose indices `kind_of` gives the same text. If it is empty,
/// all are of one kind. The results are in the order of their first names.
LOADSTONE_API std::vector<FoldedName> fold_names(
    std::span<const std::string_view> names,
    const std::function<std::string(std::size_t)>& kind_of = {});

/// The scale of a heat map. It is logarithmic. It spans a factor of at least two, so that noise is
/// no pattern, and at most a thousand, so that a tiny figure does not flatten the rest.
struct LOADSTONE_API HeatScale {
  /// Zeros and infinities do not count. If there is nothing else, both ends are 0.
  explicit HeatScale(std::span<const double> figures);

  /// From 0 at the low end, or below it, to 1 at the high end.
  double heat_of(double figure) const;

  double low = 0;
  double high = 0;
};

/// llama.cpp's name for a GGUF model's `general.file_type`, such as `Q4_K_M`, if it has one.
LOADSTONE_API std::optional<std::string_view> file_type_name(const Metadata& metadata);

/// The tensors that `loadstone inspect --include` shows. As in `convert`, a glob that matches
/// nothing is a warning, and it is an error if no tensor is left.
LOADSTONE_API Checkpoint included_tensors(const Checkpoint& checkpoint,
                                          const std::vector<std::string>& globs,
                                          const WarningCallback& on_warning);

/// Writes the page of `loadstone inspect --html`, for which it reads the tensors that `which`
/// picks.
LOADSTONE_API void save_inspect_page(const Checkpoint& checkpoint, const Selector& which,
                                     const std::filesystem::path& file,
                                     const StatisticsOptions& options);

}  // namespace loadstone::detail
