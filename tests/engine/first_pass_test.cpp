// Steps that need a first pass over values that are costly to make.

#include "engine/steps/first_pass.h"

#include <atomic>
#include <cstring>
#include <stop_token>

#include "engine/catalog.h"
#include "loadstone/loadstone.h"
#include "support/model.h"

namespace loadstone::test {
namespace first_pass_test {

using engine::Catalog;

constexpr std::int64_t kRows = 2048;
constexpr std::int64_t kColumns = 4096;

/// Gives sevens, and tells of each box that it makes.
class Sevens final : public engine::Step {
 public:
  explicit Sevens(std::function<void(const Box&)> on_box)
      : Step(DType::U8, {kRows, kColumns}), on_box_(std::move(on_box)) {}

  void produce(const Box& box, std::byte* out, engine::Worker& /*worker*/) const override {
    on_box_(box);
    std::memset(out, 7, bytes(box));
  }

 private:
  std::function<void(const Box&)> on_box_;
};

Checkpoint behind_a_first_pass(std::function<void(const Box&)> on_box) {
  engine::Entries entries;
  entries.add("t",
              std::make_shared<engine::FirstPass>(std::make_shared<Sevens>(std::move(on_box))));
  return Catalog::of(open(TensorMap{})).view(std::move(entries));
}

TEST(FirstPass, MakesEachValueOnceHoweverOftenItIsAskedFor) {
  std::atomic<std::int64_t> made = 0;
  const Checkpoint checkpoint = behind_a_first_pass([&](const Box& box) { made += volume(box); });
  EXPECT_EQ(made, 0);
  EXPECT_EQ(bytes_in(checkpoint.slice("t", {{1}, {2}}).load("t")).substr(0, 1), "\7");
  EXPECT_EQ(bytes_in(checkpoint.load("t")), std::string(kRows * kColumns, '\7'));
  EXPECT_EQ(made, kRows * kColumns);
}

TEST(FirstPass, StopsBetweenBoxesAndIsMadeAgainByTheNextLoad) {
  const std::stop_source stop;
  std::atomic<std::int64_t> made = 0;
  const Checkpoint checkpoint = behind_a_first_pass([&](const Box& box) {
    made += volume(box);
    std::stop_source(stop).request_stop();
  });
  expect_error(ErrorCode::Cancelled, {},
               [&] { checkpoint.load({.threads = 1, .stop = stop.get_token()}); });
  EXPECT_LT(made, kRows * kColumns);
  EXPECT_EQ(bytes_in(checkpoint.load("t")), std::string(kRows * kColumns, '\7'));
}

}  // namespace first_pass_test
}  // namespace loadstone::test
