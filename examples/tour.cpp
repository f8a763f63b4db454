// A tour of the C++ API: load, list, stream, convert, and look at values.
//
//   tour MODEL OUTPUT.safetensors      MODEL has the tensor names of Qwen or Llama

#include <loadstone/loadstone.h>

#include <cmath>
#include <exception>
#include <iostream>

namespace ls = loadstone;

namespace {

void tour(const char* model, const char* output) {
  // Everything at once, converted as it is read. There are also .io, .threads and .progress.
  ls::TensorMap weights = ls::load(model, {.dtype = ls::DType::F32});
  std::cout << "loaded " << weights.size() << " tensors as F32\n";

  // Opening reads headers only. It takes a file, a folder, an index, bytes, or a list of them.
  ls::Checkpoint checkpoint = ls::open(model);
  for (const ls::TensorInfo& info : checkpoint.infos()) {
    std::cout << info.name << ' ' << info.dtype_name() << ' ' << ls::to_string(info.shape) << '\n';
  }

  // A stream is lazy, with bounded read-ahead, so leaving it early saves the rest of the work.
  for (auto [name, tensor] : checkpoint.stream()) {  // NOLINT(performance-for-range-copy)
    if (tensor.rank() != 1) continue;
    std::cout << "the first vector is " << name << '\n';
    break;
  }

  // A view costs nothing until it is delivered. This one streams from file to file.
  ls::save(output, checkpoint.cast(ls::DType::F16));
  std::cout << "saved " << ls::open(output).size() << " tensors as F16\n";

  // A scope asks for weights by name and shape, and remembers what has been asked for.
  ls::Scope root(checkpoint, {.dtype = ls::DType::F32});
  ls::Scope attention = root / "model" / "layers" / 0 / "self_attn";
  ls::Tensor q = attention.get("q_proj.weight", {ls::kAnyLength, ls::kAnyLength});
  try {
    attention.check_all_used();
  } catch (const ls::Error& error) {
    std::cout << error.what() << '\n';
  }

  // values<T>() is a standard range, over any strides and from any dtype.
  double squares = 0;
  for (float x : q.transpose(0, 1).values<float>()) squares += x * x;
  std::cout << "the norm of the first q_proj is " << std::sqrt(squares) << '\n';

  // A tensor's memory goes back to the system with its last copy.
  weights.clear();
  ls::MemoryStats now = ls::memory();
  std::cout << now.active << " bytes are in use, and the peak was " << now.peak << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: tour MODEL OUTPUT.safetensors\n";
    return 2;
  }
  try {
    tour(argv[1], argv[2]);
  } catch (const std::exception& error) {  // The library throws ls::Error, which adds a code.
    std::cerr << error.what() << '\n';
    return 1;
  }
}
