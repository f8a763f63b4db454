#include "schemes/declarations.h"

#include <algorithm>

#include "core/messages.h"
#include "core/stop.h"
#include "core/strings.h"
#include "schemes/config_entries.h"

namespace loadstone::schemes {

using formats::Settings;

// No lock is held while anything is read, since a wait for a lock cannot be stopped.
template <class Read>
std::optional<Settings> Declarations::remembered(Documents& documents, std::string_view name,
                                                 Read read) const {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = documents.find(name); known != documents.end()) return known->second;
  }
  std::optional<Settings> document = read();
  const std::lock_guard lock(mutex_);
  return documents.emplace(name, std::move(document)).first->second;
}

bool Declarations::declares(std::string_view name) const {
  const auto is_named = [&](const Scheme* each) { return each != nullptr && each->name == name; };
  if (const std::lock_guard lock(mutex_); declared_) return is_named(*declared_);
  const Scheme* found = nullptr;
  try {
    found = scheme();
  } catch (const Error& error) {
    if (!is_about_the_input(error.code())) throw;
  }
  const std::lock_guard lock(mutex_);
  declared_ = found;
  return is_named(found);
}

std::optional<Settings> Declarations::settings() const {
  return remembered(config_, "quantization", [&] {
    const std::optional<Settings> config = origin_->config();
    return config ? quantization_in(*config) : std::nullopt;
  });
}

std::string Declarations::method() const {
  const std::optional<Settings> found = settings();
  return found ? to_lower((*found)["quant_method"].text().value_or("")) : "";
}

const Scheme* Declarations::scheme() const {
  const std::string named = method();
  const auto found = std::ranges::find_if(all_schemes(), [&](const Scheme& each) {
    return named.empty() ? !each.side_file.empty() && side_file(each.side_file)
                         : std::ranges::count(each.methods, named) != 0;
  });
  if (found != all_schemes().end()) return &*found;
  return named.empty() ? nullptr : find_scheme(kUnknownScheme);
}

std::optional<Settings> Declarations::side_file(std::string_view name) const {
  return remembered(side_files_, name, [&] {
    const std::optional<SideFile> file = origin_->side_file(name);
    return file ? std::optional(Settings::parse(file->content, file->name)) : std::nullopt;
  });
}

std::optional<Settings> Declarations::metadata(std::string_view key) const {
  return remembered(metadata_, key, [&]() -> std::optional<Settings> {
    const auto found = origin_->description.metadata.find(key);
    if (found == origin_->description.metadata.end()) return std::nullopt;
    return Settings::parse(found->second.text(), "its metadata " + in_quotes(key));
  });
}

void Declarations::add_descriptor(const std::string& name, const StepPtr& step) {
  if (step->dtype() != DType::Unknown &&
      byte_count(step->dtype(), step->shape()) <= kMostDescriptorBytes) {
    descriptor_names_.emplace(step, name);
  }
}

std::string Declarations::descriptor(const engine::Step& step) const {
  if (const std::lock_guard lock(mutex_); !descriptors_.empty()) return descriptors_.at(&step);
  engine::Entries entries;
  for (const auto& [each, name] : descriptor_names_) entries.add(name, each);
  const TensorMap tensors =
      Catalog::make(origin_, std::move(entries)).load({.stop = StopScope::current()});
  const std::lock_guard lock(mutex_);
  for (const auto& [each, name] : descriptor_names_) {
    const Tensor bytes = tensors.at(name).contiguous();
    descriptors_.try_emplace(each.get(), reinterpret_cast<const char*>(bytes.data()),
                             bytes.bytes());
  }
  return descriptors_.at(&step);
}

}  // namespace loadstone::schemes
