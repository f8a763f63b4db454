// Every way to deliver to a device, or to read from one, gives the right values.

#include <thread>

#include "cuda/support.h"
#include "support/watch.h"

namespace loadstone::test::cuda_test {

TEST(NoDriver, IsSaid) {
  if (dlopen("libcuda.so.1", RTLD_NOW) != nullptr) GTEST_SKIP() << "there is a driver";
  expect_error(ErrorCode::Device, {"cuda:0", "no CUDA driver"}, [] { filled({1}).to(kGpu); });
}

TEST_F(Cuda, LoadsEachFormatInEachMode) {
  TensorMap tensors = mixed();
  tensors.erase("empty");
  tensors.erase("scalar");
  for (const char* name : {"m.safetensors", "m.gguf", "m.pt", "m.npz", "deflated.npz"}) {
    save(folder / name, tensors, {.sync = false, .compress = name[0] == 'd'});
    expect_same(load(folder / name, {.device = kGpu, .threads = 3}), tensors);
  }
  for (const IoMode io : {IoMode::Read, IoMode::Direct, IoMode::Map}) {
    expect_same(load(folder / "m.safetensors", {.device = kGpu, .io = io}), tensors);
  }
}

TEST_F(Cuda, DeliversEachViewAsTheCpuGetsIt) {
  const Checkpoint stored = open(mixed());
  const Checkpoint small = stored.filter("small.*");
  for (const Checkpoint& view :
       {stored, stored.cast(BF16), stored.transpose("large"),
        stored.slice("large", {{3, 900, 2}, {100}}), small.byteswap("*"),
        stored.concat("joined", {"small.3.weight", "small.9.weight"}), small.quantize("Q8_0"),
        small.quantize("mlx-4"), small.quantize("mlx-4").dequantize()}) {
    expect_same(view.load({.device = kGpu, .threads = 4}), view.load());
  }
}

TEST_F(Cuda, StreamsAndCanBeLeftEarly) {
  const TensorMap tensors{
      {"a", filled({2100, 2048})}, {"b", filled({9})}, {"c", filled({2000, 2048})}};
  TensorMap streamed;
  for (auto [name, tensor] : open(tensors).stream({.device = kGpu, .threads = 3})) {
    expect_same({{name, tensor}}, {{name, tensors.at(name)}});
    streamed[name] = tensor;
  }
  expect_same(streamed, tensors);
  EXPECT_EQ(open(tensors).stream({.device = kGpu, .threads = 3}).next().value().name, "a");
}

TEST_F(Cuda, FillsStridedDestinationsAndNothingBetween) {
  const Tensor background = filled({40, 24, 600});
  const std::vector<std::function<Tensor(const Tensor&)>> parts{
      [](const Tensor& all) { return all.transpose(0, 2); },
      [](const Tensor& all) { return all.slice({{}, {}, {8, 500}}); },
      [](const Tensor& all) { return all.slice({{1, 30, 3}, {2, 9}, {0, 99, 2}}).transpose(); },
      [](const Tensor& all) { return Tensor::wrap(all.buffer(), F32, {5, 7}, {-20, -1}, 4000); }};
  for (const auto& part : parts) {
    const Tensor on_gpu = background.to(kGpu);
    const Tensor on_cpu = background.cast(F32);
    const Checkpoint source = open(TensorMap{{"w", filled(part(on_cpu).shape()).cast(F16)}});
    source.load_into({{"w", part(on_cpu)}});
    source.load_into({{"w", part(on_gpu)}});
    expect_same({{"all", on_gpu}}, {{"all", on_cpu}});
  }
}

TEST_F(Cuda, CopiesBeginAfterTheCallersStream) {
  const TensorMap tensors{{"w", filled({1024, 1024})}};
  const TensorMap destinations = load(tensors, {.device = kGpu});
  {
    const QueuedZeros earlier(destinations.at("w"));
    open(tensors).load_into(destinations, {.device_stream = earlier.stream()});
  }
  expect_same(destinations, tensors);
}

// This shows that the test above can fail, on whichever driver runs it.
TEST_F(Cuda, CopiesOvertakeAStreamThatTheyAreNotGiven) {
  const TensorMap tensors{{"w", filled({256, 1024})}};
  const TensorMap destinations = load(tensors, {.device = kGpu});
  {
    const QueuedZeros overtaken(destinations.at("w"), std::chrono::seconds(10));
    open(tensors).load_into(destinations);
  }
  EXPECT_TRUE(bytes_in(destinations.at("w")) == std::string(tensors.at("w").bytes(), '\0'));
}

TEST_F(Cuda, TakesMemoryFromTheCallersAllocator) {
  const TensorMap tensors = mixed();
  const Tensor arena = Tensor::empty(U8, {4 * kMebibyte}, kGpu);
  const auto only_large = [&](const TensorInfo& info, Device) {
    return info.name == "large" ? arena.buffer() : Buffer();
  };
  const TensorMap loaded = load(tensors, {.device = kGpu, .allocator = only_large});
  expect_same(loaded, tensors);
  EXPECT_EQ(loaded.at("large").data(), arena.data());
  expect_error(ErrorCode::InvalidArgument, {"\"large\"", "on cpu", "gave 4,194,304 on cuda:0"},
               [&] { load(tensors, {.allocator = only_large}); });
}

TEST_F(Cuda, SavesAndConvertsDeviceTensors) {
  const TensorMap on_cpu = mixed();
  const TensorMap on_gpu = load(on_cpu, {.device = kGpu});
  const auto with_views = [](TensorMap tensors) {
    tensors["turned"] = tensors.at("large").transpose();
    tensors["cut"] = tensors.at("large").slice({{5, 700, 3}, {9, 20}});
    tensors["half"] = tensors.at("small.9.weight").cast(F16);
    return tensors;
  };
  std::vector<std::byte> expected;
  std::vector<std::byte> found;
  save(expected, with_views(on_cpu));
  save(found, with_views(on_gpu));
  EXPECT_TRUE(found == expected);
  expect_same(load(Tensor::wrap(Buffer(found.data(), found.size()), U8, {std::ssize(found)})
                       .to(kGpu)
                       .buffer()),
              load(expected), {});

  const Tensor& large = on_gpu.at("large");
  expect_error(ErrorCode::InvalidArgument, {"cuda:0", "to({})"}, [&] { large.values<float>(); });
  expect_error(ErrorCode::InvalidArgument, {"cuda:0"}, [&] { large.span<float>(); });
  const QueuedZeros unfinished(large);
  EXPECT_TRUE(bytes_in(large.to({})) == std::string(large.bytes(), '\0'));
}

TEST_F(Cuda, BindsScopesAndModels) {
  const TensorMap tensors = mixed();
  const Scope root(open(tensors), {.device = kGpu});
  EXPECT_EQ(root.get("large").data(), root.get("large").data());
  expect_same({{"w", root.get("ids", {7})}}, {{"w", tensors.at("ids")}});
  EXPECT_EQ(root.get("ids", {7}, {.device = Device{}}).device(), Device{});

  models::Decoder on_cpu = models::load_decoder("examples/tiny-model");
  models::Decoder on_gpu = models::load_decoder("examples/tiny-model", {.device = kGpu});
  expect_same(on_gpu.tensors(), on_cpu.tensors());
  on_cpu.norm.add_one = on_gpu.norm.add_one = true;
  expect_same({{"w", on_gpu.norm.scale()}}, {{"w", on_cpu.norm.scale()}});
}

TEST_F(Cuda, RefusesAMissingDeviceAndTooLargeALoad) {
  expect_error(ErrorCode::Device, {"cuda:99", "no such device"},
               [] { load(mixed(), {.device = {DeviceKind::Cuda, 99}}); });
  const auto huge = std::make_shared<WatchedSource>(
      safetensors_file(
          R"({"w":{"dtype":"U8","shape":[4000000000000],"data_offsets":[0,4000000000000]}})"),
      8 + 77 + 4'000'000'000'000);
  expect_error(ErrorCode::OutOfMemory, {"watched", "4,000,000,000,000 bytes", "cuda:0", "free"},
               [&] { load(huge, {.device = kGpu}); });
}

TEST_F(Cuda, AFailedOrCancelledLoadHoldsNothing) {
  std::vector<std::byte> file;
  save(file, TensorMap{{"w", filled({3000, 1024})}});
  const auto source = std::make_shared<WatchedSource>(
      std::string(reinterpret_cast<const char*>(file.data()), file.size()));
  const Checkpoint checkpoint = open(source);
  const std::stop_source stop;
  expect_error(ErrorCode::Cancelled, {}, [&] {
    checkpoint.load({.device = kGpu,
                     .threads = 3,
                     .progress = [&](const Progress&) { stop.request_stop(); },
                     .stop = stop.get_token()});
  });
  source->before_read = [](std::uint64_t offset) {
    if (offset > 7 * kMebibyte) throw Error(ErrorCode::Io, "a bad sector");
  };
  expect_error(ErrorCode::Io, {"a bad sector"},
               [&] { checkpoint.load({.device = kGpu, .threads = 3}); });
}

TEST_F(StandIn, NoticesASourceThatIsReusedTooEarly) {
  const Tensor target = Tensor::empty(U8, {64}, kGpu);
  QueuedZeros(target).spoil();
  EXPECT_EQ(take_counts().faults, 1);
}

TEST_F(StandIn, FetchesAStridedTensorInFewCopies) {
  const Tensor on_cpu = filled({512, 2048});
  const Tensor on_gpu = on_cpu.to(kGpu);
  const auto views = [](const Tensor& all) {
    return TensorMap{{"turned", all.transpose()}, {"columns", all.slice({{}, {0, 100}})}};
  };
  EXPECT_EQ(take_counts().faults, 0);
  const TensorMap fetched = load(views(on_gpu));
  EXPECT_LT(take_counts().copies, 200) << "each of the 512 rows had a copy of its own";
  expect_same(fetched, views(on_cpu), {});
}

TEST_F(StandIn, ServesSeveralDevicesAtOnce) {
  const TensorMap tensors = mixed();
  const Checkpoint checkpoint = open(tensors);
  std::vector<std::jthread> threads;
  for (const Device device : {kGpu, kSecondGpu, kGpu}) {
    threads.emplace_back([&, device] {
      expect_same(checkpoint.load({.device = device, .threads = 2}), tensors, device);
    });
  }
  const TensorMap spread{{"small.0.weight", Tensor::empty(F32, {1, 64}, kSecondGpu)},
                         {"small.1.weight", Tensor::empty(F32, {2, 64})},
                         {"small.10.weight", Tensor::empty(F32, {11, 64}, kGpu)}};
  {
    const QueuedZeros earlier(spread.at("small.0.weight"));
    checkpoint.load_into(spread, {.device_stream = earlier.stream()});
  }
  for (const auto& [name, tensor] : spread) EXPECT_EQ(bytes_in(tensor), bytes_in(tensors.at(name)));
  expect_same({{"w", spread.at("small.0.weight").to(kGpu)}}, {{"w", tensors.at("small.0.weight")}});
}

TEST_F(StandIn, EachDriverCallMayFail) {
  const TensorMap tensors{{"a", filled({600, 1024})}, {"b", filled({5})}};  // F16 holds these.
  const TensorMap stored{{"a", tensors.at("a").cast(F16)}, {"b", tensors.at("b")}};
  set_machine({.refuses_host_register = true});  // So that the last way of pinning may fail too.
  for (std::int64_t calls = 0;; ++calls) {
    reset_context(kGpu.index);
    fail_after(calls);
    try {
      const TensorMap back = load(load(stored, {.dtype = F32, .device = kGpu, .threads = 2}));
      ASSERT_FALSE(fail_after(-1)) << "the failure of call " << calls << " was lost";
      expect_same(back, tensors, {});
      EXPECT_GT(calls, 15);
      return;
    } catch (const Error& error) {
      ASSERT_TRUE(fail_after(-1));
      EXPECT_EQ(error.code(), ErrorCode::Device) << error.what();
    }
  }
}

}  // namespace loadstone::test::cuda_test
