#include "tables/diff.hpp"

#include <iostream>

#include "commands.hpp"

namespace chord::cli {

Action diff_command(CLI::App& command) {
  const auto paths = std::make_shared<std::pair<std::string, std::string>>();
  command.add_option("old", paths->first, "A table, such as tables/sm90.json")->required();
  command.add_option("new", paths->second, "Another of the same architecture")->required();
  return [paths] {
    std::cout << diff_tables(read_table_file(paths->first), read_table_file(paths->second));
    return kSuccess;
  };
}

}  // namespace chord::cli
