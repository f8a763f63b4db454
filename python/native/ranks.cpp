#include <nanobind/stl/map.h>

#include "binding.h"

namespace loadstone::python {
namespace {

/// Calls Python from the library. The text of an exception goes to other ranks, so it becomes an
/// `Error` with no traceback.
template <class Work>
auto with_gil_as_error(Work work, std::exception_ptr* raised = nullptr) {
  const Gil gil;
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (raised != nullptr) *raised = std::current_exception();
    throw Error(ErrorCode::InvalidArgument, nb::cast<std::string>(nb::str(error.value())));
  }
}

RankTensors to_rank_tensors(const nb::object& given) {
  using Cuts = std::vector<std::tuple<int, int, int, int>>;
  RankTensors tensors{nb::cast<Checkpoint>(given[0])};
  for (const auto& [name, fields] :
       nb::cast<std::map<std::string, std::pair<Shape, Cuts>>>(given[1])) {
    DistributedShape& shape = tensors.distributed[name] = {fields.first};
    for (const auto& [axis, rank, ranks, split] : fields.second)
      shape.cuts.push_back({axis, rank, ranks, split});
  }
  return tensors;
}

/// `ranks` has the fields of a `RankGroup`.
void save_jointly(const nb::bytes& path, nb::handle get_tensors, const nb::tuple& ranks,
                  nb::handle given) {
  const std::string destination(path.c_str(), path.size());
  const SaveOptions options = save_options(given);
  const RankGroup group{
      nb::cast<int>(ranks[0]), nb::cast<int>(ranks[1]),
      [&](int to, std::string_view message) {
        with_gil_as_error([&] { call(ranks[2], to, nb::bytes(message.data(), message.size())); });
      },
      [&](int from) {
        return with_gil_as_error([&] {
          const auto message = nb::cast<nb::bytes>(call(ranks[3], from));
          return std::string(message.c_str(), message.size());
        });
      }};
  std::exception_ptr raised;
  const auto get = [&] {
    return with_gil_as_error([&] { return to_rank_tensors(call(get_tensors)); }, &raised);
  };
  try {
    without_gil([&] { save_from_ranks(destination, get, group, options); }, stop_check_in(given));
  } catch (const Error&) {
    if (raised) std::rethrow_exception(raised);
    throw;
  }
}

}  // namespace

void bind_ranks(nb::module_& module) { module.def("save_from_ranks", save_jointly); }

}  // namespace loadstone::python
