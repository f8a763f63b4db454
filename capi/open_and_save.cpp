// Making checkpoints, and writing them.

#include <system_error>

#include "stoppable.h"
#include "values.h"

namespace loadstone::capi {
namespace {

class CallbackSource final : public Source {
 public:
  CallbackSource(const loadstone_source& given, Lease lease)
      : lease_(std::move(lease)),
        given_(given),
        name_(given.name != nullptr ? given.name : "<source>") {
    if (given.read == nullptr) fail_argument("the source's read is NULL");
  }

  std::string name() const override { return name_; }
  std::uint64_t size() const override { return given_.bytes; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    loadstone_error error{};
    const int code = given_.read(given_.user, offset, out.data(), out.size(), &error);
    if (code == 0) return;
    const std::string cause = message_in(error);
    throw Error(ErrorCode::Io,
                name_ + ": cannot read at byte " + std::to_string(offset) + ": " +
                    (cause.empty() ? std::generic_category().message(code) : cause),
                code);
  }

 private:
  Lease lease_;
  loadstone_source given_;
  std::string name_;
};

}  // namespace
}  // namespace loadstone::capi

using namespace loadstone;
using namespace loadstone::capi;

void loadstone_checkpoint_release(loadstone_checkpoint* checkpoint) { delete checkpoint; }

loadstone_status loadstone_open(const char* path, const loadstone_open_options* options,
                                loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error,
                [&] { return open_stoppably(text(path, "path"), options, loadstone::open); });
}

loadstone_status loadstone_open_bytes(const void* data, size_t count, loadstone_release_fn release,
                                      void* user, const loadstone_open_options* options,
                                      loadstone_checkpoint** out, loadstone_error* error) {
  Lease lease(release, user);
  return giving(out, error, [&] {
    const std::span bytes = items(static_cast<const std::byte*>(data), count, "data");
    return open(Buffer(bytes.data(), count, std::make_shared<Lease>(std::move(lease))),
                to_options(options));
  });
}

loadstone_status loadstone_open_source(const loadstone_source* source,
                                       const loadstone_open_options* options,
                                       loadstone_checkpoint** out, loadstone_error* error) {
  const bool has_release =
      source != nullptr && source->size >= offsetof(loadstone_source, user) + sizeof(void*);
  Lease lease(has_release ? source->release : nullptr, has_release ? source->user : nullptr);
  return giving(out, error, [&] {
    const loadstone_source given = taken(&required(source, "source"));
    return open(std::make_shared<CallbackSource>(given, std::move(lease)), to_options(options));
  });
}

loadstone_status loadstone_open_tensors(const char* const* names,
                                        const loadstone_tensor* const* tensors, size_t count,
                                        loadstone_checkpoint** out, loadstone_error* error) {
  return giving(out, error, [&] {
    return open(to_tensors(names, tensors, count)).select(texts(names, count, "a name"));
  });
}

loadstone_status loadstone_save(const char* path, const loadstone_checkpoint* checkpoint,
                                const loadstone_save_options* options, loadstone_error* error) {
  return guarded(error, [&] {
    save(text(path, "path"), inside(checkpoint), to_options(options, inside(checkpoint)));
  });
}
