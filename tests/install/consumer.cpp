// Loads a model, uses the parts of the library that bring in each of its dependencies, and catches
// an exception across the library's boundary.

#include <loadstone/loadstone.h>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <iostream>
#include <vector>

namespace ls = loadstone;

namespace {

bool loads_as_a_model(const ls::Checkpoint& model) {
  const ls::models::Decoder decoder = ls::models::load_decoder(model);
  return decoder.layers.size() == 2 && decoder.tensors().size() == model.infos().size();
}

bool survives_a_round_trip(const ls::Checkpoint& model) {
  const std::vector<ls::RenameRule> rules{{.pattern = "^model\\.", .replacement = ""}};
  std::vector<std::byte> file;
  ls::save(file, model.rename(rules).cast(ls::DType::F32));
  return std::ranges::equal(ls::load(file).at("norm.weight").values<float>(),
                            model.load("model.norm.weight").values<float>());
}

bool reports_a_missing_tensor(const ls::Checkpoint& model) {
  try {
    model.load("absent");
  } catch (const ls::Error& error) {
    return error.code() == ls::ErrorCode::TensorNotFound;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    const ls::Checkpoint model = ls::open(argv[1]);
    const bool works =
        loads_as_a_model(model) && survives_a_round_trip(model) && reports_a_missing_tensor(model);
    std::cout << "loadstone " << ls::version() << (works ? " works\n" : " gave a wrong result\n");
    return works ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
