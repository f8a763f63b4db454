#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/store.h"
#include "loadstone/checkpoint.h"
#include "models/tokenizer/file_kinds.h"

namespace loadstone::ops {

/// Gives a model the files of another folder that say how it is prompted, kind by kind. The model's
/// files that would contradict those are withdrawn.
class FileBorrower {
 public:
  using Kind = models::tokenizer::FileKind;

  /// Lists the folder, and reads nothing.
  FileBorrower(Checkpoint model, const io::Place& folder);

  /// Whether the folder has a file of this kind.
  bool offers(Kind kind) const;
  bool offers_anything() const { return !offered_.empty(); }

  // Each gives false, and leaves the model as it is, if the folder lacks the thing or has only what
  // the model has. They are called in this order, and any may be left out.

  bool take_generation_config();
  /// With `even_if_same`, only a tokenizer that the folder lacks is not taken. The ids in the
  /// model's configs follow. Throws for a tokenizer that is damaged, or that the model cannot hold.
  bool take_tokenizer(bool even_if_same);
  /// It must follow `take_tokenizer`, which may withdraw the config that holds a template.
  bool take_chat_templates();
  bool take_processor();

  Checkpoint result() const;

 private:
  /// The model as it is now, with no tensors.
  Checkpoint files_now() const;
  /// The model as it was, with no tensors, and with its deferred files made once for all.
  const Checkpoint& files_before();
  bool has_same_bytes(Kind kind);
  void borrow(Kind kind);
  void withdraw(const std::string& name);
  void withdraw(Kind kind);
  void borrow_tokenizer(bool keeps_settings);
  void erase_member(const char* file, const char* key);

  Checkpoint model_;
  formats::Description description_;
  io::Place folder_;
  Checkpoint offer_;  // The folder's files, with no tensors.
  std::vector<std::string> offered_;
  std::optional<Checkpoint> before_;
};

}  // namespace loadstone::ops
