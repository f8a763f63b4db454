#include "boundary.h"

#include <exception>
#include <new>

namespace loadstone::capi {
namespace {

loadstone_status report(loadstone_error* error, loadstone_status code, std::string_view message,
                        int system_code = 0) noexcept {
  if (error == nullptr) return code;
  constexpr std::string_view kCut = "...";
  error->code = code;
  error->system_code = system_code;
  char* end = error->message;
  if (message.size() < sizeof error->message) {
    end = std::ranges::copy(message, end).out;
  } else {
    std::size_t kept = sizeof error->message - kCut.size() - 1;
    while (kept > 0 && (message[kept] & 0xC0) == 0x80) --kept;  // Not within a character.
    end = std::ranges::copy(kCut, std::copy_n(message.begin(), kept, end)).out;
  }
  *end = '\0';
  return code;
}

}  // namespace

loadstone_status report_exception(loadstone_error* error) noexcept {
  try {
    throw;
  } catch (const Error& failure) {
    return report(error, static_cast<loadstone_status>(failure.code()), failure.what(),
                  failure.system_code());
  } catch (const std::bad_alloc&) {
    return report(error, LOADSTONE_ERROR_OUT_OF_MEMORY, "the system refused memory");
  } catch (const std::exception& failure) {
    return report(error, LOADSTONE_ERROR_INTERNAL, failure.what());
  } catch (...) {
    return report(error, LOADSTONE_ERROR_INTERNAL, "a callback unwound");
  }
}

void fail_argument(const std::string& message) { throw Error(ErrorCode::InvalidArgument, message); }

std::vector<std::string> texts(const char* const* first, std::size_t count, const char* name) {
  std::vector<std::string> all;
  for (const char* each : items(first, count, name)) all.push_back(text(each, name));
  return all;
}

std::size_t size_of(const void* sized) {
  constexpr std::size_t kLargest = 4096;
  const std::size_t size = *static_cast<const std::size_t*>(sized);
  if (size < sizeof size || size > kLargest || size % sizeof size != 0) {
    fail_argument("a struct's size is " + std::to_string(size) + "; set it to the struct's sizeof");
  }
  return size;
}

}  // namespace loadstone::capi
