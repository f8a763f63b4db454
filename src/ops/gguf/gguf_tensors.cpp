#include "ops/gguf/gguf_tensors.h"

#include "engine/steps/steps.h"
#include "models/blocks/decoder.h"
#include "models/pieces.h"
#include "ops/gguf/entries.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::ops {
namespace {

using engine::Catalog;
using engine::StepPtr;
using models::ModuleNames;
using models::OutputTensor;
using models::Slot;

class TensorWriter {
 public:
  TensorWriter(const ModuleNames& names, const models::Hyperparameters& sizes, const Catalog& text)
      : names_(names), sizes_(sizes), family_(sizes.family()), text_(text) {}

  engine::Entries write() && {
    for (const Slot& slot : sizes_.slots()) {
      if (slot.row->role == models::kHeadRole) {
        write_head(slot);
        continue;
      }
      write_one(slot, names_.weight(slot), in_gguf_.weight(slot), slot.row->transforms);
      if (slot.row->is_parameter) continue;
      write_one(slot, names_.bias(slot), in_gguf_.bias(slot), of_bias(slot.row->transforms));
    }
    return std::move(entries_);
  }

 private:
  void write_head(const Slot& head) {
    const Slot embedding{family_.tensor(models::kEmbeddingRole)};
    const bool has_embedding = text_.find(names_.weight(embedding)).has_value();
    const bool has_head = text_.find(names_.weight(head)).has_value();
    const OutputTensor output = family_.llama_cpp.output;
    if (has_embedding && has_head && output == OutputTensor::Never) {
      fail(ErrorCode::Unsupported,
           "{}: its head is not tied to its embedding, and that of llama.cpp's {} always is",
           text_.place(), family_.llama_cpp.name);
    }
    // A tied model may have kept either of the two.
    const std::string stored = names_.weight(has_head ? head : embedding);
    if (!has_embedding) write_one(embedding, stored, in_gguf_.weight(embedding), {});
    if ((has_embedding && has_head) || output == OutputTensor::Required)
      write_one(head, stored, in_gguf_.weight(head), {});
  }

  void write_one(const Slot& slot, const std::string& stored, const std::string& name,
                 const models::Transforms& transforms) {
    const std::optional<std::size_t> index = text_.find(stored);
    if (!index) return;
    if (slot.row->gguf.empty()) {
      fail(ErrorCode::Unsupported, "{}: llama.cpp's {} has no place for it", text_.describe(*index),
           family_.llama_cpp.name);
    }
    const StepPtr step =
        transformed(in_runnable_dtype(text_, *index, name, slot.row->kind), transforms, sizes_);
    if (slot.row->split) return write_split(slot, step);
    if (slot.expert < 0) return add_translated(entries_, text_, *index, name, step);
    stacks_[name].push_back(step);
    if (slot.expert + 1 == sizes_.size(models::keys::kExperts.key)) {
      entries_.add(name, models::stacked(std::move(stacks_.extract(name).mapped())));
    }
  }

  void write_split(const Slot& slot, const StepPtr& matrix) {
    const models::Split& split = *slot.row->split;
    const std::int64_t rows = sizes_.evaluate(split.first_rows);
    entries_.add(in_gguf_.weight(slot),
                 transformed(models::piece_of(matrix, 0, {0, rows}), split.first, sizes_));
    entries_.add(in_gguf_.in_body(split.second_gguf, slot.layer) + ".weight",
                 transformed(models::piece_of(matrix, 0, {rows, matrix->shape().front() - rows}),
                             split.second, sizes_));
  }

  const ModuleNames& names_;
  const ModuleNames in_gguf_ = ModuleNames::in_gguf();
  const models::Hyperparameters& sizes_;
  const models::Family& family_;
  const Catalog& text_;
  std::map<std::string, std::vector<StepPtr>> stacks_;  // Of the experts so far.
  engine::Entries entries_;
};

}  // namespace

StepPtr in_runnable_dtype(const Catalog& catalog, std::size_t index, const std::string& name,
                          models::WeightClass kind) {
  const TensorInfo& info = catalog.info(index);
  const DTypeKind number = dtype_info(info.dtype).kind;
  if (number != DTypeKind::Float && number != DTypeKind::Quantized) {
    fail(ErrorCode::Unsupported, "{}: it is {}, and a model's weights are floating-point numbers",
         catalog.describe(index), info.dtype_name());
  }
  const bool stays =
      !schemes::ggml_needs_f32({.name = name, .shape = info.shape}, kind) &&
      (number == DTypeKind::Quantized || info.dtype == DType::F16 || info.dtype == DType::BF16);
  const StepPtr step = whole_rows_of(catalog, index);
  return stays ? step : engine::cast_step(step, DType::F32);
}

engine::Entries gguf_tensors(const ModuleNames& names, const models::Hyperparameters& sizes,
                             const Catalog& text) {
  return TensorWriter(names, sizes, text).write();
}

}  // namespace loadstone::ops
