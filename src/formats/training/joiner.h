#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/contents.h"
#include "formats/partition.h"
#include "io/path.h"

namespace loadstone::formats::training {

using FileOpener = std::function<std::shared_ptr<const Source>(const Path&)>;

/// Opens the files of one training checkpoint, and joins their fragments into whole tensors. It
/// keeps to the limits, and checks that each tensor is covered exactly.
class Joiner {
 public:
  Joiner(io::Place folder, const OpenOptions& options, FileOpener open_file);

  const OpenOptions& options() const noexcept { return options_; }
  const std::string& place() const noexcept { return contents_.description.place; }
  /// For the memory that the fragments take. It grows with the files that are open.
  Budget& budget() noexcept { return budget_; }

  /// Throws, naming them all, if some of these files are not in the folder.
  void require_files(std::span<const std::string> names) const;
  /// A file of the folder, which becomes one of the checkpoint's sources.
  std::shared_ptr<const Source> open(const std::string& name);

  /// Adds a tensor with the name, the dtype and the shape of `whole`, unless it is there. Throws if
  /// an earlier file gave it another dtype or shape. If `is_flat`, the boxes of its fragments count
  /// along all its values.
  void declare(const TensorInfo& whole, const Source& file, bool is_flat = false);
  /// Declares the tensor, and gives it one more fragment.
  void add(const TensorInfo& whole, Fragment fragment, bool is_flat = false);
  /// Adds a tensor that is the same as an earlier one.
  void add_tied(const std::string& name, const std::string& earlier);
  bool contains(const std::string& name) const { return index_of_.contains(name); }

  void warn(Warning warning) { contents_.description.warnings.push_back(std::move(warning)); }
  /// `what` is as in `Header::skipped`.
  void skip(std::string what) { skipped_.push_back(std::move(what)); }

  /// Throws unless the ranks' files agree on a counter, such as the step. Each file tells it once.
  void require_same(const std::string& counter, const Source& file, const std::string& value);

  Contents finish(std::string format, Metadata metadata = {}) &&;

 private:
  struct Gathered {
    std::shared_ptr<Partition> partition;
    std::string first_file;  ///< Empty for a tied tensor, whose partition is an earlier one's.
  };
  struct Counter {
    std::string file;
    std::string value;
  };

  [[noreturn]] void fail_in_tensor(const TensorInfo& tensor, const Error& error) const;
  void add_tensor(TensorInfo tensor, Gathered gathered);

  io::Place folder_;
  const OpenOptions& options_;
  FileOpener open_file_;
  Budget budget_;
  Contents contents_;
  std::vector<Gathered> gathered_;  // For each of the tensors.
  std::map<std::string, std::size_t> index_of_;
  std::map<std::string, std::shared_ptr<const Source>> files_;
  std::map<std::string, Counter> counters_;
  std::deque<std::string> skipped_;
};

/// The box that starts at `offsets`. If the two differ in length, it is a box of no shape.
Box box_at(const Shape& offsets, const Shape& sizes);

}  // namespace loadstone::formats::training
