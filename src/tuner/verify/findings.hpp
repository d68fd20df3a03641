// What `chord verify` found.
#pragma once

#include <string>
#include <vector>

namespace chord {

struct Findings {
  int checks = 0;
  std::vector<std::string> warnings;
  std::vector<std::string> failures;
};

}  // namespace chord
