// The sum that table entries time. It is compiled alone for each CHORD_ROWS, so that its machine code can be
// hashed.
#include "device/layer/sum_routes.cuh"

namespace chord {

template <>
const void* sum_routes_entry<RowType::CHORD_ROWS>() {
  return reinterpret_cast<const void*>(&sum_routes<RowType::CHORD_ROWS, false>);
}

}  // namespace chord
