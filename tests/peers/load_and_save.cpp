// load_and_save SOURCE DEST IO [DTYPE]
//
// Loads a checkpoint into memory and saves those tensors, so that a peer can check what `load`
// delivers. `loadstone convert` streams instead, which is another path through the library.

#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "loadstone/loadstone.h"

namespace ls = loadstone;

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 3 && arguments.size() != 4) {
    std::cerr << "usage: load_and_save SOURCE DEST IO [DTYPE]\n";
    return 2;
  }
  ls::LoadOptions options{.io = ls::parse_io_mode(arguments[2])};
  if (arguments.size() == 4) options.dtype = ls::parse_dtype(arguments[3]);
  ls::save(arguments[1], ls::load(arguments[0], options), {.sync = false});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
