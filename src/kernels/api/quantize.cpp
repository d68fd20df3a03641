// The C API's call that makes FP8 rows.

#include "api/buffers.hpp"
#include "api/structs.hpp"
#include "launch/device.hpp"
#include "launch/quantize_launch.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

void quantize(const chord_quantize_args& a, chord_stream stream) {
  check_range(a.rows, 0, CHORD_MAX_ROWS, "rows");
  check_multiple(a.width, a.reorders != 0 ? packed::kStepK : 8, CHORD_MAX_DIMENSION, "width");
  if (a.rows == 0) return;
  if (a.masked_m != nullptr) check_mask(a.rows, a.max_m);

  const int64_t values = a.rows * a.width;
  const Buffer out{a.out, 16, "out", values};
  const Buffer out_scale{a.out_scale, 4, "out_scale", 4 * a.rows};
  const std::initializer_list<Buffer> inputs{
      {a.x, 16, "x", a.x_scale != nullptr ? values : 2 * values},
      {a.x_scale, 4, "x_scale", 4 * a.rows * ceil_div(a.width, QuantizeParams::kGroup), true},
      {a.masked_m, 4, "masked_m", 4 * a.rows / std::max(a.max_m, 1), true},
      {a.valid_rows, 8, "valid_rows", 8, true}};
  check_pointers(inputs);
  check_pointers({out, out_scale});
  check_apart(out, inputs);
  check_apart(out_scale, inputs);
  check_apart(out, {out_scale});
  const Device& device = current_device();
  check_residence(inputs, device.ordinal);
  check_residence({out, out_scale}, device.ordinal);
  launch_quantize({a.x, a.x_scale, a.out, a.out_scale, a.masked_m, a.valid_rows, static_cast<int>(a.rows),
                   a.width, a.max_m},
                  a.reorders != 0, device.target.sms, stream, false);
}

}  // namespace

}  // namespace chord

chord_status chord_quantize_rows(const chord_quantize_args* args, chord_stream stream) {
  return chord::guarded([&] { chord::quantize(chord::accept(args, "args"), stream); });
}
