#include "ops/tokenizer/with_tokenizer.h"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "core/messages.h"
#include "engine/catalog.h"
#include "formats/sets/side_files.h"
#include "formats/sets/trainer_runs.h"
#include "models/gguf/model_keys.h"
#include "models/tokenizer/tokenizer.h"
#include "ops/tokenizer/borrower.h"
#include "remote/locate.h"

namespace loadstone::ops {
namespace {

using engine::Catalog;
using models::tokenizer::FileKind;

/// The line that tells what a model has taken from `folder`, and what that replaces.
std::string taken_files_line(const formats::Description& before, const io::Place& folder,
                             const std::vector<std::pair<FileKind, const char*>>& taken) {
  std::string what;
  std::set<std::string> earlier_adapters;
  for (const auto& [kind, words] : taken) {
    what += what.empty() ? "" : kind == taken.back().first ? " and " : ", ";
    what += words;
    for (const auto& [name, lender] : before.borrowed_files) {
      if (models::tokenizer::kind_of_file(name) == kind) earlier_adapters.insert(lender.path);
    }
  }
  std::string line = fmt::format("{}: the merged model gets the {} saved here",
                                 folder.path.empty() ? "." : folder.path.text(), what);
  if (earlier_adapters.empty()) return line + ", and not the base's";
  return fmt::format("{}, though the earlier adapter in {} was trained with others", line,
                     fmt::join(earlier_adapters, " and "));
}

/// Nothing if the folder has no file to offer, or cannot be listed.
std::optional<FileBorrower> borrower_from(const io::Place& folder, const Checkpoint& model) {
  try {
    FileBorrower borrower(model, folder);
    if (borrower.offers_anything()) return borrower;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::AccessDenied) throw;
    Catalog::of(model).origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}; so no tokenizer that was saved with the adapter is found",
                     error.what())});
  }
  return std::nullopt;
}

/// PEFT saves an adapter that has a name in a subfolder, and its model card in the folder above.
std::optional<io::Place> folder_of_named_adapter(const io::Place& folder, const Limits& limits) {
  const io::Place above = (folder.path.has_filename() ? folder : folder.parent()).parent();
  const io::Place card = above / "README.md";
  try {
    const bool is_pefts =
        above.is_folder() && card.exists() && card.is_readable() &&
        !(above / "config.json").exists() && !(above / "adapter_config.json").exists() &&
        formats::read_side_file(*card.open(), limits).find("library_name: peft") !=
            std::string::npos;
    return is_pefts ? std::optional(above) : std::nullopt;
  } catch (const Error& error) {
    // Credentials may reach the adapter's own folder and no other.
    if (error.code() != ErrorCode::AccessDenied) throw;
    return std::nullopt;
  }
}

struct SavedFiles {
  io::Place folder;
  std::vector<std::pair<FileKind, const char*>> taken;
  Checkpoint model;  ///< With those files.
};

/// Nothing if no file that was saved with the adapter differs from the model's.
std::optional<SavedFiles> take_saved_files(io::Place folder, const Checkpoint& merged,
                                           bool is_resized) {
  std::optional<FileBorrower> borrower = borrower_from(folder, merged);
  const Limits& limits = Catalog::of(merged).origin().description.limits;
  if (const auto above = borrower ? std::nullopt : folder_of_named_adapter(folder, limits)) {
    folder = *above;
    borrower = borrower_from(folder, merged);
  }
  // A trainer that was not given the tokenizer saves none, and its caller saves one for the run.
  if (const auto run = borrower ? std::nullopt : formats::run_of_checkpoint(folder)) {
    folder = *run;
    borrower = borrower_from(folder, merged);
  }
  if (!borrower) return std::nullopt;

  const engine::Origin& origin = Catalog::of(merged).origin();
  std::vector<std::pair<FileKind, const char*>> taken;
  if (!origin.description.is_tokenizer_chosen) {
    const bool has_new_generation_config = borrower->take_generation_config();
    // A GGUF's list of tokens must be made again for more rows, even from the same tokenizer.
    if (borrower->take_tokenizer(is_resized)) taken.emplace_back(FileKind::Tokens, "tokenizer");
    if (borrower->take_chat_templates())
      taken.emplace_back(FileKind::ChatTemplate, "chat template");
    if (has_new_generation_config)
      taken.emplace_back(FileKind::GenerationConfig, "generation config");
  }
  if (borrower->take_processor()) taken.emplace_back(FileKind::Processor, "processor config");
  if (taken.empty()) return std::nullopt;
  return SavedFiles{folder, std::move(taken), borrower->result()};
}

}  // namespace

