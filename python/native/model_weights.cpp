// A model's weights by role. The package holds the arrays, and the native object only their table.

#include <map>

#include "binding.h"

namespace loadstone::python {
namespace {

using models::ModelWeights;

/// Makes one array for each piece of memory, so that a tied head is the embedding's array even in a
/// framework that copies.
class SharedArrays {
 public:
  explicit SharedArrays(bool paired_fp4) : paired_fp4_(paired_fp4) {}

  /// Gives the place of the tensor's array in the list. Messages call a new array `name`.
  std::size_t add(const std::string& name, const Tensor& tensor) {
    const auto [entry, is_new] =
        places_.try_emplace({tensor.data(), tensor.dtype(), tensor.shape()}, places_.size());
    if (is_new) named_arrays_.append(nb::make_tuple(name, to_array(tensor, paired_fp4_)));
    return entry->second;
  }

  const nb::list& named_arrays() const { return named_arrays_; }

 private:
  bool paired_fp4_;
  std::map<std::tuple<const void*, DType, Shape>, std::size_t> places_;
  nb::list named_arrays_;
};

std::optional<int> none_if_no_index(int index) {
  return index == models::kNoIndex ? std::nullopt : std::optional(index);
}

/// Gives the fields of the package's `_model_weights.NativeModule`.
nb::tuple module_fields(const models::Module& module, SharedArrays& arrays) {
  const auto place_of = [&](const std::optional<Tensor>& tensor) {
    return tensor ? std::optional(arrays.add(module.name, *tensor)) : std::nullopt;
  };
  nb::dict other_scales;
  for (const auto& [name, tensor] : module.other_scales) {
    other_scales[nb::cast(name)] = arrays.add(module.name, tensor);
  }
  return nb::make_tuple(module.role, none_if_no_index(module.layer),
                        none_if_no_index(module.expert), module.name, module.rows, module.columns,
                        to_string(module.weight.dtype()), to_fields(module.scaling),
                        arrays.add(module.name, module.weight), place_of(module.bias),
                        place_of(module.scales), place_of(module.biases), other_scales);
}

/// Gives the closed weights, the named arrays, the places of those to save, and the modules.
nb::tuple load_model_arrays(const Checkpoint& checkpoint, nb::handle given, bool paired_fp4) {
  const LoadOptions options = load_options(given);
  ModelWeights weights =
      without_gil([&] { return models::load_model(checkpoint, options); }, stop_check_in(given));
  SharedArrays arrays(paired_fp4);
  nb::dict to_save;
  for (const auto& [name, tensor] : weights.tensors()) {
    to_save[nb::cast(name)] = arrays.add(name, tensor);
  }
  nb::list modules;
  for (const models::Module& module : weights.modules()) {
    modules.append(module_fields(module, arrays));
  }
  weights.close();
  return nb::make_tuple(std::move(weights), arrays.named_arrays(), to_save, modules);
}

nb::object rope_frequencies(const models::Rope& rope, std::int64_t head_dim) {
  try {
    return nb::tuple(nb::cast(rope.frequencies(head_dim)));
  } catch (const Error&) {
    return nb::none();  // An unknown rope is the engine's to work out.
  }
}

/// Gives the fields of the package's `LayerConfig` for each layer, or None for an encoder.
nb::object layer_fields(const ModelWeights& self) {
  if (!self.config()) return nb::none();
  nb::list layers;
  for (const models::LayerConfig& layer : self.config()->layers) {
    layers.append(nb::make_tuple(layer.sliding_window, layer.rope.attention_factor,
                                 rope_frequencies(layer.rope, self.config()->head_dim)));
  }
  return layers;
}

/// A role, a layer and an expert.
using ModuleKey = std::tuple<std::string, std::optional<int>, std::optional<int>>;

std::ptrdiff_t index_at(const ModelWeights& self, const ModuleKey& key) {
  const auto& [role, layer, expert] = key;
  return &self.at(role, layer.value_or(models::kNoIndex), expert.value_or(models::kNoIndex)) -
         self.modules().data();
}

std::optional<std::ptrdiff_t> find_index(const ModelWeights& self, const ModuleKey& key) {
  const auto& [role, layer, expert] = key;
  const models::Module* module =
      self.find(role, layer.value_or(models::kNoIndex), expert.value_or(models::kNoIndex));
  return module == nullptr ? std::nullopt : std::optional(module - self.modules().data());
}

}  // namespace

void bind_model_weights(nb::module_& module) {
  nb::class_<ModelWeights>(module, "ModelWeights")
      .def("architecture", [](const ModelWeights& self) { return self.architecture(); })
      .def("hyperparameters",
           [](const ModelWeights& self) { return to_dict(self.hyperparameters()); })
      .def("layer_configs", layer_fields)
      .def("at", index_at)
      .def("find", find_index);
  module.def("load_model", load_model_arrays);
}

}  // namespace loadstone::python
