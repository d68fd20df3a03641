// The C API's GEMM calls: check the arguments, resolve a schedule, launch.
#include <algorithm>

#include "api/buffers.hpp"
#include "api/routing_check.hpp"
#include "api/structs.hpp"
#include "launch/device.hpp"
#include "launch/gemm_launch.hpp"
#include "launch/workspace.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

using Kind = RoutingParams::Kind;

void check_gemm(const GemmCall& gemm) {
  check_weights(gemm.weights);
  check_takes_row_scales(gemm.weights, gemm.row_scales);
  check_range(gemm.context.sm_limit, 0, INT32_MAX, "context.sm_limit");
}

void check_and_launch(const GemmCall& gemm, chord_layout layout, const RoutedRows& rows,
                      std::initializer_list<Buffer> routing) {
  if (rows.output_rows == 0) return;
  const chord_packed& weights = gemm.weights;
  check_matrix(rows.input_rows, weights.k, "x");
  check_matrix(rows.output_rows, output_columns(weights), "out");
  const Buffer data{weights.data, 16, "weights.data", packed_bytes(weights)};
  const Buffer x{gemm.x, 16, "x", int64_t{value_bytes(row_type(weights))} * rows.input_rows * weights.k};
  const Buffer x_scale{gemm.row_scales, 4, "x_scale", int64_t{4} * rows.input_rows,
                       row_type(weights) != RowType::kFp8};
  const Buffer out{gemm.out, 16, "out", int64_t{2} * rows.output_rows * output_columns(weights)};
  Buffer workspace{gemm.context.workspace, 16, "workspace", 0};
  check_pointers({data, x, x_scale, out, workspace});
  check_pointers(routing);
  check_apart(out, {data, x, x_scale});
  check_apart(out, routing);

  const Device& device = current_device();
  const int sms = device.target.sms;
  if (gemm.context.trust_pointers == 0) {
    check_residence({data, x, x_scale, out, workspace}, device.ordinal);
    check_residence(routing, device.ordinal);
  }
  const bool allocates = gemm.context.allocate != nullptr;
  const WorkspaceLayout parts(sms, rows.output_rows);
  const size_t needed = allocates ? parts.partials_offset : parts.bytes;
  if (gemm.context.workspace_bytes < needed) {
    refuse("workspace_bytes is {}, but {} output rows need {}", gemm.context.workspace_bytes,
           rows.output_rows, needed);
  }
  workspace.bytes = static_cast<int64_t>(needed);
  check_apart(workspace, {data, x, x_scale, out});
  check_apart(workspace, routing);
  if (gemm.context.check_routing != 0) check_routing(rows, weights.experts, copy_after(gemm.context.stream));

  const Options options = Options::of(gemm.context, gemm.context.schedule);
  const Schedule schedule =
      device.resolver.resolve(problem_of(layout, weights), rows.expected_rows, options).schedule;
  const size_t partials = allocates ? partials_bytes(schedule, rows.output_rows, sms) : 0;
  launch(gemm, rows, schedule, device.target, Link::kAlone,
         partials > 0 ? borrow(gemm.context, partials) : nullptr);
}

void run_gemm(const GemmCall& gemm, const chord_indexed_routing& in) {
  check_gemm(gemm);
  const int rows = checked_routes(in.tokens, in.top_k);
  if (rows == 0) return;
  check_multiple(in.block_size, kRowGroup, CHORD_MAX_ALIGNER_BLOCK, "block_size");
  check_range(in.sorted_ids_count, 1, CHORD_MAX_ROWS, "sorted_ids_count");
  check_range(in.expert_ids_count, 1, CHORD_MAX_ROWS, "expert_ids_count");
  RoutingParams r{};
  r.kind = Kind::kLabels;
  r.slots = static_cast<int>(std::min(in.sorted_ids_count, in.expert_ids_count * in.block_size));
  r.labels = in.expert_ids;
  r.label_count = ceil_div(r.slots, in.block_size);
  r.slots_per_label = Divisor::of(in.block_size);
  r.sorted_ids = in.sorted_ids;
  r.used_slots = in.num_tokens_padded;
  r.top_k = Divisor::of(in.top_k);
  r.gathers = r.scatters = true;
  check_and_launch(gemm, CHORD_LAYOUT_INDEXED,
                   {r, static_cast<int>(in.tokens), rows, hint_or(in.expected_rows, rows)},
                   {{in.sorted_ids, 4, "sorted_ids", int64_t{4} * r.slots},
                    {in.expert_ids, 4, "expert_ids", int64_t{4} * r.label_count},
                    {in.num_tokens_padded, 4, "num_tokens_padded", 4}});
}

