#include "engine/saving/declaration.h"

#include <unordered_map>

#include "core/messages.h"
#include "engine/main_dtype.h"

namespace loadstone::engine {
namespace {

/// After a cast, a GGUF model may no longer be of the type that it names.
void correct_file_type(const Catalog& catalog, Metadata& metadata) {
  const Metadata& original = catalog.origin().description.metadata;
  const auto named = metadata.find(kGgufFileType);
  if (named == metadata.end() || !original.contains(named->first) ||
      original.at(named->first) != named->second) {
    return;
  }
  set_plain_file_type(metadata, catalog.entries().infos);
}

void tie_away(const Catalog& catalog, Declaration& declaration) {
  std::unordered_map<const Step*, std::size_t> first_user;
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
  for (const auto& source : origin.sources) declaration.sources.push_back(source->name());
  declaration.source_set = origin.set_name;
  declaration.model_folder = origin.model_folder;
  if (catalog.entries().was_cast && declaration.metadata) {
    correct_file_type(catalog, *declaration.metadata);
  }
  declaration.model = checkpoint;
  return declaration;
}

}  // namespace loadstone::engine
