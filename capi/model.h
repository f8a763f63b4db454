#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "values.h"

namespace loadstone::capi {

/// The full names of a module's tensors. A name is empty if the module lacks that tensor.
struct ModuleTensorNames {
  std::string weight, bias, scales, biases;
  std::vector<const char*> other_scales;  ///< These point into `other_scale_texts`.
  std::vector<std::string> other_scale_texts;
};

/// What closing a model lets go.
struct ModelTensors {
  models::ModelWeights weights;
  TensorMap by_name{};  ///< A tied head's tensors are here too.
};

}  // namespace loadstone::capi

/// Only `tensors` changes after the constructor, so the rest is read without the lock.
struct loadstone_model {
  loadstone_model(const loadstone::models::ModelWeights& weights, std::string checkpoint_name);

  const std::string source;               ///< This is what messages call the checkpoint.
  loadstone::models::ModelWeights table;  ///< A closed copy still describes every module.
  std::vector<loadstone::capi::ModuleTensorNames> tensor_names;  ///< Each module has an entry.
  std::vector<std::vector<float>> frequencies;  ///< Each layer of a decoder has an entry.
  mutable std::mutex mutex;
  std::shared_ptr<const loadstone::capi::ModelTensors> tensors;  ///< Null once it is closed.
};
