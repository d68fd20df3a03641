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
  std::vector<int32_t> values;  // row-major
};

/// Versions 1 to 3, in either byte order and either memory order; integers, or floats that are whole.
IntegerArray parse_npy(std::string_view bytes);

/// Nested lists, bare or as the one list in an object.
IntegerArray parse_json_array(std::string_view text);

/// As [steps, layers, width]. Each axis is named steps or tokens, layers, or experts or top_k.
IntegerArray in_trace_order(const IntegerArray& array, const std::vector<std::string>& axes);

/// Refuses a value that is not whole, or that 32 bits do not hold.
int32_t whole_number(double value);

}  // namespace chord
