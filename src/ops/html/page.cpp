#include "ops/html/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "core/messages.h"
#include "core/strings.h"
#include "io/file_sink.h"
#include "io/folder.h"
#include "loadstone/display.h"

namespace loadstone::ops::html {
namespace {

constexpr std::size_t kMostBins = 64;
constexpr std::string_view kPlaceOfData = "/*DATA*/";
// CMake joins the files of page/, and lists the bytes.
constexpr unsigned char kPageTemplate[] = {
#include "page_template.inc"
};

/// JSON with no `<`, so that nothing in it can end the element that holds it.
std::string script_text(const Json& json) {
  std::string text;
  for (const char c : json.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

}  // namespace

Page::Page(const Path& file) {
  if (file.empty() || file == "-" || !file.scheme().empty())
    fail(ErrorCode::InvalidArgument, "--html needs the path of a file, such as report.html");
  const std::string extension = to_lower(file.extension());
  if (extension != ".html" && extension != ".htm" && io::entry_exists(file)) {
    fail(ErrorCode::InvalidArgument,
         "--html {}: that exists, and only a file whose name ends in .html is replaced",
         file.text());
  }
  sink_ = std::make_shared<io::FileSink>(file, io::FileSink::Options{});
}

void Page::add_row(const Json& row) {
  rows_.append(rows_.empty() ? "" : ",\n").append(script_text(row));
}

void Page::write(const Json& data) {
  const std::string_view whole(reinterpret_cast<const char*>(kPageTemplate), sizeof kPageTemplate);
  const std::size_t place = whole.find(kPlaceOfData);
  std::string members = script_text(data);
  members.replace(members.size() - 1, 1, ",\"rows\":[\n");
  std::uint64_t offset = 0;
  for (const std::string_view part :
       std::initializer_list<std::string_view>{whole.substr(0, place), members, rows_, "]}",
                                               whole.substr(place + kPlaceOfData.size())}) {
    sink_->write(offset, std::as_bytes(std::span(part)));
    offset += part.size();
  }
  sink_->commit();
}

Json text_of(std::string_view text) { return detail::escaped(text); }

Json figure_of(double number) {
  if (std::isinf(number)) return "inf";
  return parse_real<double>(fmt::format("{:.6g}", number)).value_or(number);
}

Json histogram_of(std::vector<Histogram> histograms) {
  const Bins bins = Histogram::in_common_bins(std::move(histograms), kMostBins);
  return {{"low", bins.low}, {"width", bins.width}, {"counts", bins.counts}};
}

Json roles_of(const models::Roles& roles) {
  Json all = Json::array();
  for (const models::Role& role : roles.all)
    all.push_back({{"list", text_of(role.layer_list)}, {"name", text_of(role.name)}});
  return all;
}

Json census_of(const Checkpoint& checkpoint, const models::Roles& roles) {
  using BytesByName = std::map<std::string_view, std::uint64_t>;
  std::map<std::string_view, BytesByName> by_component;
  std::map<std::pair<std::string_view, int>, BytesByName> by_layer;
  for (std::size_t i = 0; i < checkpoint.size(); ++i) {
    const TensorInfo& info = checkpoint.infos()[i];
    by_component[roles.of(i).component][detail::type_name(info)] += info.bytes;
    if (const int layer = roles.places[i].layer; layer >= 0)
      by_layer[{roles.of(i).layer_list, layer}][detail::type_name(info)] += info.bytes;
  }
  const auto types_of = [](const BytesByName& bytes) {
    Json pairs = Json::array();
    for (const auto& [type, count] : bytes) pairs.push_back(Json::array({text_of(type), count}));
    return pairs;
  };
  Json census{{"name", text_of(checkpoint.name())},
              {"format", checkpoint.format()},
              {"tensors", checkpoint.size()},
              {"components", Json::array()},
              {"layers", Json::array()}};
  for (const auto& [name, bytes] : by_component)
    census["components"].push_back({{"name", text_of(name)}, {"types", types_of(bytes)}});
  for (const auto& [place, bytes] : by_layer) {
    census["layers"].push_back(
        {{"list", text_of(place.first)}, {"layer", place.second}, {"types", types_of(bytes)}});
  }
  return census;
}

std::vector<std::size_t> in_natural_order(
    std::size_t count, const std::function<std::string_view(std::size_t)>& name) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::sort(order, detail::is_naturally_before, name);
  return order;
}

}  // namespace loadstone::ops::html
