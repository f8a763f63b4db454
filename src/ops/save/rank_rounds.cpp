#include "ops/save/rank_rounds.h"

#include <fmt/format.h>

#include <exception>

#include "core/messages.h"

namespace loadstone::ops {
namespace {

/// Keeps the first failure that a rank has had or heard of.
class Round {
 public:
  explicit Round(const RankGroup& ranks) : ranks_(ranks) {}

  void attempt(const std::function<void()>& step) {
    if (failure_) return;
    try {
      step();
    } catch (const Error& error) {
      keep(Error(error.code(), fmt::format("rank {} failed to save: {}", ranks_.rank, error.what()),
                 error.system_code()));
    } catch (const std::exception& other) {  // From a callback of the caller's, who gets it back.
      const std::string_view text = other.what();  // Python's has its traceback first.
      keep(Error(ErrorCode::Cancelled, fmt::format("rank {} failed to save: {}", ranks_.rank,
                                                   text.substr(text.rfind('\n') + 1))));
      own_exception_ = std::current_exception();
    }
  }

  /// Sends the failure in the message's place, if there is one. A rank that is gone is found when
  /// it is next listened to.
  void send(int to, const RankMessage& message) const {
    const RankMessage wrapped =
        failure_ ? RankMessage{{"code", failure_->code()}, {"failure", failure_->what()}}
                 : RankMessage{{"message", message}};
    std::string bytes;
    RankMessage::to_cbor(wrapped, bytes);
    try {
      ranks_.send(to, bytes);
    } catch (const std::exception&) {
      return;
    }
  }

  RankMessage receive(int from) {
    try {
      RankMessage wrapped = RankMessage::from_cbor(ranks_.receive(from));
      if (!wrapped.contains("failure")) return std::move(wrapped.at("message"));
      keep(Error(wrapped.at("code").get<ErrorCode>(), wrapped.at("failure").get<std::string>()));
    } catch (const std::exception& cause) {
      keep(Error(ErrorCode::Network,
                 fmt::format("rank {} was lost during the save: {}", from, cause.what())));
    }
    return {};
  }

  void throw_any_failure() const {
    if (own_exception_) std::rethrow_exception(own_exception_);
    if (failure_) throw Error(*failure_);
  }

 private:
  void keep(const Error& error) {
    if (!failure_) failure_ = error;
  }

  const RankGroup& ranks_;
  std::optional<Error> failure_;
  std::exception_ptr own_exception_;
};

}  // namespace

RankMessage run_round(
    const RankGroup& ranks, const std::function<RankMessage()>& work,
    const std::function<std::vector<RankMessage>(std::vector<RankMessage>)>& decide) {
  Round round(ranks);
  std::vector<RankMessage> messages(1);
  round.attempt([&] { messages.front() = work(); });
  if (ranks.rank != 0) {
    round.send(0, messages.front());
    messages.front() = round.receive(0);
  } else {
    for (int rank = 1; rank < ranks.world_size; ++rank) messages.push_back(round.receive(rank));
    round.attempt([&] { messages = decide(std::exchange(messages, {})); });
    messages.resize(ranks.world_size);
    for (int rank = 1; rank < ranks.world_size; ++rank) round.send(rank, messages[rank]);
  }
  round.throw_any_failure();
  return std::move(messages.front());
}

}  // namespace loadstone::ops
