// The block's kernel for each format of this build that has 16-bit rows.
#include <utility>

#include "device/block/kernel.cuh"
#include "device/gemm/instances.hpp"

namespace chord::block {
namespace {

template <size_t... kSet>
const void* entry_among(int format, std::index_sequence<kSet...> /*sets*/) {
  const void* entry = nullptr;
  const auto offer = [&](auto number) {
    using Format = FormatAt<decltype(number)::value>;
    if constexpr (value_bytes(Format::kInfo.rows) == 2) {
      if (number == format) entry = reinterpret_cast<const void*>(&moe_block<Format>);
    }
  };
  (offer(std::integral_constant<int, kKernelSets[kSet].format>{}), ...);
  return entry;
}

}  // namespace

const void* entry_of(int format) {
  return entry_among(format, std::make_index_sequence<kKernelSets.size()>{});
}

}  // namespace chord::block
