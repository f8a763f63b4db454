#include "loadstone/scope.h"

#include "bind/loader.h"
#include "bind/planner.h"
#include "core/messages.h"
#include "core/stop.h"

namespace loadstone {

using binding::Loader;
using binding::Planner;

// NOLINTNEXTLINE(performance-unnecessary-value-param): programs link against this signature.
Scope::Scope(Checkpoint checkpoint, LoadOptions options)
    : supplier_(std::make_shared<Loader>(checkpoint, std::move(options))) {}

Scope::Scope(std::shared_ptr<binding::Supplier> supplier, std::string prefix)
    : supplier_(std::move(supplier)), prefix_(std::move(prefix)) {}

std::string Scope::full_name(std::string_view name) const {
  return prefix_ + (prefix_.empty() || name.empty() ? "" : ".") + std::string(name);
}

Scope Scope::operator/(std::string_view part) const {
  if (part.ends_with('.')) part.remove_suffix(1);  // As prefixes are often written.
  return {supplier_, full_name(part)};
}

bool Scope::contains(std::string_view name) const {
  return supplier_->checkpoint().contains(full_name(name));
}

TensorInfo Scope::info(std::string_view name) const {
  return supplier_->checkpoint().info(full_name(name));
}

std::optional<DType> Scope::dtype() const { return supplier_->options().dtype; }

std::optional<Scaling> Scope::scaling(std::string_view name) const {
  const StopScope scope(supplier_->options().stop);
  const Checkpoint& checkpoint = supplier_->checkpoint();
  std::optional<Scaling> scaling = checkpoint.scaling(full_name(name));
  if (!scaling || prefix_.empty()) return scaling;
  const auto shorten = [&](std::string& part) {
    if (!part.empty() && !part.starts_with(prefix_ + '.')) {
      fail(ErrorCode::TensorNotFound, "{}: {} has its scales in {}, which is outside the scope {}",
           checkpoint.name(), in_quotes(full_name(name)), in_quotes(part), in_quotes(prefix_));
    }
    part.erase(0, prefix_.size() + 1);
  };
  shorten(scaling->scales);
  shorten(scaling->biases);
  for (std::string& other : scaling->others) shorten(other);
  return scaling;
}

std::vector<std::string> Scope::names() const {
  const std::size_t skipped = prefix_.empty() ? 0 : prefix_.size() + 1;
  std::vector<std::string> names;
  for (const std::size_t index : supplier_->below(prefix_)) {
    names.push_back(supplier_->catalog().info(index).name.substr(skipped));
  }
  return names;
}

Tensor Scope::get(std::string_view name, const ExpectedShape& shape,
                  const GetOptions& options) const {
  const StopScope scope(supplier_->options().stop);  // A scheme's config may come from a server.
  return supplier_->get({full_name(name), shape, options});
}

std::optional<Tensor> Scope::get_optional(std::string_view name, const ExpectedShape& shape,
                                          const GetOptions& options) const {
  if (!contains(name)) return std::nullopt;
  return get(name, shape, options);
}

Tensor Scope::get_raw(std::string_view name, const ExpectedShape& shape) const {
  return supplier_->get({.name = full_name(name), .expected = shape, .raw = true});
}

void Scope::ignore(const Selector& which) const { supplier_->ignore(prefix_, which); }

std::vector<std::string> Scope::unused() const { return supplier_->unused(prefix_); }

void Scope::check_all_used(const Selector& ignored) const {
  supplier_->check_all_used(prefix_, ignored);
}

std::uint64_t Scope::plan(const std::function<void(const Scope&)>& make) const {
  const auto planner = std::make_shared<Planner>(*supplier_);
  return planned_bytes(planner->plan([&] { make({planner, prefix_}); }, prefix_));
}

std::shared_ptr<const Scope> Scope::preload(const std::function<void(const Scope&)>& make) const {
  // A bind within a plan or another bind is a part of that one.
  const auto* outer = dynamic_cast<const Loader*>(supplier_.get());
  if (outer == nullptr || outer->is_binding()) return std::make_shared<Scope>(*this);

  auto planner = std::make_shared<Planner>(*supplier_);
  const binding::PlannedLoads loads = planner->plan([&] { make({planner, prefix_}); }, prefix_);
  planner.reset();
  const auto loader =
      std::make_shared<Loader>(outer->checkpoint(), outer->options(), outer->usage());
  loader->begin_bind(loads);
  return {new Scope(loader, prefix_), [loader](const Scope* scope) {
            loader->end_bind();
            delete scope;
          }};
}

}  // namespace loadstone
