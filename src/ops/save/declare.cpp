#include "ops/save/declare.h"

#include <unordered_map>

#include "core/messages.h"
#include "core/strings.h"
#include "engine/main_dtype.h"
#include "formats/sets/side_files.h"
#include "io/file.h"
#include "models/config_edits.h"
#include "models/model.h"
#include "schemes/config_entries.h"
#include "schemes/ggml/ggml.h"
#include "schemes/ggml/model_metadata.h"

namespace loadstone::ops {
namespace {

using engine::Catalog;
using engine::Declaration;

/// The side files that views made or borrowed, and the config if the views have outdated it.
formats::MadeFiles edited_side_files(const Catalog& catalog, const WarningCallback& on_warning) {
  const formats::Description& description = catalog.origin().description;
  formats::MadeFiles files = description.made_files;
  files.merge(description.deferred_files.make_named(on_warning));
  for (const auto& [name, folder] : description.borrowed_files) {
    if (files.contains(name)) continue;
    files.emplace(name, formats::read_side_file(*(folder / name).open(), description.limits));
  }
  if (std::optional<SideFile> settings = schemes::edited_settings_file(catalog))
    files.insert_or_assign(settings->name, std::move(settings->content));
  const std::optional<SideFile> stored = catalog.origin().side_file(formats::kConfigFile);
  if (!stored) return files;
  SideFile config{stored->name, std::string(without_byte_order_mark(stored->content))};
  if (schemes::has_outdated_quantization(catalog)) {
    config.content = models::config_with_quantization(config, catalog);
  }
  // A config names the dtype that the model computes in, which is never an 8-bit one.
  const engine::Entries& entries = catalog.entries();
  const auto dtype = entries.was_cast ? engine::main_float_dtype(entries.infos) : std::nullopt;
  if (dtype && dtype_info(*dtype).block_bytes >= 2) {
    config.content = models::config_with_dtype(config.content, *dtype);
  }
  if (config.content != stored->content) {
    files.insert_or_assign(std::string(formats::kConfigFile), std::move(config.content));
  }
  return files;
}

/// After a cast, a GGUF model may no longer be of the type that it names.
void correct_file_type(const Catalog& catalog, Metadata& metadata) {
  const Metadata& original = catalog.origin().description.metadata;
  const auto named = metadata.find(schemes::kGgufFileType);
  if (named == metadata.end() || !original.contains(named->first) ||
      original.at(named->first) != named->second) {
    return;
  }
  schemes::set_plain_file_type(metadata, catalog.entries().infos);
}

void tie_away(const Catalog& catalog, Declaration& declaration) {
  std::unordered_map<const engine::Step*, std::size_t> first_user;
  for (const std::size_t index : catalog.by_name()) {
    const auto [kept, is_first] = first_user.try_emplace(catalog.step(index).get(), index);
    if (is_first) continue;
    if (!declaration.metadata) declaration.metadata.emplace();
    const std::string& name = catalog.info(index).name;
    const MetadataValue tie = catalog.info(kept->second).name;
    // Where the key means something else, dropping the tensor would lose it.
    if (declaration.metadata->try_emplace(name, tie).first->second == tie) {
      declaration.tied_away.insert(name);
    }
  }
}

}  // namespace

Declaration declare(std::vector<TensorInfo> tensors, const SaveOptions& options) {
  for (TensorInfo& tensor : tensors) {
    try {
      tensor.bytes = byte_count(tensor.dtype, tensor.shape);
    } catch (const Error& error) {
      fail_at("tensor " + in_quotes(tensor.name), error);
    }
  }
  Declaration declaration;
  declaration.tensors = std::move(tensors);
  declaration.metadata = options.metadata;
  return declaration;
}

Declaration declare(const Checkpoint& checkpoint, const SaveOptions& options) {
  const Catalog& catalog = Catalog::of(checkpoint);
  const formats::Description& origin = catalog.origin().description;
  Declaration declaration;
  declaration.metadata = options.metadata;
  if (!options.metadata && !origin.metadata.empty()) declaration.metadata = origin.metadata;
  if (options.write_tied_once) tie_away(catalog, declaration);
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    catalog.require_known(i);
    if (!declaration.tied_away.contains(catalog.info(i).name)) {
      declaration.tensors.push_back(catalog.info(i));
    }
  }
  if (!origin.sources.empty() && origin.format != "mixed")
    declaration.source_format = origin.format;
  for (const auto& source : origin.sources) {
    const auto* file = dynamic_cast<const io::File*>(source.get());
    declaration.sources.push_back(file != nullptr ? file->path().text() : source->name());
  }
  declaration.source_set = origin.set_name;
  declaration.model_folder = origin.model_folder;
  if (catalog.entries().was_cast && declaration.metadata) {
    correct_file_type(catalog, *declaration.metadata);
    schemes::drop_outdated_importance_keys(*declaration.metadata, origin.metadata,
                                           catalog.entries().infos);
  }
  declaration.streamed_files = origin.streamed_files;
  declaration.outdated_files = schemes::outdated_side_files(catalog);
  declaration.withdrawn_files = origin.withdrawn_files;
  declaration.made_files = [checkpoint, on_warning = options.on_warning] {
    return edited_side_files(Catalog::of(checkpoint), on_warning);
  };
  return declaration;
}

void warn_of_narrowed_tensors(const Checkpoint& checkpoint, const std::string& target,
                              const SaveOptions& options) {
  if (!options.on_warning || !models::is_gguf_model(checkpoint)) return;
  const models::Model model(checkpoint);
  std::vector<std::string> narrowed;
  for (const TensorInfo& info : checkpoint.infos()) {
    // A tensor that is still where it was stored has the dtype that its maker chose.
    if (!info.location && info.dtype != DType::F32 &&
        dtype_info(info.dtype).kind == DTypeKind::Float &&
        schemes::ggml_needs_f32(info, model.traits_of(info.name).kind)) {
      narrowed.push_back(info.name);
    }
  }
  if (narrowed.empty()) return;
  options.on_warning({WarningCode::Nonstandard,
                      fmt::format("{}: llama.cpp needs these in F32, as a cast of the to_gguf view "
                                  "leaves them: {}",
                                  target, listed(narrowed, 3))});
}

}  // namespace loadstone::ops
