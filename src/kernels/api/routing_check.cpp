#include "api/routing_check.hpp"

#include <vector>

#include "base/error.hpp"

namespace chord {
namespace {

template <class T>
std::vector<T> fetch(const CopyToHost& copy, const void* from, int count) {
  std::vector<T> values(count);
  copy(values.data(), from, values.size() * sizeof(T));
  return values;
}

template <class T>
void check_values(const std::vector<T>& values, int64_t low, int64_t high, const char* name) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] < low || values[i] > high) {
      refuse("{}[{}] is {}, but must be from {} to {}", name, i, values[i], low, high);
    }
  }
}

void check_indexed(const RoutingParams& r, int experts, const CopyToHost& copy) {
  const auto used = fetch<int32_t>(copy, r.used_slots, 1);
  check_values(used, 0, r.slots, "num_tokens_padded");
  check_values(fetch<int32_t>(copy, r.labels, r.slots_per_label.divide_up(used[0])), -1, experts - 1,
               "expert_ids");
  check_values(fetch<int32_t>(copy, r.sorted_ids, used[0]), 0, INT32_MAX, "sorted_ids");
}

template <class Offset>
void check_offsets(const RoutingParams& r, int experts, const CopyToHost& copy) {
  const auto offsets = fetch<Offset>(copy, r.bounds, experts + 1);
  check_values(offsets, 0, r.slots, "offsets");
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (offsets[i] < offsets[i - 1])
      refuse("offsets[{}] is {}, below the {} before it", i, offsets[i], offsets[i - 1]);
  }
}

}  // namespace

void check_routing(const RoutedRows& rows, int experts, const CopyToHost& copy) {
  const RoutingParams& r = rows.routing;
  switch (r.kind) {
    case RoutingParams::Kind::kLabels:
      if (r.sorted_ids != nullptr) return check_indexed(r, experts, copy);
      return check_values(fetch<int32_t>(copy, r.labels, r.label_count), -1, experts - 1, "m_indices");
    case RoutingParams::Kind::kOffsets32:
      return check_offsets<int32_t>(r, experts, copy);
    case RoutingParams::Kind::kOffsets64:
      return check_offsets<int64_t>(r, experts, copy);
    case RoutingParams::Kind::kCounts:
      return check_values(fetch<int32_t>(copy, r.bounds, experts), 0, r.max_m, "masked_m");
    case RoutingParams::Kind::kChoices:
      return;  // every id has a meaning
  }
}

CopyToHost copy_after(cudaStream_t stream) {
  cudaStreamCaptureStatus capture{};
  check_cuda(cudaStreamIsCapturing(stream, &capture), "querying the stream");
  if (capture != cudaStreamCaptureStatusNone)
    refuse("options.check_routing synchronises, so it cannot be captured");
  return [stream](void* to, const void* from, size_t bytes) {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream), "reading the routing");
    check_cuda(cudaStreamSynchronize(stream), "reading the routing");
  };
}

}  // namespace chord
