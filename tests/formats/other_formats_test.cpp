// npy, npz, GGUF and ONNX, where no peer is needed. tests/peers checks them against their owners.

#include <random>
#include <sstream>

#include "formats/samples.h"
#include "formats/zip/writer.h"
#include "io/memory_io.h"
#include "support/watch.h"

namespace loadstone::test {
namespace other_formats_test {

using namespace std::string_literals;
using enum ErrorCode;

/// Deflate shrinks it to about half, and as integers or floats its values are all finite.
std::string noise(std::size_t size) {
  std::minstd_rand random(static_cast<unsigned>(size));
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(0x30 + random() % 16);
  return bytes;
}

std::string saved(const Input& input, const SaveOptions& options) {
  std::vector<std::byte> bytes;
  save(bytes, open(input), options);
  return to_text(bytes);
}

struct Kind {
  const char* name;
  const char* format;
  bool compress = false;
};

class EachFormat : public testing::TestWithParam<Kind> {
 protected:
  static TensorMap sample(std::int64_t rows) {
    TensorMap tensors{{"arr_0", tensor_of(DType::F32, {rows, 3}, noise(12 * rows))}};
    if (GetParam().format == "npy"s) return tensors;
    tensors["b"] = tensor_of(DType::I8, {5}, "bytes");
    tensors["empty"] = tensor_of(DType::F16, {0, 2}, "");
    tensors["scalar"] = tensor_of(DType::I64, {}, "12345678");
    return tensors;
  }

