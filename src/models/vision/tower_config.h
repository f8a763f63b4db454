#pragma once

#include <string>

#include "models/gguf/key_writer.h"
#include "models/model.h"
#include "models/vision/tower.h"

namespace loadstone::models::vision {

/// One model's `vision_config` and image processor, read through the tables of its tower.
class TowerConfig {
 public:
  /// The model's family has a tower. Throws if the image processor's config is missing or broken.
  explicit TowerConfig(const Model& model);
  // The members refer to each other.
  TowerConfig(const TowerConfig&) = delete;
  TowerConfig& operator=(const TowerConfig&) = delete;
  ~TowerConfig() = default;

  const Tower& tower() const noexcept { return tower_; }
  const Hyperparameters& sizes() const noexcept { return sizes_; }

  /// The metadata of the mmproj. Throws if llama.cpp would compute something else.
  gguf::WrittenConfig for_llama_cpp() const;

 private:
  const Tower& tower_;
  std::string text_hidden_size_;
  Family encoder_tables_;
  Family preprocessor_tables_;
  Hyperparameters sizes_;
  Hyperparameters preprocessor_;
};

}  // namespace loadstone::models::vision