std::optional<io::Place> folder_of_other_tokenizer(const Checkpoint& base,
                                                   const io::Place& folder) {
  const std::optional<SavedFiles> saved =
      folder.store ? take_saved_files(folder, base, false) : std::nullopt;
  return saved ? std::optional(saved->folder) : std::nullopt;
}

Checkpoint with_tokenizer_of_adapter(const Checkpoint& merged, const io::Place& folder,
                                     std::string_view adapter,
                                     std::optional<std::int64_t> new_vocabulary_size) {
  const std::optional<SavedFiles> saved =
      folder.store ? take_saved_files(folder, merged, new_vocabulary_size.has_value())
                   : std::nullopt;
  if (saved) {
    const engine::Origin& before = Catalog::of(merged).origin();
    before.warn(
        {WarningCode::Ignored, taken_files_line(before.description, saved->folder, saved->taken)});
  }
  Checkpoint result = saved ? saved->model : merged;
  const engine::Origin& origin = Catalog::of(result).origin();
  if (new_vocabulary_size && !origin.description.is_tokenizer_chosen &&
      !has_borrowed(origin.description, FileKind::Tokens)) {
    origin.warn({WarningCode::Nonstandard,
                 fmt::format("{}: it resizes the vocabulary to {}, so the merged model needs the "
                             "tokenizer that it was trained with; give that as --tokenizer",
                             adapter, grouped(*new_vocabulary_size))});
  }
  return result;
}

Checkpoint awaiting_chosen_tokenizer(const Checkpoint& model) {
  const Catalog& catalog = Catalog::of(model);
  formats::Description description = catalog.origin().description;
  description.is_tokenizer_chosen = true;
  return catalog.view(std::move(description), catalog.entries());
}

Checkpoint with_chosen_tokenizer(const Checkpoint& model, const io::Place& folder) {
  if (!folder.is_folder()) {
    fail(ErrorCode::FileNotFound, "--tokenizer {}: {}{}", folder.path.text(),
         folder.exists() ? "it is a file; give the folder that holds it"
         : folder.path.scheme().starts_with("http")
             ? "there is no such file; end a folder's URL with /"
             : "there is no such folder",
         remote::hub_suggestion(folder.path));
  }
  FileBorrower borrower(model, folder);
  if (!borrower.offers(FileKind::Tokens)) {
    std::vector<Warning> notice;
    borrower = FileBorrower(model, formats::latest_checkpoint_or_itself(folder, notice));
    for (const Warning& line : notice) Catalog::of(model).origin().warn(line);
  }
  if (!borrower.offers(FileKind::Tokens)) {
    fail(ErrorCode::FileNotFound,
         "--tokenizer {}: it has neither tokenizer.json nor tokenizer.model, nor an older "
         "tokenizer's files",
         folder.path.text());
  }
  borrower.take_generation_config();
  borrower.take_tokenizer(true);
  borrower.take_chat_templates();
  return borrower.result();
}

Checkpoint gguf_with_chosen_tokenizer(const Checkpoint& model, const io::Place& folder) {
  const Catalog& catalog = Catalog::of(model);
  formats::Description description = catalog.origin().description;
  formats::Description as_files = description;
  as_files.model_folder = {};
  as_files.deferred_files =
      models::tokenizer::tokenizer_files(model.metadata(), model.name(), description.limits);
  const Shape shape = model.info(models::gguf::kEmbeddingTensor).shape;
  description.metadata = models::tokenizer::with_borrowed_tokenizer(
      model.metadata(),
      with_chosen_tokenizer(catalog.view(std::move(as_files), catalog.entries()), folder),
      shape.empty() ? 0 : shape.front());
  return catalog.view(std::move(description), catalog.entries());
}

}  // namespace loadstone::ops
