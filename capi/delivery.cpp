// Loading tensors, and iterating over them.

#include "values.h"

using namespace loadstone;
using namespace loadstone::capi;

loadstone_status loadstone_load(const loadstone_checkpoint* checkpoint, const char* name,
                                const loadstone_load_options* options, loadstone_tensor** out,
                                loadstone_error* error) {
  return giving(out, error,
                [&] { return inside(checkpoint).load(text(name, "name"), to_options(options)); });
}

loadstone_status loadstone_load_all(const loadstone_checkpoint* checkpoint,
                                    const loadstone_load_options* options, loadstone_iterator** out,
                                    loadstone_error* error) {
  return giving(out, error, [&] { return draining(inside(checkpoint).load(to_options(options))); });
}

loadstone_status loadstone_stream(const loadstone_checkpoint* checkpoint,
                                  const loadstone_load_options* options, loadstone_iterator** out,
                                  loadstone_error* error) {
  return giving(out, error, [&] { return inside(checkpoint).stream(to_options(options)); });
}

loadstone_status loadstone_load_into(const loadstone_checkpoint* checkpoint,
                                     const char* const* names, loadstone_tensor* const* tensors,
                                     size_t count, const loadstone_load_options* options,
                                     loadstone_error* error) {
  return guarded(error, [&] {
    inside(checkpoint).load_into(to_tensors(names, tensors, count), to_options(options));
  });
}

loadstone_status loadstone_iterator_next(loadstone_iterator* iterator, loadstone_text* name,
                                         loadstone_tensor** out, loadstone_error* error) {
  return guarded(error, [&] {
    required(out, "out") = nullptr;
    required(name, "name") = borrowed({});
    std::optional<NamedTensor> item = required(iterator, "iterator").stream.next();
    if (!item) return;
    *out = new loadstone_tensor{std::move(item->tensor)};
    iterator->name = std::move(item->name);
    *name = borrowed(iterator->name);
  });
}

void loadstone_iterator_release(loadstone_iterator* iterator) { delete iterator; }
