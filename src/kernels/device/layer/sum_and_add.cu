#include "device/layer/sum_routes.cuh"

const void* chord::sum_and_add_entry(RowType type) {
  return reinterpret_cast<const void*>(type == RowType::kFp16 ? &sum_routes<RowType::kFp16, true>
                                                              : &sum_routes<RowType::kBf16, true>);
}
