// An array of whole numbers from a file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace chord {

constexpr size_t kMaxArrayDimensions = 3;
constexpr size_t kMaxArrayValues = size_t{1} << 28;

struct IntegerArray {
  std::vector<size_t> shape;
  std::vector<int32_t> values;      // row-major
  std::vector<std::string> axes{};  // if the file names them
};

/// Versions 1 to 3, in either byte order and either memory order; integers, or floats that are whole. A
/// comment in the header may name the axes.
IntegerArray parse_npy(std::string_view bytes);

/// Nested lists, bare or as the one list in an object.
IntegerArray parse_json_array(std::string_view text);

/// JSON Lines of objects that hold a token's ids in one layer.
bool looks_like_token_lines(std::string_view text);
IntegerArray parse_token_lines(std::string_view text);

/// Of each run of equal tokens that chance does not explain, keeps one. Returns how many it has dropped.
size_t drop_warm_up(IntegerArray& ids);

/// As [steps, layers, width]. Each axis is named steps or tokens, layers, or experts, top_k or routes.
IntegerArray in_trace_order(const IntegerArray& array, const std::vector<std::string>& axes);

/// Refuses a value that is not whole, or that 32 bits do not hold.
int32_t whole_number(double value);

}  // namespace chord
