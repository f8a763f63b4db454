#pragma once

#include <map>
#include <string>

#include "engine/catalog.h"
#include "io/path.h"
#include "schemes/ggml/importance_file.h"

namespace loadstone::schemes {

/// An importance matrix that has been checked against one model.
class ImportanceMatrix {
 public:
  /// Throws for a file of another model. It streams through the values once, and throws for one
  /// that is NaN or infinite, or is a negative square. It keeps none of them.
  ImportanceMatrix(const Path& path_or_url, const engine::Catalog& model, unsigned threads);

  const ImportanceFile& file() const noexcept { return file_; }

  /// As `PlannedTensor::importance`. Null if the file has no measurements for this tensor.
  engine::StepPtr of(const std::string& name) const;
  /// As `PlannedTensor::input_means`. Null also if the file has only the inputs' squares, or if
  /// this tensor's bias is not to be corrected.
  engine::StepPtr means_of(const std::string& name) const;

 private:
  ImportanceFile file_;
  std::map<std::string, engine::StepPtr> squares_by_tensor_;
  std::map<std::string, engine::StepPtr> means_by_tensor_;
};

}  // namespace loadstone::schemes