  SaveOptions options{.format = GetParam().format, .compress = GetParam().compress};
};

TEST_P(EachFormat, RoundTripsThroughBytesAndStreamsWithTheSameBytesOnAnyThreads) {
  const TensorMap tensors = sample(100'000);
  options.threads = 1;
  const std::string file = saved(tensors, options);
  const Checkpoint opened = open(to_bytes(file), {.verify_checksums = true});
  EXPECT_EQ(opened.format(), options.format);
  EXPECT_TRUE(loaded(opened) == model_of(tensors));
  for (const auto& [name, tensor] : tensors) {
    EXPECT_TRUE(opened.info(name).dtype == tensor.dtype()) << name;
    EXPECT_EQ(opened.info(name).shape, tensor.shape());
  }
  options.threads = 3;
  EXPECT_TRUE(saved(opened, options) == file);

  std::stringstream stream;
  save(stream, tensors, options);
  EXPECT_TRUE(loaded(open(stream, {.verify_checksums = true})) == model_of(tensors));
}

TEST_P(EachFormat, AWriterTakesTensorsInAnyOrder) {
  const TensorMap tensors = sample(7);
  const TempFolder folder;
  options.sync = false;
  Names names = open(tensors).names();
  do {
    Writer writer(folder / "file", open(tensors), options);
    for (const std::string& name : names) writer.write(name, tensors.at(name));
    writer.commit();
    EXPECT_EQ(loaded(folder / "file"), model_of(tensors));
  } while (std::ranges::next_permutation(names).found);
}

TEST_P(EachFormat, WhatIsStoredIsMappedWithoutACopy) {
  const TensorMap tensors = sample(50'000);
  const TempFolder folder;
  save(folder / "file", tensors, options);
  const TensorMap mapped = load(folder / "file", {.io = IoMode::Map});
  EXPECT_EQ(memory().mapped >= tensors.at("arr_0").bytes(), !options.compress);
  EXPECT_TRUE(model_of(mapped) == model_of(tensors));
}

/// Calls `check` with what each damaged copy of `file` loads as, unless it gives an `Error` or a
/// warning. Any other exception fails the test.
void damage(const std::string& file, const std::function<void(const Model&, bool is_cut)>& check) {
  const auto attempt = [&](const std::string& damaged) {
    try {
      const Checkpoint opened = open(to_bytes(damaged));
      const Model model = loaded(opened);
      if (opened.warnings().empty()) check(model, damaged.size() < file.size());
    } catch (const Error& error) {
      EXPECT_FALSE(error.code() == InvalidArgument || error.code() == OutOfMemory) << error.what();
    }
  };
  for (std::size_t at = 0; at < file.size(); ++at) {
    SCOPED_TRACE(fmt::format("byte {}", at));
    attempt(file.substr(0, at));
    for (const int flipped : {0x01, 0x40, 0xFF}) {
      std::string altered = file;
      altered[at] = static_cast<char>(altered[at] ^ flipped);
      attempt(altered);
    }
  }
}

TEST_P(EachFormat, DamageGivesAnErrorOrACheckpointThatLoads) {
  const TensorMap tensors = sample(2);
  using List = MetadataValue::List;
  options.metadata = {{"general.alignment", 8U}, {"lists", List{List{"a", "b"}, List{1.5}}}};
  damage(saved(tensors, options), [&](const Model& model, bool is_cut) {
    // Only an npz has the checks to notice every change.
    if (is_cut || options.format == "npz") {
      EXPECT_EQ(model, model_of(tensors));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, EachFormat,
                         testing::Values(Kind{"Npy", "npy"}, Kind{"Npz", "npz"},
                                         Kind{"DeflatedNpz", "npz", true}, Kind{"Gguf", "gguf"}),
                         [](const auto& test) { return test.param.name; });

TEST(Names, OneThatCouldNotBeOpenedAgainIsNotWritten) {
  for (const char* format : {"npz", "gguf"}) {
    for (const std::string& name : {"a\xFF"s, "a\0b"s}) {
      const TensorMap tensors{{name, tensor_of(DType::I8, {1}, "x")}};
      expect_error(Unsupported, {"rename it"}, [&] { saved(tensors, {.format = format}); });
    }
  }
}

/// A protobuf field that holds bytes.
std::string field(int number, const std::string& content) {
  std::string bytes(1, static_cast<char>(number << 3 | 2));
  std::size_t size = content.size();
  for (; size >= 0x80; size >>= 7U) bytes += static_cast<char>(size | 0x80U);
  return bytes + static_cast<char>(size) + content;
}

std::string in_subgraph(const std::string& graph) {
  return field(1, field(2, "y") + field(4, "If") + field(5, field(1, "g") + field(6, graph)));
}

std::string onnx_file(const std::string& graph) { return "\x08\x09" + field(7, graph); }

TEST(Onnx, DamageGivesAnErrorOrACheckpointThatLoads) {
  const std::string raw_u8 = "\x08\x03\x10\x02" + field(8, "raw") + field(9, "abc");
  const std::string typed_i16 = "\x08\x02\x10\x05" + field(5, "\x01\x82\x01") + field(8, "typed");
  const std::string constant =
      field(2, "c") + field(4, "Constant") + field(5, field(1, "value_floats") + field(7, "1234"));
  const std::string file =
      onnx_file(field(5, raw_u8) + field(1, constant) + in_subgraph(field(5, typed_i16)));
  EXPECT_EQ(loaded(to_bytes(file)),
            (Model{{"raw", "abc"}, {"c", "1234"}, {"typed", raw<std::int16_t>({1, 130})}}));
  damage(file, [](const Model& /*model*/, bool is_cut) { EXPECT_FALSE(is_cut); });
}

TEST(Onnx, ExternalDataNeedsAPath) {
  const std::string tensor = "\x10\x01\x70\x01" + field(13, field(1, "location") + field(2, "w"));
  expect_error(Unsupported, {"\"w\"", "by its path"},
               [&] { open(to_bytes(onnx_file(field(5, tensor)))); });
}

TEST(Limits, NestingAndMetadataAreBounded) {
  std::string graph;
  MetadataValue nested = 1;
  for (int depth = 0; depth < 129; ++depth) {
    graph = in_subgraph(graph);
    nested = MetadataValue::List(1, nested);
  }
  const std::string gguf =
      saved(TensorMap{}, {.metadata = Metadata{{"k", nested}}, .format = "gguf"});
  for (const std::string& file : {onnx_file(graph), gguf}) {
    EXPECT_NO_THROW(open(to_bytes(file), {.limits = {.nesting = 129}}));
    expect_error(LimitExceeded, {"nesting"}, [&] { open(to_bytes(file)); });
    expect_error(LimitExceeded, {"metadata_bytes"},
                 [&] { open(to_bytes(file), {.limits = {.metadata_bytes = 99, .nesting = 129}}); });
  }
}

/// An npz whose member `a` has these F32 values, which are in Fortran's order if `fortran`.
std::string deflated_npz(const Shape& shape, bool fortran, const std::string& values) {
  const std::string text = fmt::format("{{'descr': '<f4', 'fortran_order': {}, 'shape': ({}, {})}}",
                                       fortran ? "True" : "False", shape[0], shape[1]);
  const std::string npy = "\x93NUMPY\x02\0"s +
                          raw<std::uint32_t>({static_cast<std::uint32_t>(text.size())}) + text +
                          values;
  std::vector<std::byte> bytes;
  const std::shared_ptr<Sink> sink = io::vector_sink(bytes);
  formats::zip::Writer archive(*sink, true, 2);
  archive.begin_member("a.npy", npy.size());
  archive.write(npy);
  archive.finish();
  sink->commit();
  return to_text(bytes);
}

/// The bytes of the checkpoint's one tensor, by each way of delivering it.
std::string deliver(const Checkpoint& view, const std::string& how) {
  const LoadOptions options{.threads = 4};
  if (how == "load") return model_of(view.load(options)).at("a");
  if (how == "stream") return model_of({{"a", view.stream(options).next()->tensor}}).at("a");
  std::string bytes;
  for (const Chunk& chunk : view.chunks(options)) bytes += to_text(chunk.bytes);
  return bytes;
}

TEST(Deflated, ALargeMemberIsInflatedOnceWhateverIsAskedOfIt) {
  constexpr std::int64_t kRows = 1100;
  constexpr std::int64_t kColumns = 1001;
  using View = std::function<Checkpoint(const Checkpoint&)>;
  const std::map<std::string, View> views{
      {"whole", [](const Checkpoint& all) { return all; }},
      {"cast", [](const Checkpoint& all) { return all.cast(DType::F64); }},
      {"slice", [](const Checkpoint& all) { return all.slice("a", {{3, {}, 2}, {5, 900}}); }},
      {"transpose", [](const Checkpoint& all) { return all.transpose("a"); }},
      {"all three",
       [](const Checkpoint& all) {
         return all.transpose("a").slice("a", {{1, -1}, {0, {}, 3}}).cast(DType::BF16);
       }},
  };
  const std::string values = noise(4 * kRows * kColumns);
  for (const bool fortran : {false, true}) {
    const Tensor tensor = fortran ? tensor_of(DType::F32, {kColumns, kRows}, values).transpose()
                                  : tensor_of(DType::F32, {kRows, kColumns}, values);
    const auto source =
        std::make_shared<WatchedSource>(deflated_npz(tensor.shape(), fortran, values));
    for (const auto& [name, view] : views) {
      const std::string expected = deliver(view(open(TensorMap{{"a", tensor}})), "load");
      for (const char* how : {"load", "stream", "chunks"}) {
        SCOPED_TRACE(fmt::format("{} by {}{}", name, how, fortran ? ", in Fortran's order" : ""));
        source->bytes_read = 0;
        EXPECT_TRUE(deliver(view(open(source)), how) == expected);
        EXPECT_LT(source->bytes_read, source->size() * 3 / 2);
      }
    }
  }
}

}  // namespace other_formats_test
}  // namespace loadstone::test
