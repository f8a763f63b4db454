// Whole models: loading one, handing out its tensors, and closing it.

#include "model.h"

namespace loadstone::capi {
namespace {

/// Puts the module's tensors into `by_name`, and gives the names that they have there.
ModuleTensorNames add_tensors(models::Module module, TensorMap& by_name) {
  ModuleTensorNames names;
  module.visit(module.name, [&](const std::string& name, Tensor& tensor) {
    by_name.emplace(name, tensor);
    const auto is = [&](const std::optional<Tensor>& part) { return part && &*part == &tensor; };
    if (&tensor == &module.weight) {
      names.weight = name;
    } else if (is(module.bias)) {
      names.bias = name;
    } else if (is(module.scales)) {
      names.scales = name;
    } else if (is(module.biases)) {
      names.biases = name;
    } else {
      names.other_scale_texts.push_back(name);
    }
  });
  return names;
}

std::vector<float> frequencies_if_known(const models::Rope& rope, std::int64_t head_dim) {
  try {
    return rope.frequencies(head_dim);
  } catch (const Error&) {
    return {};  // An unknown rope is the engine's to work out.
  }
}

std::shared_ptr<const ModelTensors> tensors_of(const loadstone_model* model) {
  const std::lock_guard lock(required(model, "model").mutex);
  if (!model->tensors) fail_argument("the model is closed");
  return model->tensors;
}

}  // namespace
}  // namespace loadstone::capi

using namespace loadstone;
using namespace loadstone::capi;

loadstone_model::loadstone_model(const models::ModelWeights& weights, std::string checkpoint_name)
    : source(std::move(checkpoint_name)), table(weights) {
  table.close();
  ModelTensors held{weights};
  for (const models::Module& module : weights.modules()) {
    tensor_names.push_back(add_tensors(module, held.by_name));
  }
  tensors = std::make_shared<const ModelTensors>(std::move(held));
  for (ModuleTensorNames& names : tensor_names) {
    for (const std::string& name : names.other_scale_texts) {
      names.other_scales.push_back(name.c_str());
    }
  }
  if (!table.config()) return;
  for (const models::LayerConfig& layer : table.config()->layers) {
    frequencies.push_back(frequencies_if_known(layer.rope, table.config()->head_dim));
  }
}

loadstone_status loadstone_load_model(const loadstone_checkpoint* checkpoint,
                                      const loadstone_load_options* options, loadstone_model** out,
                                      loadstone_error* error) {
  return giving(out, error, [&] {
    const Checkpoint& opened = inside(checkpoint);
    return loadstone_model(models::load_model(opened, to_options(options)), opened.name());
  });
}

void loadstone_model_release(loadstone_model* model) { delete model; }

loadstone_status loadstone_model_tensor(const loadstone_model* model, const char* name,
                                        loadstone_tensor** out, loadstone_error* error) {
  return giving(out, error, [&] {
    const std::shared_ptr<const ModelTensors> tensors = tensors_of(model);
    const std::string asked = text(name, "name");
    const auto found = tensors->by_name.find(asked);
    if (found != tensors->by_name.end()) return found->second;
    throw Error(ErrorCode::TensorNotFound, "the model has no tensor named \"" + asked + '"');
  });
}

loadstone_status loadstone_model_tensors(const loadstone_model* model, loadstone_iterator** out,
                                         loadstone_error* error) {
  return giving(out, error, [&] { return draining(tensors_of(model)->weights.tensors()); });
}

void loadstone_model_close(loadstone_model* model) {
  if (model == nullptr) return;
  std::shared_ptr<const ModelTensors> tensors;  // They go after the lock.
  const std::lock_guard lock(model->mutex);
  tensors.swap(model->tensors);
}
