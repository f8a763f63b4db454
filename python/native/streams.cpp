#include "binding.h"

namespace loadstone::python {
namespace {

/// A Python iterator over a stream. The package drives it from a generator, which lets in one
/// thread at a time.
template <class Item>
class Iterator {
 public:
  Iterator(Stream<Item> stream, bool paired_fp4)
      : stream_(std::make_unique<Stream<Item>>(std::move(stream))), paired_fp4_(paired_fp4) {}
  Iterator(const Iterator&) = delete;
  Iterator& operator=(const Iterator&) = delete;
  /// Stopping joins threads, which may be waiting for the GIL to read a file object. While the
  /// interpreter exits they would never get it, so the stream is left as it is.
  ~Iterator() {
    if (Py_IsInitialized() == 0) std::ignore = stream_.release();
    const NoGil released;
    stream_.reset();
  }

  nb::tuple next() {
    const std::optional<Item> item = without_gil([this] { return stream_->next(); });
    if (!item) throw nb::stop_iteration();
    if constexpr (std::is_same_v<Item, Chunk>) {
      return nb::make_tuple(item->info->name, item->offset,
                            nb::bytes(item->bytes.data(), item->bytes.size()));
    } else {
      return nb::make_tuple(item->name, to_array(item->tensor, paired_fp4_));
    }
  }

  static void bind(nb::module_& module, const char* name) {
    nb::class_<Iterator>(module, name)
        .def("__iter__", [](nb::object self) { return self; })
        .def("__next__", &Iterator::next);
  }

 private:
  std::unique_ptr<Stream<Item>> stream_;
  bool paired_fp4_;
};

}  // namespace

void bind_streams(nb::class_<Checkpoint>& checkpoint, nb::module_& module) {
  Iterator<NamedTensor>::bind(module, "TensorIterator");
  Iterator<Chunk>::bind(module, "ChunkIterator");
  checkpoint
      .def(
          "stream",
          [](const Checkpoint& self, nb::handle given, bool paired_fp4) {
            const LoadOptions options = load_options(given);
            return new Iterator<NamedTensor>(without_gil([&] { return self.stream(options); }),
                                             paired_fp4);
          },
          nb::rv_policy::take_ownership)
      .def(
          "chunks",
          [](const Checkpoint& self, nb::handle given) {
            const LoadOptions options = load_options(given);
            return new Iterator<Chunk>(without_gil([&] { return self.chunks(options); }), false);
          },
          nb::rv_policy::take_ownership);
}

}  // namespace loadstone::python
