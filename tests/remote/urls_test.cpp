// URLs from C++, against the servers of tests/servers/for_program.py, which starts this program.

#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>
#include <future>
#include <numeric>
#include <optional>
#include <thread>

#include "loadstone/loadstone.h"
#include "remote/http/client.h"

namespace loadstone {
namespace urls_test {

namespace fs = std::filesystem;

std::string given(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing sets one.
  if (value == nullptr) throw std::logic_error("run this through ctest, which starts its servers");
  return value;
}

std::string on_web(const std::string& folder) {
  return given("WEB_SERVER") + '/' + folder + "/model.safetensors";
}

void expect_counting(const TensorMap& tensors, std::size_t count) {
  EXPECT_EQ(tensors.size(), count);
  static const std::vector<std::int32_t> counting = [] {
    std::vector<std::int32_t> values(3 << 20);
    std::iota(values.begin(), values.end(), 0);
    return values;
  }();
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(std::memcmp(tensor.data(), counting.data(), tensor.bytes()), 0) << name;
  }
}

std::optional<ErrorCode> error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

TEST(Urls, FaultsAndPushbackAreRiddenOut) {
  for (const char* folder : {"flaky", "crowded", "no-ranges"}) {
    SCOPED_TRACE(folder);
    expect_counting(load(on_web(folder)), 1);
  }
}

TEST(Urls, ABodyThatPassesItsRangeIsAnError) {
  EXPECT_EQ(error_of([] { load(on_web("too-long")); }), ErrorCode::Network);
}

TEST(Urls, ALongWaitIsAnnouncedOnceOnTheCallersThread) {
  for (const char* folder : {"limited", "limited-later"}) {
    std::stop_source stop;
    std::vector<std::pair<WarningCode, std::thread::id>> heard;
    const auto hear = [&](const Warning& warning) {
      heard.emplace_back(warning.code, std::this_thread::get_id());
      stop.request_stop();
    };
    EXPECT_EQ(
        error_of([&] { load(on_web(folder), {.stop = stop.get_token(), .on_warning = hear}); }),
        ErrorCode::Cancelled);
    EXPECT_THAT(heard,
                testing::ElementsAre(std::pair(WarningCode::Waiting, std::this_thread::get_id())));
  }
}

TEST(Urls, AnExceptionFromTheCallbackEndsTheWaitsOfOpening) {
  const auto object = [](const Warning&) { throw std::domain_error("no waiting"); };
  EXPECT_THROW(open(given("WEB_SERVER") + "/limited/", {.on_warning = object}), std::domain_error);
}

// This makes no request.
TEST(Urls, OnlyTheHubsTokenFollowsARedirectAndOnlyToThePublicHub) {
  const auto origin_after = [](remote::Credentials credentials, const std::string& target) {
    remote::Request request{.credentials = std::move(credentials)};
    remote::aim_at(request, target);
    return request.credentials.origin;
  };
  const std::string mirror = "https://mirror.example";
  const remote::Credentials token{.origin = mirror, .bearer = "token"};
  EXPECT_EQ(origin_after(token, "https://huggingface.co/a/b"), "https://huggingface.co");
  for (const char* target : {"https://cdn.hf.co/a", "http://hf.co/a", "https://hf.co:444/a",
                             "https://hf.co@other.example/a"}) {
    EXPECT_EQ(origin_after(token, target), mirror) << target;
  }
  EXPECT_EQ(origin_after({.origin = mirror, .user = "me"}, "https://hf.co/a/b"), mirror);
}

TEST(Urls, ThreadsShareACheckpointOnTheHub) {
  for (const char* url : {"hf://owner/model", "hf://buckets/owner/store"}) {
    const Checkpoint checkpoint = open(url);
    auto other = std::async(std::launch::async, [&] { return checkpoint.load(); });
    expect_counting(checkpoint.load(), 3);
    expect_counting(other.get(), 3);
  }
}

TEST(Urls, PullsAtOnceFillTheCacheAndAFolder) {
  const fs::path folder = fs::path(given("HF_HOME")) / "folder";
  std::vector<std::future<fs::path>> pulls;
  for (const fs::path& directory : {fs::path(), fs::path(), folder, folder}) {
    pulls.push_back(std::async(std::launch::async, [directory] {
      return pull(given("HF_ENDPOINT") + "/owner/model", {.threads = 4, .directory = directory});
    }));
  }
  for (std::future<fs::path>& each : pulls) expect_counting(load(each.get()), 3);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 4);
}

}  // namespace urls_test
}  // namespace loadstone
