// NumPy's format: a magic word, a version, the header's length, a Python dictionary, and the values.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <regex>

#include "base/error.hpp"
#include "trace/array.hpp"

namespace chord {
namespace {

constexpr size_t kMaxHeaderBytes = 4096;

struct Header {
  bool big_endian = false;
  char kind = 0;
  size_t value_bytes = 0;
  bool fortran_order = false;
  std::vector<size_t> shape;
  std::vector<std::string> axes{};
};

std::string_view take(std::string_view& bytes, size_t count) {
  if (count > bytes.size()) refuse("it ends inside its header");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

uint64_t bits_of(std::string_view bytes, bool big_endian) {
  uint64_t bits = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    bits = bits << 8 | static_cast<uint8_t>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  return bits;
}

std::string value_of(const std::string& dictionary, const char* key, const char* pattern,
                     const char* wanted) {
  std::smatch found;
  if (!std::regex_search(dictionary, found, std::regex(fmt::format(R"(['"]{}['"]\s*:\s*{})", key, pattern))))
    refuse("its header's '{}' must be {}", key, wanted);
  return found[1];
}

Header read_header(std::string_view& bytes) {
  if (take(bytes, 6) != "\x93NUMPY") refuse("it does not start as a .npy file does");
  const int version = static_cast<uint8_t>(take(bytes, 2)[0]);
  if (version < 1 || version > 3) refuse("it has .npy version {}, but chord reads 1 to 3", version);
  const size_t length = bits_of(take(bytes, version == 1 ? 2 : 4), false);
  if (length > kMaxHeaderBytes)
    refuse("its header has {} bytes, but the limit is {}", length, kMaxHeaderBytes);
  const std::string dictionary(take(bytes, length));

  const std::string type = value_of(dictionary, "descr", R"(['"]([<>|=](?:[iu][1248]|f[48]))['"])",
                                    "an integer type, float32 or float64");
  Header header{type[0] == '>',
                type[1],
                static_cast<size_t>(type[2] - '0'),
                value_of(dictionary, "fortran_order", "(True|False)", "True or False") == "True",
                {}};
  const std::string shape =
      value_of(dictionary, "shape", R"(\(((?: *\d{1,12} *,){0,2} *\d{1,12} *,? *)\))", "one to three sizes");
  const std::regex number(R"(\d+)");
  for (std::sregex_iterator at(shape.begin(), shape.end(), number), end; at != end; ++at)
    header.shape.push_back(std::stoull(at->str()));
  if (std::smatch axes; std::regex_search(dictionary, axes, std::regex(R"(# axes: (\w+),(\w+),(\w+))")))
    header.axes.assign(axes.begin() + 1, axes.end());
  return header;
}

double number_at(const Header& header, std::string_view data, size_t index) {
  const uint64_t bits =
      bits_of(data.substr(index * header.value_bytes, header.value_bytes), header.big_endian);
  if (header.kind == 'u') return static_cast<double>(bits);
  if (header.kind == 'f')
    return header.value_bytes == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                   : std::bit_cast<double>(bits);
  const size_t unused = 64 - 8 * header.value_bytes;
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

}  // namespace

int32_t whole_number(double value) {
  if (!(std::abs(value) <= INT32_MAX) || value != std::floor(value))
    refuse("it holds {}, which is not a whole number of 32 bits", value);
  return static_cast<int32_t>(value);
}

IntegerArray parse_npy(std::string_view bytes) {
  const Header header = read_header(bytes);
  double count = 1;  // three sizes could overflow an integer
  for (const size_t size : header.shape) count *= static_cast<double>(size);
  if (count * static_cast<double>(header.value_bytes) != static_cast<double>(bytes.size()))
    refuse("its header promises {:.0f} values of {} bytes, but {} bytes follow", count, header.value_bytes,
           bytes.size());
  if (count > kMaxArrayValues) refuse("it has {:.0f} values, but the limit is {}", count, kMaxArrayValues);

  std::array<size_t, kMaxArrayDimensions> sizes{1, 1, 1};
  std::ranges::copy(header.shape, sizes.begin());
  IntegerArray array{header.shape, std::vector<int32_t>(static_cast<size_t>(count)), header.axes};
  for (size_t i = 0; i < array.values.size(); ++i) {
    const size_t stored =
        header.fortran_order
            ? (i % sizes[2] * sizes[1] + i / sizes[2] % sizes[1]) * sizes[0] + i / sizes[2] / sizes[1]
            : i;
    array.values[i] = whole_number(number_at(header, bytes, stored));
  }
  return array;
}

}  // namespace chord
