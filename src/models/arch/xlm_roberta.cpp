#include "models/blocks/decoder.h"
#include "models/gguf/config_maker.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kPaddingId{.key = "pad_token_id", .type = KeyType::Count, .fallback = "1"};

void read_xlm_roberta(gguf::ConfigMaker& config) {
  if (config[kPaddingId.key].is_null()) config[kPaddingId.key] = 1;
  config[keys::kPositions.key] =
      config.file().size(keys::kPositions.gguf) + config[kPaddingId.key].get<std::int64_t>() + 1;
}

}  // namespace

/// A BERT whose positions are counted from the one after its padding token's id.
Family xlm_roberta_family() {
  using namespace keys;
  Family family = bert_family();
  family.name = "xlm-roberta";
  family.title = "XLM-R and RoBERTa";
  family.model_types = {"roberta", "camembert", "xlm-roberta"};
  family.usual_class = "XLMRobertaModel";
  family.other_classes = {"RobertaFor", "RobertaModel"};
  family.keys = with_keys(
      family.keys, {kPositions.with_default("512").in_gguf({}), kPaddingId,
                    gguf_size(kPositions.gguf, "max_position_embeddings - pad_token_id - 1")});
  row_of(family.tensors, "embed_positions").transforms = {
      {Transform::Kind::DropRows, "pad_token_id + 1"}};

  // Its classifier has a pooler of its own.
  TensorRow& pooler = row_of(family.tensors, "pooler");
  TensorRow own_pooler = pooler;
  pooler.is_in_layer = [](const Hyperparameters& model, int /*layer*/) {
    return !model.is_classifier();
  };
  pooler.may_linger = true;
  own_pooler.hub = "classifier.dense";
  own_pooler.is_head = true;
  own_pooler.is_in_layer = [](const Hyperparameters& model, int /*layer*/) {
    return model.is_classifier();
  };
  replace_roles(family.tensors, {kClassifierRole},
                {own_pooler, classifier_row("classifier.out_proj", kAlwaysBiased)});

  family.body_prefix = "roberta";
  family.extras = {{{"lm_head.*"}, "its head for pretraining"}};
  family.llama_cpp.describes = [](const gguf::ModelKeys& file) {
    return file.number("tokenizer.ggml.token_type_count") == 1;
  };
  family.llama_cpp.read = read_xlm_roberta;
  return family;
}

}  // namespace loadstone::models
