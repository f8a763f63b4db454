// Scopes, and planned binds.

#include "values.h"

struct loadstone_scope {
  const loadstone::Scope scope;
  const std::optional<bool> is_real{};  ///< Set within a bind, whose pass a nested one shares.
};

namespace loadstone::capi {
namespace {

const Scope& scope_in(const loadstone_scope* handle) { return required(handle, "scope").scope; }

void run_make(loadstone_make_fn make, void* user, const Scope& scope, bool is_real) {
  const loadstone_scope lent{scope, is_real};
  loadstone_error error{};
  const loadstone_status status = make(user, &lent, is_real ? 1 : 0, &error);
  if (status == LOADSTONE_OK) return;
  const std::string cause = message_in(error);
  const loadstone_status code =
      status > 0 && status < LOADSTONE_ERROR_INTERNAL ? status : LOADSTONE_ERROR_INTERNAL;
  throw Error(static_cast<ErrorCode>(code),
              cause.empty() ? "the model's constructor failed" : cause, error.system_code);
}

}  // namespace
}  // namespace loadstone::capi

using namespace loadstone;
using namespace loadstone::capi;

loadstone_status loadstone_scope_new(const loadstone_checkpoint* checkpoint,
                                     const loadstone_load_options* options, loadstone_scope** out,
                                     loadstone_error* error) {
  return giving(out, error, [&] { return Scope(inside(checkpoint), to_options(options)); });
}

void loadstone_scope_release(loadstone_scope* scope) { delete scope; }

loadstone_status loadstone_scope_child(const loadstone_scope* scope, const char* part,
                                       loadstone_scope** out, loadstone_error* error) {
  return giving(out, error, [&] {
    return loadstone_scope{scope_in(scope) / text(part, "part"), scope->is_real};
  });
}

loadstone_status loadstone_scope_contains(const loadstone_scope* scope, const char* name,
                                          int32_t* out, loadstone_error* error) {
  return guarded(
      error, [&] { required(out, "out") = scope_in(scope).contains(text(name, "name")) ? 1 : 0; });
}

loadstone_status loadstone_scope_get(const loadstone_scope* scope, const char* name,
                                     const int64_t* shape, int32_t rank,
                                     const loadstone_get_options* options, loadstone_tensor** out,
                                     loadstone_error* error) {
  return giving(out, error, [&] {
    const ExpectedShape expected =
        rank == LOADSTONE_ANY ? ExpectedShape(std::nullopt) : to_shape(shape, rank);
    return scope_in(scope).get(text(name, "name"), expected,
                               {.dtype = to_optional_dtype(taken(options).dtype)});
  });
}

loadstone_status loadstone_scope_check_all_used(const loadstone_scope* scope,
                                                const char* const* ignored, size_t count,
                                                loadstone_error* error) {
  return guarded(error, [&] { scope_in(scope).check_all_used(texts(ignored, count, "a glob")); });
}

loadstone_status loadstone_scope_ignore(const loadstone_scope* scope, const char* glob,
                                        loadstone_error* error) {
  return guarded(error, [&] { scope_in(scope).ignore(text(glob, "glob")); });
}

loadstone_status loadstone_scope_bind(const loadstone_scope* scope, loadstone_make_fn make,
                                      void* user, loadstone_error* error) {
  return guarded(error, [&] {
    required(make, "make");
    bool is_real = false;
    scope_in(scope).bind([&](const Scope& each) {
      run_make(make, user, each, scope->is_real.value_or(std::exchange(is_real, true)));
    });
  });
}
