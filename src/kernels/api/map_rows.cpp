#include "device/rows/map_rows.hpp"

#include <algorithm>

#include "api/buffers.hpp"
#include "api/structs.hpp"
#include "launch/device.hpp"
#include "served/activation.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

void map_rows(const chord_row_args& map, chord_stream stream) {
  check_range(map.rows, 0, CHORD_MAX_ROWS, "rows");
  check_range(map.out_rows, map.scatter != nullptr ? 0 : map.rows, CHORD_MAX_ROWS, "out_rows");
  check_multiple(map.width, 8, CHORD_MAX_DIMENSION, "width");
  check_activation(map.activation, map.silu_mul != 0);
  if (map.interleaved != 0 && map.silu_mul == 0) refuse("only rows with a gate can be interleaved");
  if (map.rows == 0 || map.out_rows == 0) return;
  if (map.scatter != nullptr) check_range(map.copies, 1, CHORD_MAX_TOP_K, "copies");
  if (map.masked_m != nullptr) check_mask(map.rows, map.max_m);

  const Buffer x{map.x, 16, "x", 2 * map.rows * map.width * (map.silu_mul != 0 ? 2 : 1)};
  const Buffer out{map.out, 16, "out", 2 * map.out_rows * map.width};
  const std::initializer_list<Buffer> optionals{
      {map.scatter, 4, "scatter", 4 * map.rows * map.copies},
      {map.masked_m, 4, "masked_m", 4 * map.rows / std::max(map.max_m, 1)},
      {map.valid_rows, 8, "valid_rows", 8}};
  check_pointers({x, out});
  check_apart(out, {x});
  check_apart(out, optionals);
  const Device& device = current_device();
  check_residence({x, out}, device.ordinal);
  for (const Buffer& optional : optionals) {
    if (optional.pointer == nullptr) continue;
    check_pointers({optional});
    check_residence({optional}, device.ordinal);
  }
  launch_map_rows(map, is_plain(map.activation) && map.interleaved == 0, device.target.sms, stream);
  check_cuda(cudaGetLastError(), "launching the row map");
}

}  // namespace
}  // namespace chord

chord_status chord_run_rows(const chord_row_args* args, chord_stream stream) {
  return chord::guarded([&] { chord::map_rows(chord::accept(args, "args"), stream); });
}
