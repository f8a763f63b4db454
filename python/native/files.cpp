// Python's paths, bytes and file objects as the library's sources and sinks.

#include <cstring>

#include "binding.h"

namespace loadstone::python {
namespace {

/// Lends memory to Python code for one call, after which a view that it kept is dead.
class LentMemory {
 public:
  LentMemory(const std::byte* data, std::size_t size, int access)
      : view_(checked(PyMemoryView_FromMemory(reinterpret_cast<char*>(const_cast<std::byte*>(data)),
                                              static_cast<Py_ssize_t>(size), access))) {}
  LentMemory(const LentMemory&) = delete;
  LentMemory& operator=(const LentMemory&) = delete;
  ~LentMemory() {
    if (!nb::steal(PyObject_CallMethod(view_.ptr(), "release", nullptr)).is_valid()) PyErr_Clear();
  }

  nb::handle view() const { return view_; }

 private:
  nb::object view_;
};

class ReaderSource final : public Source {
 public:
  explicit ReaderSource(nb::handle reader)
      : read_(share(reader.attr("read"))),
        name_(nb::cast<std::string>(reader.attr("name"))),
        size_(nb::cast<std::uint64_t>(reader.attr("size"))) {}

  std::string name() const override { return name_; }
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    const Gil gil;
    call(read_.get(), offset, LentMemory(out.data(), out.size(), PyBUF_WRITE).view());
  }

 private:
  Shared read_;
  std::string name_;
  std::uint64_t size_;
};

class WriterSink final : public Sink {
 public:
  explicit WriterSink(nb::handle writer)
      : write_(share(writer.attr("write"))),
        flush_(share(writer.attr("flush"))),
        name_(nb::cast<std::string>(writer.attr("name"))) {}

  std::string name() const override { return name_; }
  void write(std::uint64_t /*offset*/, std::span<const std::byte> bytes) override {
    const Gil gil;
    call(write_.get(), LentMemory(bytes.data(), bytes.size(), PyBUF_READ).view());
  }
  void commit() override {
    const Gil gil;
    call(flush_.get());
  }

 private:
  Shared write_;
  Shared flush_;
  std::string name_;
};

/// Fills a `bytes` object in place. It needs a format that gives its size first.
class BytesSink final : public Sink {
 public:
  std::string name() const override { return "<bytes>"; }
  bool seekable() const override { return true; }

  void reserve(std::uint64_t size) override {
    const Gil gil;
    bytes_ = share(nb::bytes(nullptr, size));
    memory_ = std::as_writable_bytes(std::span(PyBytes_AsString(bytes_.get()), size));
  }
  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    if (offset + bytes.size() > memory_.size()) {
      throw Error(ErrorCode::Unsupported, "<bytes>: this format cannot be saved to bytes");
    }
    std::memcpy(memory_.data() + offset, bytes.data(), bytes.size());
  }

  nb::object bytes() const { return bytes_ ? nb::borrow(bytes_.get()) : nb::none(); }

 private:
  Shared bytes_;
  std::span<std::byte> memory_;
};

struct BytesOutput {
  std::shared_ptr<BytesSink> sink = std::make_shared<BytesSink>();
};

/// One file, with none of the rules that a path has as a destination.
struct FileOutput {
  std::filesystem::path path;
  bool sync;
};

/// An empty `directory` means the cache.
nb::bytes run_pull(const std::string& url, const nb::bytes& directory,
                   std::vector<std::string> include, nb::handle given) {
  const LoadOptions watching = load_options(given);
  const PullOptions options{.include = std::move(include),
                            .progress = watching.progress,
                            .on_warning = watching.on_warning,
                            .threads = watching.threads,
                            .directory = path_from_bytes(directory)};
  const std::filesystem::path path =
      without_gil([&] { return pull(url, options); }, stop_check_in(given));
  return path_to_bytes(path);
}

}  // namespace

Input to_input(nb::handle source) {
  if (nb::isinstance<nb::bytes>(source)) return path_from_bytes(source);
  if (nb::isinstance<Tensor>(source)) return nb::cast<const Tensor&>(source).buffer();
  if (nb::isinstance<Checkpoint>(source)) return nb::cast<const Checkpoint&>(source);
  return std::make_shared<ReaderSource>(source);
}

Output to_output(nb::handle destination) {
  if (nb::isinstance<nb::bytes>(destination)) return path_from_bytes(destination);
  if (nb::isinstance<BytesOutput>(destination)) return nb::cast<BytesOutput&>(destination).sink;
  if (nb::isinstance<FileOutput>(destination)) {
    const auto& file = nb::cast<const FileOutput&>(destination);
    return without_gil([&] { return file_sink(file.path, file.sync); });
  }
  return std::make_shared<WriterSink>(destination);
}

void bind_files(nb::module_& module) {
  module.def("pull", run_pull);
  nb::class_<BytesOutput>(module, "BytesOutput")
      .def(nb::init<>())
      .def("value", [](const BytesOutput& output) { return output.sink->bytes(); });
  nb::class_<FileOutput>(module, "FileOutput")
      .def("__init__", [](FileOutput* output, const nb::bytes& path, bool sync) {
        new (output) FileOutput{path_from_bytes(path), sync};
      });
}

}  // namespace loadstone::python