void run_gemm(const GemmCall& gemm, const chord_contiguous_routing& in) {
  check_gemm(gemm);
  check_range(in.rows, 0, CHORD_MAX_ROWS, "rows");
  if (in.rows == 0) return;
  const std::initializer_list<const void*> arrays{in.m_indices, in.offsets32, in.offsets64};
  if (std::ranges::count(arrays, nullptr) != 2)
    refuse("give exactly one of m_indices, offsets32 and offsets64");
  RoutingParams r{};
  r.slots = static_cast<int>(in.rows);
  Buffer buffer{};
  if (in.m_indices != nullptr) {
    r.kind = Kind::kLabels;
    r.labels = in.m_indices;
    r.label_count = r.slots;
    buffer = {in.m_indices, 4, "m_indices", 4 * in.rows};
  } else {
    r.kind = in.offsets32 != nullptr ? Kind::kOffsets32 : Kind::kOffsets64;
    const int64_t count = gemm.weights.experts + 1;
    buffer = in.offsets32 != nullptr ? Buffer{in.offsets32, 4, "offsets32", 4 * count}
                                     : Buffer{in.offsets64, 8, "offsets64", 8 * count};
    r.bounds = buffer.pointer;
  }
  check_and_launch(gemm, CHORD_LAYOUT_CONTIGUOUS, {r, r.slots, r.slots, hint_or(in.expected_rows, in.rows)},
                   {buffer});
}

void run_gemm(const GemmCall& gemm, const chord_masked_routing& in) {
  check_gemm(gemm);
  const int experts = gemm.weights.experts;
  check_range(in.max_m, 0, CHORD_MAX_ROWS / experts, "max_m");
  RoutingParams r{};
  r.kind = Kind::kCounts;
  r.max_m = static_cast<int>(in.max_m);
  r.slots = experts * r.max_m;
  r.bounds = in.masked_m;
  check_and_launch(gemm, CHORD_LAYOUT_MASKED,
                   {r, r.slots, r.slots, experts * hint_or(in.expected_m, in.max_m)},
                   {{in.masked_m, 4, "masked_m", int64_t{4} * experts}});
}

}  // namespace
}  // namespace chord

using chord::accept;
using chord::guarded;
using chord::require;

chord_status chord_run_gemm(const chord_packed* weights, const chord_gemm_args* args,
                            const chord_context* context) {
  return guarded([&] {
    const chord_gemm_args a = accept(args, "args");
    const chord::GemmCall gemm{accept(weights, "weights"), a.x, a.out, accept(context, "context"), a.x_scale};
    if (std::ranges::count(std::initializer_list<const void*>{a.indexed, a.contiguous, a.masked}, nullptr) !=
        2)
      chord::refuse("give exactly one of indexed, contiguous and masked");
    chord::check_row_order(gemm.weights, a.x_reordered);
    if (a.indexed != nullptr) chord::run_gemm(gemm, *a.indexed);
    if (a.contiguous != nullptr) chord::run_gemm(gemm, *a.contiguous);
    if (a.masked != nullptr) chord::run_gemm(gemm, *a.masked);
  });
}

// Every CTA reads all the blocks' experts, and each expert's last block: this keeps both short.
int32_t chord_indexed_block_size(int32_t experts, int64_t rows) {
  if (rows <= 16384) return 16;
  return rows <= int64_t{256} * experts ? 32 : 64;
}

chord_status chord_workspace_bytes(int64_t max_tokens, int32_t top_k, size_t* bytes) {
  return guarded([&] {
    const int rows = chord::checked_routes(max_tokens, top_k);
    size_t& result = require(bytes, "bytes");
    result = chord::WorkspaceLayout(chord::current_device().target.sms, rows).bytes;
  });
}

chord_status chord_choose(chord_layout layout, const chord_packed* weights, int64_t rows,
                          const chord_context* context, chord_resolution* resolution) {
  return guarded([&] {
    const chord::Problem problem = chord::problem_of(layout, accept(weights, "weights"));
    const chord_context settings = context != nullptr ? accept(context, "context") : chord_context{};
    chord_resolution& result = require(resolution, "resolution");
    chord::check_range(layout, CHORD_LAYOUT_INDEXED, CHORD_LAYOUT_LAYER, "layout");
    chord::check_range(rows, 0, CHORD_MAX_ROWS, "rows");
    const chord::Resolver& resolver = chord::current_device().resolver;
    result = resolver.resolve(problem, rows, chord::Options::of(settings, settings.schedule));
    result.proven = resolver.is_proven(problem) ? 1 : 0;
  });
}
