#include <algorithm>

#include "core/box.h"
#include "core/messages.h"
#include "formats/byte_reader.h"
#include "formats/pytorch/opcodes.h"
#include "formats/pytorch/pytorch.h"
#include "formats/zip/writer.h"

namespace loadstone::formats::pytorch {
namespace {

using pickle::Op;

/// A flat dict of tensors in protocol 2, with only what `weights_only=True` allows.
class StateDictPickler {
 public:
  std::string pickle(std::span<const TensorInfo> tensors) && {
    put(Op::Proto).bytes_ += '\x02';
    put(Op::EmptyDict);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      require_utf8_name(tensors[i]);
      text(tensors[i].name).tensor(tensors[i], std::to_string(i)).put(Op::SetItem);
    }
    return std::move(put(Op::Stop).bytes_);
  }

 private:
  StateDictPickler& tensor(const TensorInfo& info, const std::string& key) {
    const DTypeInfo& type = dtype_info(info.dtype);
    const bool paired = info.dtype == DType::F4 && has_whole_rows(info.dtype, info.shape);
    if (type.block_elements > 1 && !paired) fail_dtype_not_held("PyTorch", info);
    Shape shape = info.shape;
    if (paired) shape.back() /= 2;
    // Newer dtypes have no storage class, and go with an untyped one.
    const auto storage = std::ranges::find(kStorageTypes, info.dtype, &StorageType::dtype);
    const bool typed = storage != kStorageTypes.end();

    global("torch._utils", typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3").put(Op::Mark);
    put(Op::Mark).text("storage");
    global(typed ? "torch" : "torch.storage", typed ? storage->name : "UntypedStorage");
    text(key).text("cpu").integer(typed ? element_count(shape) : info.bytes);
    put(Op::Tuple).put(Op::BinPersId);
    integer(0).tuple(shape).tuple(row_major_strides(shape)).put(Op::NewFalse);
    global("collections", "OrderedDict").put(Op::EmptyTuple).put(Op::Reduce);
    if (!typed) global("torch", paired ? kFp4Pairs : type.long_name);
    return put(Op::Tuple).put(Op::Reduce);
  }

  StateDictPickler& put(Op op) {
    append_number(bytes_, op);
    return *this;
  }
  StateDictPickler& text(std::string_view content) {
    append_number(put(Op::BinUnicode).bytes_, static_cast<std::uint32_t>(content.size()));
    bytes_ += content;
    return *this;
  }
  StateDictPickler& global(std::string_view module, std::string_view name) {
    put(Op::Global).bytes_ += fmt::format("{}\n{}\n", module, name);
    return *this;
  }
  StateDictPickler& integer(std::uint64_t number) {
    if (number <= INT32_MAX) {
      append_number(put(Op::BinInt).bytes_, static_cast<std::int32_t>(number));
    } else {
      append_number(put(Op::Long1).bytes_ += '\x08', number);
    }
    return *this;
  }
  StateDictPickler& tuple(const Shape& numbers) {
    put(Op::Mark);
    for (const std::int64_t number : numbers) integer(number);
    return put(Op::Tuple);
  }

  std::string bytes_;
};

class PytorchEncoder final : public Encoder {
 public:
  explicit PytorchEncoder(const EncodeInput& input)
      : tensors_(input.tensors),
        threads_(input.threads),
        pickle_(StateDictPickler().pickle(tensors_)) {}

  std::vector<std::size_t> order() const override { return given_order(tensors_.size()); }

  void begin(Sink& sink) override {
    archive_.emplace(sink, false, threads_);
    add_member("data.pkl", pickle_);
    add_member("byteorder", "little");
    add_member("version", "3\n");
  }

  void write(Sink& /*sink*/, std::size_t tensor, std::uint64_t offset,
             std::span<const std::byte> bytes) override {
    if (offset == 0) {
      archive_->begin_member(fmt::format("archive/data/{}", tensor), tensors_[tensor].bytes);
    }
    archive_->write(bytes);
  }

  void finish(Sink& /*sink*/) override { archive_->finish(); }

 private:
  void add_member(const std::string& name, std::string_view content) {
    archive_->begin_member("archive/" + name, content.size());
    archive_->write(content);
  }

  std::span<const TensorInfo> tensors_;
  unsigned threads_;
  std::string pickle_;
  std::optional<zip::Writer> archive_;
};

}  // namespace

std::unique_ptr<Encoder> make_encoder(const EncodeInput& input) {
  return std::make_unique<PytorchEncoder>(input);
}

}  // namespace loadstone::formats::pytorch
