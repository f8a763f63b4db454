#include <algorithm>
#include <cmath>
#include <map>

#include "core/stop.h"
#include "io/wait_notices.h"
#include "loadstone/display.h"
#include "loadstone/text.h"
#include "ops/html/page.h"
#include "ops/job_warnings.h"
#include "ops/values/decoding.h"
#include "ops/values/piece_reader.h"
#include "ops/values/running_statistics.h"
#include "schemes/scheme.h"

namespace loadstone::ops::html {
namespace {

double as_double(Statistics::Number number) {
  return std::visit([](auto held) { return static_cast<double>(held); }, number);
}

/// The tensors of one role in one layer.
struct InspectedCell {
  double bytes = 0;
  double values = 0;
  double finite = 0;
  double norm = 0;
  double largest = 0;

  void add(const Statistics& found) {
    values += static_cast<double>(found.finite + found.nan + found.inf);
    finite += static_cast<double>(found.finite);
    norm = std::hypot(
        norm, std::hypot(found.mean, found.stddev) * std::sqrt(static_cast<double>(found.finite)));
    largest = std::max({largest, std::abs(as_double(found.min)), std::abs(as_double(found.max))});
  }

  /// In the order of `kInspectedMeasures`. A NaN or an Inf makes the first two infinite, so that it
  /// stands out on the map.
  Json figures() const {
    const auto of_values = [&](double figure) {
      return values == 0 ? Json() : figure_of(finite < values ? HUGE_VAL : figure);
    };
    return Json::array({of_values(norm / std::sqrt(finite)), of_values(largest),
                        values == 0 ? Json() : Json(8 * bytes / values), bytes});
  }
};

constexpr const char* kInspectedMeasures = R"([
  ["root mean square", "number"], ["largest magnitude", "number"], ["bits per value", "number"],
  ["size", "bytes"]])";
constexpr const char* kInspectedColumns = R"([
  ["name", "name"], ["type", "text"], ["shape", "text"], ["size", "bytes"], ["min", "number"],
  ["max", "number"], ["mean", "number"], ["std", "number"], ["NaN", "count"], ["Inf", "count"]])";

struct InspectedTensor {
  std::optional<Statistics> statistics{};
  Json histograms = nullptr;
};

class Inspector {
 public:
  /// The whole tells the family, and has the scales that `which` may leave out.
  Inspector(const Checkpoint& whole, const Selector& which)
      : model_(whole), stored_(whole.filter(which)), roles_(model_), tensors_(stored_.size()) {
    std::vector<models::RoleAndLayer> places;
    places.reserve(stored_.size());
    for (const TensorInfo& info : stored_.infos())
      places.push_back(roles_.places[model_.catalog().index_of(info.name)]);
    roles_.places = std::move(places);
  }

  /// A weight with scales gives the values that it stands for, and its other parts give none.
  void read_values(const StatisticsOptions& options) {
    const Checkpoint decoded = with_scales_applied(model_.checkpoint());
    JobWarnings warnings(options.on_warning);
    std::vector<std::size_t> indices;
    std::vector<std::string_view> names;
    for (std::size_t i = 0; i < stored_.size(); ++i) {
      const TensorInfo& info = stored_.infos()[i];
      const std::string name =
          decoded.contains(info.name) ? info.name : schemes::decoded_name(info);
      if (info.dtype == DType::Unknown) {
        warnings.warn("tensors of the unknown dtype {} are not read", info.dtype_name());
      } else if (decoded.contains(name) && !decoded.info(name).quantization.empty()) {
        warnings.warn(
            "{}: its weights in {} cannot be decoded, so the page shows no values of theirs",
            stored_.name(), info.quantization);
      } else if (decoded.contains(name)) {
        indices.push_back(i);
        names.push_back(decoded.info(name).name);
      }
    }
    PieceReader reader(decoded, names, {options.threads, options.progress, options.stop});
    for (std::size_t i = 0; i < names.size(); ++i)
      read_tensor(reader, decoded.info(names[i]), indices[i]);
    reader.finish();
  }

