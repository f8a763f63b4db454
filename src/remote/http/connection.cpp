#include "remote/http/connection.h"

#include <array>
#include <chrono>
#include <exception>
#include <new>

#include "core/align.h"
#include "core/messages.h"
#include "core/stop.h"
#include "remote/http/curl_options.h"
#include "remote/http/headers.h"
#include "remote/http/url.h"

namespace loadstone::remote {
namespace {

constexpr std::size_t kLongestRefusal = 16 * kKiB;

CURL* new_handle() {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = curl_easy_init();
  if (handle == nullptr) throw std::bad_alloc();
  return handle;
}

/// What libcurl's callbacks work on. No exception passes through libcurl.
class Transfer {
 public:
  explicit Transfer(const Receiver& receiver) : receiver_(receiver) {}

  template <bool (Transfer::*kHandle)(std::string_view)>
  static std::size_t callback(char* bytes, std::size_t /*one*/, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      if ((transfer.*kHandle)({bytes, size})) return size;
      transfer.had_enough = true;
    } catch (...) {
      transfer.failure = std::current_exception();
    }
    return 0;
  }

  bool take_header(std::string_view line) {
    add_header_line(response, line);
    return true;
  }

  bool take_body(std::string_view bytes) {
    if (!response.is_success() || !receiver_.take) {
      return response.body.append(bytes).size() < kLongestRefusal;
    }
    begin();
    return receiver_.take(bytes);
  }

  void begin() {
    if (!std::exchange(has_begun_, true) && receiver_.begin) receiver_.begin(response);
  }

  Response response;
  std::exception_ptr failure;
  bool had_enough = false;

 private:
  const Receiver& receiver_;
  bool has_begun_ = false;
};

/// Ends a transfer that is cancelled or too slow. libcurl's own limit is on an average, which hides
/// a stall for seconds after a burst.
class Watchdog {
 public:
  explicit Watchdog(long seconds) : seconds_(seconds) {}

  static int callback(void* self, curl_off_t /*total*/, curl_off_t received, curl_off_t /*to_send*/,
                      curl_off_t /*sent*/) {
    return static_cast<Watchdog*>(self)->objects_to(received) ? 1 : 0;
  }

  [[noreturn]] void explain() const {
    check_stop();
    throw Setback{.cause = fmt::format("timed out: under 1 KiB a second came for {} s", seconds_),
                  .is_timeout = true};
  }

 private:
  bool objects_to(curl_off_t received) noexcept {
    const auto now = std::chrono::steady_clock::now();
    if (received - marked_bytes_ >= seconds_ * static_cast<curl_off_t>(kKiB)) {
      marked_bytes_ = received;
      marked_at_ = now;
    }
    return StopScope::current().stop_requested() ||
           now - marked_at_ >= std::chrono::seconds(seconds_);
  }

  long seconds_;
  curl_off_t marked_bytes_ = 0;
  std::chrono::steady_clock::time_point marked_at_ = std::chrono::steady_clock::now();
};

[[noreturn]] void fail_transfer(std::string_view place, CURLcode code, std::string cause) {
  if (cause.starts_with("Unsupported proxy")) {  // libcurl quotes it, with its password.
    fail(ErrorCode::InvalidArgument,
         "{}: the proxy's URL is not valid; check https_proxy, http_proxy and all_proxy, and "
         "percent-encode any password",
         place);
  }
  switch (code) {
    case CURLE_OUT_OF_MEMORY:
      throw std::bad_alloc();
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      fail(ErrorCode::Network,
           "{}: the server's certificate cannot be verified: {}; to trust another authority, set "
           "SSL_CERT_FILE",
           place, cause);
    default:
      throw Setback{.cause = std::move(cause), .is_timeout = code == CURLE_OPERATION_TIMEDOUT};
  }
}

}  // namespace

Connection::Connection(Trust& trust) : trust_(trust), handle_(new_handle(), curl_easy_cleanup) {}

Response Connection::exchange(std::string_view place, const Request& request,
                              const HttpSettings& settings, const Receiver& receiver) {
  const Url url = Url::parse(request.url, "the URL");
  Transfer transfer(receiver);
  transfer.response.url = request.url;
  std::array<char, CURL_ERROR_SIZE> cause{};

  // libcurl cannot tell that a connection that it keeps was verified against another store.
  const std::string trusted = settings.trusted_file + '\0' + settings.trusted_folder;
  if (!last_trusted_.empty() && last_trusted_ != trusted) handle_.reset(new_handle());
  last_trusted_ = trusted;
  CurlOptions options(handle_.get());
  options.follow(settings);
  if (url.origin.starts_with("https:")) options.trust(trust_.store_for(settings));
  options.ask_for(request, url);
  Watchdog watchdog(settings.timeout);  // Only now, since signing the request may have taken long.
  options.set(CURLOPT_HEADERFUNCTION, &Transfer::callback<&Transfer::take_header>);
  options.set(CURLOPT_HEADERDATA, &transfer);
  options.set(CURLOPT_WRITEFUNCTION, &Transfer::callback<&Transfer::take_body>);
  options.set(CURLOPT_WRITEDATA, &transfer);
  options.set(CURLOPT_XFERINFOFUNCTION, &Watchdog::callback);
  options.set(CURLOPT_XFERINFODATA, &watchdog);
  options.set(CURLOPT_NOPROGRESS, 0L);
  options.set(CURLOPT_ERRORBUFFER, cause.data());

  const CURLcode code = curl_easy_perform(handle_.get());
  char* target = nullptr;
  curl_off_t asked_wait = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &target);
  curl_easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &asked_wait);
  Response& response = transfer.response;
  if (target != nullptr) response.url = target;
  response.asked_wait = std::chrono::seconds(asked_wait);
  curl_easy_reset(handle_.get());  // It points at this frame.

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code == CURLE_ABORTED_BY_CALLBACK) watchdog.explain();
  if (code != CURLE_OK && !transfer.had_enough) {
    fail_transfer(place, code, cause[0] != '\0' ? cause.data() : curl_easy_strerror(code));
  }
  if (response.is_success()) transfer.begin();
  return std::move(response);
}

}  // namespace loadstone::remote
