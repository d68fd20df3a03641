#include "launch/loading.hpp"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "device/block/params.hpp"
#include "device/layer/kernels.hpp"
#include "device/rows/quantize_rows.hpp"
#include "resolver/schedule.hpp"

namespace chord {
namespace {

template <int kSet, int kVariant>
const void* entry_if_compiled() {
  constexpr auto runs = [](int arch) { return runs_on(kVariants[kVariant], kKernelSets[kSet].format, arch); };
  if constexpr (std::ranges::any_of(kBuiltArchs, runs)) return kernel_entry<kSet, kVariant>();
  return nullptr;
}

void load(const void* entry) {
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, entry), "loading the kernels");
}

template <size_t... kIndex>
const void* entry_at(size_t index, std::index_sequence<kIndex...> /*indices*/) {
  static const std::array entries{
      entry_if_compiled<kIndex / kVariants.size(), kIndex % kVariants.size()>()...};
  return entries.at(index);
}

}  // namespace

const void* entry_point(int kernel_set, const Variant& variant) {
  return entry_at(kernel_set * kVariants.size() + (&variant - kVariants.data()),
                  std::make_index_sequence<kKernelSets.size() * kVariants.size()>{});
}

void load_kernel_set(int kernel_set, int arch) {
  const int format = kKernelSets.at(kernel_set).format;
  check_format_runs_on(format, arch);
  const RowType rows = kFormats.at(format).rows;
  for (const bool with_more : {false, true}) {
    load(sum_entry(output_type(rows), with_more));
    if (rows == RowType::kFp8) load(quantize_rows_entry(with_more, kFormats.at(format).reorders_rows));
  }
  const auto allow_all_shared_memory = [&](const void* entry) {
    check_cuda(
        cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes_limit(arch, 1)),
        "loading the kernels");
  };
  for (const Variant& variant : kVariants) {
    if (runs_on(variant, format, arch)) allow_all_shared_memory(entry_point(kernel_set, variant));
  }
  if (rows == RowType::kFp8) return;
  allow_all_shared_memory(block::entry_of(format));
  load(adapt_entry(rows));
}

void load_kernel_set_once(int kernel_set, int arch) {
  int device = 0;
  check_cuda(cudaGetDevice(&device), "loading the kernels");
  static std::mutex mutex;
  static std::set<std::pair<int, int>> loaded;
  const std::lock_guard lock(mutex);
  if (loaded.contains({device, kernel_set})) return;
  load_kernel_set(kernel_set, arch);
  loaded.emplace(device, kernel_set);
}

void load_kernels(int arch) {
  load_kernel_set(0, arch);
  load(sort_routes_entry());
  for (int experts = 32; experts <= CHORD_MAX_EXPERTS; experts += 32) load(choose_experts_entry(experts));
}

}  // namespace chord
