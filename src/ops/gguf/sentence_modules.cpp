#include "ops/gguf/sentence_modules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "core/strings.h"
#include "loadstone/open.h"
#include "loadstone/save.h"
#include "loadstone/text.h"
#include "models/blocks/keys.h"

namespace loadstone::ops {
namespace {

using formats::Settings;
using models::gguf::kDenseModules;
using models::gguf::Pooling;

constexpr std::string_view kModulesFile = "modules.json";
constexpr std::string_view kDenseWeight = "linear.weight";
constexpr std::string_view kNoActivation = "torch.nn.modules.linear.Identity";

/// A config has either a flag for each mode, or the name of one.
struct PoolingMode {
  Pooling::Type type;
  std::string_view name;
  std::string_view flag;
};
constexpr std::array<PoolingMode, 3> kPoolingModes{
    {{Pooling::Type::Mean, "mean", "pooling_mode_mean_tokens"},
     {Pooling::Type::First, "cls", "pooling_mode_cls_token"},
     {Pooling::Type::Last, "lasttoken", "pooling_mode_lasttoken"}}};

/// Throws if the folder lacks each of these.
SideFile module_file(const Checkpoint& model, const Settings& module,
                     std::initializer_list<const char*> names) {
  const Path folder = module["path"].text().value_or("");
  if (folder.empty() || folder != folder.filename() || folder == "..")
    module["path"].refuse("not a folder beside it");
  for (const char* name : names) {
    if (std::optional<SideFile> file = model.side_file((folder / name).text()))
      return std::move(*file);
  }
  module["path"].refuse(fmt::format("and that folder has no {}", *names.begin()),
                        ErrorCode::FileNotFound);
}

Settings module_config(const Checkpoint& model, const Settings& module) {
  const SideFile file = module_file(model, module, {"config.json"});
  return Settings::parse(without_byte_order_mark(file.content), file.name);
}

/// `None` unless the config has exactly one mode, which llama.cpp has too.
Pooling::Type pooling_type_in(const Settings& config) {
  const Settings named = config["pooling_mode"];
  std::vector<std::string> modes;
  for (const Settings& name : named.is_list() ? named.items() : std::vector{named}) {
    if (name.is_set()) modes.push_back(*name.text());
  }
  for (const std::string& key : config.keys()) {
    if (!named.is_set() && key.starts_with("pooling_mode_") && !config[key].is_off())
      modes.push_back(key);
  }
  for (const PoolingMode& mode : kPoolingModes) {
    if (modes.size() == 1 && (modes[0] == mode.name || modes[0] == mode.flag)) return mode.type;
  }
  return Pooling::Type::None;
}

/// Nothing if the layer has a bias or an activation.
std::optional<Tensor> plain_dense_weight(const Checkpoint& model, const Settings& module,
                                         std::int64_t inputs) {
  const std::string activation =
      module_config(model, module)["activation_function"].text().value_or("");
  const SideFile file = module_file(model, module, {"model.safetensors", "pytorch_model.bin"});
  try {
    const Checkpoint weights = open(std::as_bytes(std::span(file.content)));
    if (!activation.ends_with("Identity") || weights.size() != 1) return std::nullopt;
    Tensor weight = weights.load(kDenseWeight, {.dtype = DType::F32});
    if (weight.shape().size() == 2 && weight.shape().back() == inputs) return weight;
    fail(ErrorCode::ShapeMismatch, "its weight is {}, and it follows vectors of {} values",
         to_string(weight.shape()), inputs);
  } catch (const Error& error) {
    fail_at(file.name, error);
  }
}

}  // namespace

SentenceModules read_sentence_modules(const models::Model& model) {
  const Checkpoint& checkpoint = model.checkpoint();
  const std::optional<SideFile> file = checkpoint.side_file(kModulesFile);
  if (!file) return {};
  const Settings list =
      Settings::parse(fmt::format(R"({{"modules": {}}})", without_byte_order_mark(file->content)),
                      file->name)["modules"];
  const std::int64_t hidden_size = model.hyperparameters().size(models::keys::kHiddenSize.key);
  SentenceModules modules{{.normalizes = false}};
  std::vector<Tensor>& dense = modules.dense_weights;
  std::string first_left_out;
  for (const Settings& module : list.items()) {
    const std::string type = module["type"].text().value_or("");
    const bool is_pooled = modules.pooling.type != Pooling::Type::None;
    if (type.ends_with("Transformer")) continue;
    if (type.ends_with("Pooling") && !is_pooled) {
      modules.pooling.type = pooling_type_in(module_config(checkpoint, module));
      if (modules.pooling.type != Pooling::Type::None) continue;
    } else if (type.ends_with("Normalize") && is_pooled) {
      modules.pooling.normalizes = true;
      continue;
    } else if (type.ends_with("Dense") && is_pooled &&
               model.family()->llama_cpp.has_dense_modules) {
      if (auto weight = plain_dense_weight(
              checkpoint, module, dense.empty() ? hidden_size : dense.back().shape().front())) {
        dense.push_back(std::move(*weight));
        continue;
      }
    }
    first_left_out = module["path"].text().value_or(type);
    break;
  }
  // llama.cpp's two layers lead from the hidden size and back to it.
  if (!dense.empty() &&
      (dense.size() > kDenseModules.size() || dense.back().shape().front() != hidden_size)) {
    dense.clear();
    first_left_out = "Dense";
  }
  if (!first_left_out.empty()) {
    model.catalog().origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}: llama.cpp's {} cannot apply the module {}, so it gives the vectors that "
                     "go into it",
                     file->name, model.family()->llama_cpp.name, in_quotes(first_left_out))});
  }
  return modules;
}

