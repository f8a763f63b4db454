#include <gtest/gtest.h>

#include "io/environment.h"
#include "support/system.h"

namespace loadstone::test {

void skip_test(std::string_view reason) {
  [&] { GTEST_SKIP() << reason; }();
  // GoogleTest takes this exception to have been reported already.
  throw ::testing::AssertionException({::testing::TestPartResult::kSkip, __FILE__, __LINE__, ""});
}

bool uses_linux_calls() { return std::string_view(LOADSTONE_SYSTEM) == "linux"; }

bool is_emulated() { return io::variable({"LOADSTONE_EMULATED"}).has_value(); }

void require_linux_calls() {
  if (!uses_linux_calls()) skip_test("it tests what only Linux's own calls can do");
}

}  // namespace loadstone::test