  void write(Page& page) const {
    const auto name_of = [&](std::size_t i) -> std::string_view { return stored_.infos()[i].name; };
    for (const std::size_t i : in_natural_order(stored_.size(), name_of)) page.add_row(row(i));
    Json histograms = Json::array();
    for (const auto& [role, histogram] : by_role_)
      histograms.push_back(Json::array({role, Json::array({histogram_of({histogram})})}));
    page.write({{"command", "inspect"},
                {"facts", facts()},
                {"sides", Json::array({census_of(stored_, roles_)})},
                {"roles", roles_of(roles_)},
                {"measures", Json::parse(kInspectedMeasures)},
                {"cells", cells()},
                {"histograms", histograms},
                {"columns", Json::parse(kInspectedColumns)},
                {"metadata", metadata()}});
  }

 private:
  void read_tensor(PieceReader& reader, const TensorInfo& values, std::size_t index) {
    RunningStatistics running;
    Histogram histogram;
    while (const std::optional<Tensor> piece = reader.next(values)) {
      const Tensor widened = reader.widened(*piece);
      running.add(widened);
      read_real_numbers(widened, numbers_);
      histogram.add(numbers_);
    }
    tensors_[index].statistics = running.result();
    by_role_[roles_.places[index].role].add(histogram);
    if (stored_.size() <= kMostTensorsWithHistograms)
      tensors_[index].histograms = Json::array({histogram_of({histogram})});
  }

  Json row(std::size_t index) const {
    const TensorInfo& info = stored_.infos()[index];
    const auto& [found, histograms] = tensors_[index];
    Json cells = Json::array({roles_.places[index].role, roles_.places[index].layer, histograms,
                              text_of(info.name), text_of(detail::type_name(info)),
                              to_string(info.shape), info.bytes});
    if (!found) return cells;
    for (const double figure :
         {as_double(found->min), as_double(found->max), found->mean, found->stddev}) {
      cells.push_back(found->finite > 0 ? figure_of(figure) : Json());
    }
    cells.push_back(found->nan);
    cells.push_back(found->inf);
    return cells;
  }

  Json cells() const {
    std::map<std::pair<std::uint32_t, int>, InspectedCell> all;
    for (std::size_t i = 0; i < stored_.size(); ++i) {
      const auto [role, layer] = roles_.places[i];
      for (const int each : {layer, -1}) {
        InspectedCell& cell = all[{role, each}];
        cell.bytes += static_cast<double>(stored_.infos()[i].bytes);
        if (tensors_[i].statistics) cell.add(*tensors_[i].statistics);
        if (layer < 0) break;
      }
    }
    Json cells = Json::array();
    for (const auto& [place, cell] : all)
      cells.push_back(Json::array({place.first, place.second, cell.figures()}));
    return cells;
  }

  Json facts() const {
    InspectedCell whole;
    for (std::size_t i = 0; i < stored_.size(); ++i) {
      whole.bytes += static_cast<double>(stored_.infos()[i].bytes);
      if (tensors_[i].statistics) whole.add(*tensors_[i].statistics);
    }
    Json facts = Json::array();
    const auto add = [&](const char* label, const char* kind, const Json& value) {
      facts.push_back(Json::array({label, kind, value}));
    };
    if (model_.family() != nullptr) add("family", "text", model_.family()->title);
    if (const auto type = detail::file_type_name(stored_.metadata()))
      add("file type", "text", *type);
    add("values", "count", whole.values);
    if (whole.values > 0) add("bits per value", "number", 8 * whole.bytes / whole.values);
    add("NaN or Inf", "count", whole.values - whole.finite);
    return facts;
  }

  Json metadata() const {
    Json rows = Json::array();
    for (const auto& [key, value] : stored_.metadata())
      rows.push_back(Json::array({text_of(key), detail::brief(value)}));
    return rows;
  }

  models::Model model_;
  Checkpoint stored_;
  models::Roles roles_;
  std::vector<InspectedTensor> tensors_;
  std::map<std::uint32_t, Histogram> by_role_;
  std::vector<double> numbers_;
};

}  // namespace
}  // namespace loadstone::ops::html

void loadstone::detail::save_inspect_page(const Checkpoint& checkpoint, const Selector& which,
                                          const std::filesystem::path& file,
                                          const StatisticsOptions& options) {
  const StopScope scope(options.stop);  // The config may come from a server.
  const io::WaitScope waits(options.on_warning);
  ops::html::Page page(file);
  ops::html::Inspector inspector(checkpoint, which);
  inspector.read_values(options);
  inspector.write(page);
}