formats::MadeFiles sentence_module_files(const Checkpoint& model,
                                         const models::Hyperparameters& sizes,
                                         const Pooling& pooling,
                                         std::vector<std::string>& spent_tensors) {
  using Json = nlohmann::ordered_json;
  const auto mode = std::ranges::find(kPoolingModes, pooling.type, &PoolingMode::type);
  if (mode == kPoolingModes.end()) return {};
  formats::MadeFiles files;
  Json list = Json::array();
  const auto add_module = [&](std::string_view type, const Json& config) {
    std::string path = list.empty() ? "" : fmt::format("{}_{}", list.size(), type);
    list.push_back({{"idx", list.size()},
                    {"name", std::to_string(list.size())},
                    {"path", path},
                    {"type", fmt::format("sentence_transformers.models.{}", type)}});
    if (!config.is_null()) files[path + "/config.json"] = config.dump(2) + '\n';
    return path;
  };
  add_module("Transformer", nullptr);
  Json pooling_config{{"word_embedding_dimension", sizes.size(models::keys::kHiddenSize.key)}};
  for (const PoolingMode& each : kPoolingModes)
    pooling_config[std::string(each.flag)] = &each == mode;
  add_module("Pooling", pooling_config);
  for (const std::string_view module : kDenseModules) {
    const std::string name = fmt::format("{}.weight", module);
    if (!model.contains(name) || model.info(name).shape.size() != 2) continue;
    spent_tensors.push_back(name);
    const Tensor weight = model.load(name, {.dtype = DType::F32});
    const std::string path = add_module("Dense", {{"in_features", weight.shape().back()},
                                                  {"out_features", weight.shape().front()},
                                                  {"bias", false},
                                                  {"activation_function", kNoActivation}});
    std::vector<std::byte> bytes;
    save(bytes, TensorMap{{std::string(kDenseWeight), weight}}, {.format = "safetensors"});
    files[path + "/model.safetensors"].assign(reinterpret_cast<const char*>(bytes.data()),
                                              bytes.size());
  }
  if (pooling.normalizes) add_module("Normalize", nullptr);
  files.emplace(kModulesFile, list.dump(2) + '\n');
  return files;
}

}  // namespace loadstone::ops
