// Turns a checked call and a schedule into a kernel launch.
#pragma once

#include "chord/chord.h"
#include "device/pipeline/params.hpp"
#include "resolver/resolver.hpp"

namespace chord {

/// A call's routing, in the form that all layouts share.
struct RoutedRows {
  RoutingParams routing;
  int input_rows;
  int output_rows;
  int64_t expected_rows;  // local
};

struct GemmCall {
  chord_packed weights;
  const void* x;
  void* out;
  chord_context context;
  const float* row_scales = nullptr;  // as in GemmParams
};

/// The bytes of partial sums that this launch may leave.
size_t partials_bytes(const Schedule& schedule, int64_t output_rows, int device_sms);

/// `partials` is null to take them from the workspace.
void launch(const GemmCall& gemm, const RoutedRows& rows, const Schedule& schedule, const Target& target,
            Link link = Link::kAlone, void* partials = nullptr);

}  // namespace chord
