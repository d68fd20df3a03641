// The C API's calls that say what chord serves.
#include "api/structs.hpp"
#include "launch/device.hpp"
#include "launch/workspace.hpp"
#include "served/models.hpp"

const char* chord_format_name(int32_t format) {
  return format >= 0 && format < chord::kFormatCount ? chord::kFormats.at(format).name : nullptr;
}

chord_status chord_describe_format(int32_t number, chord_format* format) {
  return chord::guarded([&] {
    chord::check_range(number, 0, chord::kFormatCount - 1, "format");
    const chord::FormatInfo& info = chord::kFormats.at(number);
    const auto [first, second, third] = info.group_sizes;
    chord::hand_back<chord_format>({.size = 0,
                                    .name = info.name,
                                    .weights = info.weights,
                                    .activations = info.activations(),
                                    .outputs = name_of(output_type(info.rows)),
                                    .scales = info.scales,
                                    .group_sizes = {first, second, third, 0},
                                    .has_zeros = info.has_zeros ? 1 : 0,
                                    .has_global_scale = info.has_global_scale ? 1 : 0,
                                    .reorders_rows = info.reorders_rows ? 1 : 0},
                                   format, "format");
  });
}

chord_status chord_check_model(const chord_model* model, int32_t* format) {
  return chord::guarded([&] {
    const int number = chord::check_model(chord::accept(model, "model"));
    if (format != nullptr) *format = number;
  });
}

chord_status chord_describe_device(chord_device* device) {
  return chord::guarded([&] {
    chord::check_size(device, "device");
    const chord::Device& d = chord::current_device();
    chord::hand_back<chord_device>({0, d.name.c_str(), d.target.arch, d.resolver.has_measurements() ? 1 : 0,
                                    chord::WorkspaceLayout(d.target.sms, 1).partials_offset},
                                   device, "device");
  });
}
