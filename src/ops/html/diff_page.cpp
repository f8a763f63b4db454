#include "ops/html/diff_page.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/messages.h"
#include "loadstone/display.h"
#include "loadstone/text.h"

namespace loadstone::ops::html {
namespace {

constexpr const char* kDiffMeasures = R"([["relative error", "percent"]])";
constexpr const char* kDiffColumns = R"([
  ["name", "name"], ["relative error", "percent"], ["cosine", "cosine"], ["max abs", "number"],
  ["different values", "count"], ["outcome", "text"], ["type", "text"], ["shape", "text"]])";

/// `BF16`, or `BF16 vs Q4_K`.
Json of_both_sides(const TensorDiff& row, std::string (*describe)(const TensorInfo&)) {
  const std::string a = describe(row.a ? *row.a : *row.b);
  const std::string b = describe(row.b ? *row.b : *row.a);
  return text_of(a == b ? a : a + " vs " + b);
}

Json diff_cells(const DiffResult& result, const models::Roles& roles) {
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> indices;
  for (const models::Role& role : roles.all)
    indices.try_emplace({role.layer_list, role.name}, indices.size());
  Json cells = Json::array();
  for (const std::vector<DiffSum>* sums : {&result.layer_roles, &result.roles}) {
    for (const DiffSum& sum : *sums) {
      cells.push_back(Json::array({indices.at({sum.layer_list, sum.role}), sum.layer,
                                   Json::array({figure_of(sum.relative_error)})}));
    }
  }
  return cells;
}

Json diff_facts(const DiffResult& result) {
  const auto count_of = [&](DiffOutcome outcome) {
    return std::ranges::count(result.tensors, outcome, &TensorDiff::outcome);
  };
  Json facts = Json::array();
  const auto add = [&](const std::string& label, const char* kind, const Json& value) {
    facts.push_back(Json::array({label, kind, value}));
  };
  // With no change among the summed tensors, an error of 0 would say nothing of the others.
  if (result.changed.tensor_count > 0) {
    add("relative error of " + grouped(result.total.tensor_count) + " tensors", "percent",
        figure_of(result.total.relative_error));
    if (result.changed.tensor_count < result.total.tensor_count) {
      add("of the " + grouped(result.changed.tensor_count) + " that changed", "percent",
          figure_of(result.changed.relative_error));
    }
    if (result.total.cosine) add("cosine", "cosine", *result.total.cosine);
  }
  const auto equal = count_of(DiffOutcome::Equal);
  const auto not_compared = count_of(DiffOutcome::NotCompared);
  add("different", "count", std::ssize(result.tensors) - equal - not_compared);
  add("equal", "count", equal);
  if (not_compared > 0) add("not compared", "count", not_compared);
  return facts;
}

Json diff_metadata(const DiffResult& result) {
  const auto cell = [](const std::optional<MetadataValue>& value) {
    return value ? Json(detail::brief(*value)) : Json();
  };
  Json rows = Json::array();
  for (const MetadataDiff& row : result.metadata)
    rows.push_back(Json::array({text_of(row.key), cell(row.a), cell(row.b)}));
  return rows;
}

}  // namespace

void DiffPage::add_side(const Checkpoint& stored) {
  sides_.push_back(census_of(stored, models::Roles(models::Model(stored))));
}

void DiffPage::add_pieces(const Tensor& a, const Tensor& b) {
  read_real_numbers(a, numbers_of_a_);
  read_real_numbers(b, numbers_of_b_);
  of_tensor_[0].add(numbers_of_a_);
  of_tensor_[1].add(numbers_of_b_);
  std::ranges::transform(numbers_of_b_, numbers_of_a_, numbers_of_b_.begin(), std::minus());
  of_tensor_[2].add(numbers_of_b_);
}

void DiffPage::end_tensor(std::size_t index, const models::Roles& roles) {
  Histograms& of_role = by_role_[roles.places[index].role];
  for (std::size_t i = 0; i < of_role.size(); ++i) of_role[i].add(of_tensor_[i]);
  if (roles.places.size() <= kMostTensorsWithHistograms)
    by_tensor_[index] = histograms_of(of_tensor_);
  of_tensor_ = {};
}

Json DiffPage::histograms_of(const Histograms& histograms) {
  return Json::array({histogram_of({histograms[0], histograms[1]}), histogram_of({histograms[2]})});
}

Json DiffPage::row(const TensorDiff& found, std::size_t index, const models::Roles& roles) const {
  const auto histograms = by_tensor_.find(index);
  const bool has_values = found.relative_error.has_value();
  std::string outcome(to_string(found.outcome));
  std::ranges::replace(outcome, '_', ' ');
  if (outcome.starts_with("only")) outcome.back() = found.a ? 'A' : 'B';
  return Json::array(
      {found.a ? Json(roles.places[index].role) : Json(), found.layer,
       histograms == by_tensor_.end() ? Json() : histograms->second, text_of(found.name),
       has_values ? figure_of(*found.relative_error) : Json(),
       found.cosine ? Json(*found.cosine) : Json(),
       has_values ? figure_of(found.max_absolute) : Json(),
       has_values ? Json(found.different) : Json(), outcome,
       of_both_sides(found,
                     [](const TensorInfo& info) { return std::string(detail::type_name(info)); }),
       of_both_sides(found, [](const TensorInfo& info) { return to_string(info.shape); })});
}

void DiffPage::write(const DiffResult& result, const models::Roles& roles) {
  const auto name_of = [&](std::size_t i) -> std::string_view { return result.tensors[i].name; };
  for (const std::size_t i : in_natural_order(result.tensors.size(), name_of))
    page_.add_row(row(result.tensors[i], i, roles));
  Json histograms = Json::array();
  for (const auto& [role, of_role] : by_role_)
    histograms.push_back(Json::array({role, histograms_of(of_role)}));
  Json layers = Json::array();
  for (const DiffSum& sum : result.layers) {
    layers.push_back(Json::array(
        {text_of(sum.layer_list), sum.layer, Json::array({figure_of(sum.relative_error)})}));
  }
  page_.write({{"command", "diff"},
               {"facts", diff_facts(result)},
               {"note", result.note},
               {"sides", sides_},
               {"roles", roles_of(roles)},
               {"measures", Json::parse(kDiffMeasures)},
               {"cells", diff_cells(result, roles)},
               {"layers", layers},
               {"histograms", histograms},
               {"columns", Json::parse(kDiffColumns)},
               {"metadata", diff_metadata(result)}});
}

}  // namespace loadstone::ops::html
