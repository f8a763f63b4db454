#include "loadstone/scope.h"

#include <thread>

#include "loadstone/open.h"
#include "support/model.h"
#include "support/watch.h"

namespace loadstone::test {
namespace scope_test {

using enum ErrorCode;
using testing::ElementsAre;

class Scopes : public testing::Test {
 protected:
  // 0x3F80 and 0x4000 are 1 and 2 in BF16.
  const std::shared_ptr<WatchedSource> source = std::make_shared<WatchedSource>(file_of({
      {"layers.1.w", DType::BF16, {2}, raw<std::uint16_t>({0x3F80, 0x4000})},
      {"layers.0.w", DType::F32, {2, 3}, raw<float>({1, 2, 3, 4, 5, 6})},
      {"layers.0.ids", DType::I64, {2}, raw<std::int64_t>({7, 300})},
      {"layers.10.w", DType::F32, {}, raw<float>({9})},
      {"layers_scale", DType::F32, {0}, ""},
  }));
  const Checkpoint checkpoint = open(source);
  const Scope root{checkpoint, {.dtype = DType::F32}};
  const Scope first = root / "layers" / 0;

  static void ask_for_all(const Scope& scope) {
    for (const std::string& name : scope.names()) scope.get(name);
  }
};

TEST_F(Scopes, PrefixesEndAtDots) {
  EXPECT_EQ(first.prefix(), "layers.0");
  EXPECT_EQ((root / "" / "layers." / std::size_t{1}).prefix(), "layers.1");
  EXPECT_THAT(first.names(), ElementsAre("ids", "w"));
  EXPECT_THAT((root / "layers" / 1).names(), ElementsAre("w"));
  EXPECT_THAT((root / "layers").names(), ElementsAre("0.ids", "0.w", "1.w", "10.w"));
  EXPECT_EQ(root.names().size(), 5U);
  EXPECT_TRUE((root / "none").names().empty());
  EXPECT_TRUE(first.contains("w") && !first.contains("layers.0.w"));
  EXPECT_EQ(first.info("w").name, "layers.0.w");
  EXPECT_EQ(root.unused().size(), 5U);
}

TEST_F(Scopes, TheScopesDTypeChangesFloatsAndTheCallsChangesAnything) {
  EXPECT_EQ(root.get("layers.1.w", {2}).dtype(), DType::F32);
  EXPECT_THAT(values_in<float>(root.get("layers.1.w")), ElementsAre(1, 2));
  EXPECT_EQ(first.get("ids", {2}).dtype(), DType::I64);
  EXPECT_EQ(first.get("w", {2, 3}, {.dtype = DType::F16}).dtype(), DType::F16);
  const Tensor ids = first.get<double>("ids", {2});
  EXPECT_THAT(ids.span<double>(), ElementsAre(7, 300));
  EXPECT_EQ(bytes_in(root.get_raw("layers.1.w")), raw<std::uint16_t>({0x3F80, 0x4000}));
  expect_error(ValueOutOfRange, {"layers.0.ids", "300"}, [&] { first.get<std::uint8_t>("ids"); });
  EXPECT_THAT([&] { first.get("w", {2, 3}, {.device = loadstone::Device{DeviceKind::Cuda, 99}}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("cuda:99")));
  expect_error(InvalidArgument, {"I32"}, [&] { Scope(checkpoint, {.dtype = DType::I32}); });
}

TEST_F(Scopes, ShapesAreCheckedWithFreeDimensions) {
  EXPECT_EQ(first.get("w", {kAnyLength, 3}).shape(), (Shape{2, 3}));
  EXPECT_EQ(root.get("layers.10.w", {}).rank(), 0U);
  EXPECT_EQ(root.get("layers_scale", {0}).elements(), 0);
  expect_error(ShapeMismatch, {"watched", "\"layers.0.w\"", "[2, 3]", "[3, any]", "transposed"},
               [&] { first.get("w", {3, kAnyLength}); });
  expect_error(ShapeMismatch, {"[2]", "[]"}, [&] { first.get("ids", {}); });
  expect_error(ShapeMismatch, {"[2]", "[5]"}, [&] { first.get_optional("ids", {5}); });
  EXPECT_THAT(first.unused(), ElementsAre("layers.0.ids"));
}

TEST_F(Scopes, AMissingNameSuggestsTheNearest) {
  EXPECT_FALSE(first.get_optional("bias", {2}));
  expect_error(TensorNotFound, {"\"layers.0.id\"; did you mean \"layers.0.ids\"?"},
               [&] { first.get("id"); });
  expect_error(TensorNotFound, {"did you mean \"layers.1.w\"?"},
               [&] { root.get("language_model.model.layers.1.w"); });
  EXPECT_THAT([&] { root.get("embedding"); },
              testing::ThrowsMessage<Error>(testing::EndsWith("\"embedding\"")));
}

TEST_F(Scopes, WhatIsUnusedIsListedBelowThePrefixInOrder) {
  first.get("w");
  expect_error(TensorUnused, {"1 tensor was not used: \"layers.0.ids\""},
               [&] { first.check_all_used(); });
  first.check_all_used("*.ids");
  first.check_all_used([](const TensorInfo& info) { return info.dtype == DType::I64; });
  expect_error(TensorUnused, {R"("layers.0.ids", "layers.1.w", "layers.10.w", "layers_scale")"},
               [&] { root.check_all_used(); });
  (root / "layers").ignore("*");
  EXPECT_THAT(root.unused(), ElementsAre("layers_scale"));
  EXPECT_EQ(Scope(checkpoint).unused().size(), 5U);
}

TEST_F(Scopes, RenamesApplyFirst) {
  const Scope renamed(checkpoint.rename({{"^layers\\.", "h."}}));
  EXPECT_THAT(values_in<float>((renamed / "h" / 1).get("w")), ElementsAre(1, 2));
  EXPECT_THAT((renamed / "h").unused(), ElementsAre("h.0.ids", "h.0.w", "h.10.w"));
}

TEST_F(Scopes, AskingTwiceSharesMemoryThatTheScopeDoesNotKeep) {
  const MemoryStats before = memory();
  {
    const Tensor tensor = first.get("w");
    const std::int64_t reads = source->reads;
    EXPECT_EQ(root.get<float>("layers.0.w").data(), tensor.data());
    EXPECT_EQ(source->reads, reads);
    EXPECT_NE(first.get<double>("w").data(), tensor.data());
    tensor.span<float>()[0] = -1;
  }
  EXPECT_EQ(memory().active, before.active);
  EXPECT_EQ(values_in<float>(first.get("w"))[0], 1);
}

TEST_F(Scopes, ThreadsGetOneTensor) {
  std::vector<Tensor> tensors(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(tensors.size());
    for (Tensor& tensor : tensors) {
      threads.emplace_back([&tensor, scope = root] {
        scope.bind([](const Scope& all) { ask_for_all(all); });
        tensor = scope.get("layers.0.w");
      });
    }
  }
  for (const Tensor& tensor : tensors) EXPECT_EQ(tensor.data(), tensors[0].data());
  root.check_all_used();
}

TEST_F(Scopes, AWeightWithScalesIsGivenRawOrDecoded) {
  const Checkpoint model =
      open(to_bytes(file_of({{"l.weight", DType::F8_E4M3, {1, 2}, "8@"},
                             {"l.weight_scale", DType::F32, {}, raw<float>({3})}})));
  const Scope as_stored(model, {.dtype = DType::F32});
  EXPECT_EQ(bytes_in(as_stored.get_raw("l.weight", {1, 2})), "8@");
  EXPECT_EQ((as_stored / "l").scaling("weight").value().scales, "weight_scale");
  EXPECT_THAT(as_stored.unused(), ::testing::ElementsAre("l.weight_scale"));

  const Scope decoded(model, {.dtype = DType::F32});
  const Tensor weight = decoded.bind([](const Scope& all) { return all.get("l.weight", {1, 2}); });
  EXPECT_THAT(values_in<float>(weight), ::testing::ElementsAre(3, 6));
  decoded.check_all_used();
}

TEST_F(Scopes, AWeightOfAnotherSchemeIsGivenRawOrNotAtAll) {
  const Scope scaled(open(to_bytes(file_of({{"l.weight", DType::I8, {1, 2}, "ab"},
                                            {"l.scale", DType::F32, {}, raw<float>({2})}}))),
                     {.dtype = DType::F32});
  EXPECT_EQ(bytes_in(scaled.get_raw("l.weight", {1, 2})), "ab");
  expect_error(Unsupported, {"l.weight", "scaled integers"}, [&] { scaled.get("l.weight"); });
  expect_error(Unsupported, {"2 unloadable", "scaled integers"}, [&] { scaled.plan(ask_for_all); });
}

TEST_F(Scopes, APlanReportsEveryFaultAtOnceAndReadsNothing) {
  const std::int64_t reads = source->reads;
  const auto make = [](const Scope& scope) {
    EXPECT_EQ(scope.get("layers.0.w", {4, kAnyLength}).shape(), (Shape{4, 3}));
    EXPECT_EQ(scope.get("layers.0.idz", {2, 2}).reshape({4}).dtype(), DType::F32);
    // A stand-in may outsize the memory, except on Windows.
    scope.get("head", {std::int64_t{1} << (is_unix() ? 20 : 8), std::int64_t{1} << 16});
    scope.get("layers.1.w", {2});
    scope.check_all_used("layers_scale");
  };
  expect_error(TensorNotFound,
               {"watched: the tensors do not fit the model: 2 missing, 1 misshapen, 2 unused\n"
                "  missing: \"head\"\n"
                "  missing: \"layers.0.idz\"; did you mean \"layers.0.ids\"?\n"
                "  misshapen: \"layers.0.w\": its shape is [2, 3], and [4, any] was expected\n"
                "  unused: \"layers.0.ids\"\n"
                "  unused: \"layers.10.w\""},
               [&] { root.bind(make); });
  EXPECT_EQ(source->reads, reads);
  EXPECT_EQ(root.unused().size(), 5U);
  expect_error(TensorUnused, {"1 unused"}, [&] { first.plan([](auto& in) { in.get("w"); }); });
}

TEST(Binds, FaultsThatDifferOnlyInNumbersShareALine) {
  TensorMap tensors;
  for (int layer = 0; layer < 12; ++layer) {
    const std::string start = "h." + std::to_string(layer);
    tensors.emplace(start + ".weight", Tensor::empty(DType::F32, {layer == 5 ? 3 : 2}));
    tensors.emplace(start + ".bias", Tensor::empty(DType::F32, {1}));
  }
  const Scope root(open(tensors));
  const auto make = [](const Scope& scope) {
    for (int layer = 0; layer < 12; ++layer) {
      (scope / "h" / layer).get("weight", {4});
      (scope / "h" / layer).get("bia");
    }
  };
  expect_error(TensorNotFound,
               {"12 missing, 12 misshapen, 12 unused\n"
                "  missing: \"h.{0..11}.bia\"; did you mean \"h.0.bias\"?\n"
                "  misshapen: \"h.{0..4,6..11}.weight\": its shape is [2], and [4] was expected\n"
                "  misshapen: \"h.5.weight\": its shape is [3], and [4] was expected\n"
                "  unused: \"h.{0..11}.bias\""},
               [&] { root.plan(make); });
  expect_error(TensorUnused, {"24 tensors were not used: ", "\"h.{0..11}.bias\""},
               [&] { root.check_all_used(); });
}

TEST_F(Scopes, AConstructorsOwnErrorPassesUnlessAFaultCameFirst) {
  EXPECT_THROW(root.plan([](const Scope&) { throw std::domain_error("mine"); }), std::domain_error);
  expect_error(TensorNotFound, {"1 missing", "there may be more"},
               [&] { root.plan([](const Scope& scope) { scope.get("x").reshape({7}); }); });
}

TEST_F(Scopes, APlanGivesTheBytesOfEachTensorOnce) {
  EXPECT_EQ(first.plan([](const Scope& scope) {
    scope.get("w");
    scope.get("w");
    scope.get<std::int16_t>("ids");
  }),
            6 * 4 + 2 * 2U);
  EXPECT_EQ(first.unused().size(), 2U);
}

TEST_F(Scopes, ABindLoadsInOnePassAndTheConstructorSeesRealValues) {
  std::vector<std::uint64_t> totals;
  const Scope watched(checkpoint, {.dtype = DType::F32, .progress = [&](const Progress& progress) {
                                     if (progress.done == progress.total) {
                                       totals.push_back(progress.total);
                                     }
                                   }});
  const std::vector<float> doubled = watched.bind([](const Scope& scope) {
    (scope / "layers" / 0).bind([](const Scope& inner) { inner.get("w"); });
    ask_for_all(scope);
    const Tensor tensor = scope.get("layers.1.w");
    for (float& value : tensor.span<float>()) value *= 2;
    return values_in<float>(tensor);
  });
  EXPECT_THAT(doubled, ElementsAre(2, 4));
  EXPECT_THAT(totals, ElementsAre(8 + 24 + 16 + 4));
  watched.check_all_used();
}

TEST_F(Scopes, EachBindHasMemoryOfItsOwnAndKeepsNoneOfIt) {
  const auto plus_one = [](const Scope& scope) {
    const Tensor tensor = scope.get("w");
    EXPECT_EQ(tensor.span<float>()[1], tensor.span<float>()[0] * 2);  // Of a stand-in too.
    tensor.span<float>()[0] += 1;
    return tensor;
  };
  const Tensor one = (root / "layers" / 1).bind(plus_one);
  const Tensor two = (root / "layers" / 1).bind(plus_one);
  EXPECT_THAT(two.span<float>(), ElementsAre(2, 2));
  EXPECT_NE(one.data(), two.data());

  const std::uint64_t before = memory().active;
  first.bind([&](const Scope& scope) {
    ask_for_all(scope);
    EXPECT_EQ(memory().active, before);
  });
}

TEST_F(Scopes, ABindGivesOneTensorInSeveralDTypes) {
  const auto [wide, narrow] = (root / "layers" / 1).bind([](const Scope& scope) {
    return std::pair(scope.get<double>("w"), scope.get_raw("w"));
  });
  EXPECT_THAT(wide.span<double>(), ElementsAre(1, 2));
  EXPECT_EQ(bytes_in(narrow), raw<std::uint16_t>({0x3F80, 0x4000}));
}

TEST_F(Scopes, AFailedBindLeavesNothingAllocatedOrUsed) {
  const MemoryStats before = memory();
  source->before_read = [](std::uint64_t) { throw Error(Io, "unplugged"); };
  expect_error(Io, {"unplugged"}, [&] { root.bind(ask_for_all); });
  EXPECT_EQ(memory().active, before.active);
  EXPECT_EQ(root.unused().size(), 5U);
}

}  // namespace scope_test
}  // namespace loadstone::test
