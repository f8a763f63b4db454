#include <gtest/gtest.h>

#include "support/system.h"

namespace loadstone::test {

void skip_test(std::string_view reason) {
  [&] { GTEST_SKIP() << reason; }();
  // GoogleTest takes this exception to have been reported already.
  throw ::testing::AssertionException({::testing::TestPartResult::kSkip, __FILE__, __LINE__, ""});
}

bool uses_linux_calls() { return std::string_view(LOADSTONE_SYSTEM) == "linux"; }

void require_linux_calls() {
  if (!uses_linux_calls()) skip_test("it tests what only Linux's own calls can do");
}

}  // namespace loadstone::test
