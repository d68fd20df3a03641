// The C API's GEMM calls: check the arguments, resolve a schedule, launch.
#include "api/gemm.hpp"

#include <algorithm>

#include "api/arguments.hpp"
#include "api/device.hpp"
#include "api/launch.hpp"
#include "api/routing_check.hpp"

namespace chord {
namespace {

using Kind = RoutingParams::Kind;

void check_gemm(const chord_gemm& gemm) {
  check_weights(gemm.weights);
  check_range(gemm.options.sm_limit, 0, INT32_MAX, "options.sm_limit");
}

void run(const chord_gemm& gemm, chord_layout layout, const RoutedRows& rows,
         std::initializer_list<Buffer> routing, const Allocate& allocate) {
  if (rows.output_rows == 0) return;
  const chord_weights& weights = gemm.weights;
  check_matrix(rows.input_rows, weights.k, "x");
  check_matrix(rows.output_rows, output_columns(weights), "out");
  const Buffer data{weights.data, 16, "weights.data", packed_bytes(weights)};
  const Buffer x{gemm.x, 16, "x", int64_t{2} * rows.input_rows * weights.k};
  const Buffer out{gemm.out, 16, "out", int64_t{2} * rows.output_rows * output_columns(weights)};
  Buffer workspace{gemm.workspace, 16, "workspace", 0};
  check_pointers({data, x, out, workspace});
  check_pointers(routing);
  check_apart(out, {data, x});
  check_apart(out, routing);

  const Device& device = current_device();
  const int sms = device.target.sms;
  if (gemm.options.trust_pointers == 0) {
    check_residence({data, x, out, workspace}, device.ordinal);
    check_residence(routing, device.ordinal);
  }
  const WorkspaceLayout parts(sms, rows.output_rows);
  const size_t needed = allocate ? parts.partials_offset : parts.bytes;
  if (gemm.workspace_bytes < needed) {
    refuse("workspace_bytes is {}, but {} output rows need {}", gemm.workspace_bytes, rows.output_rows,
           needed);
  }
  workspace.bytes = static_cast<int64_t>(needed);
  check_apart(workspace, {data, x, out});
  check_apart(workspace, routing);
  if (gemm.options.check_routing != 0) check_routing(rows, weights.experts, copy_after(gemm.stream));

  const Problem problem{layout, weights.experts, weights.n, weights.k};
  const Schedule schedule = device.resolver.resolve(problem, rows.expected_rows, gemm.options).schedule;
  const size_t partials = allocate ? partials_bytes(schedule, rows.output_rows, sms) : 0;
  launch(gemm, rows, schedule, sms, Link::kAlone, partials > 0 ? allocate(partials) : nullptr);
}

}  // namespace

void run_gemm(const chord_gemm& gemm, const chord_indexed_routing& in, const Allocate& allocate) {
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
  run(gemm, CHORD_LAYOUT_INDEXED, {r, static_cast<int>(in.tokens), rows, hint_or(in.expected_rows, rows)},
      {{in.sorted_ids, 4, "sorted_ids", int64_t{4} * r.slots},
       {in.expert_ids, 4, "expert_ids", int64_t{4} * r.label_count},
       {in.num_tokens_padded, 4, "num_tokens_padded", 4}},
      allocate);
}

void run_gemm(const chord_gemm& gemm, const chord_contiguous_routing& in, const Allocate& allocate) {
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
  run(gemm, CHORD_LAYOUT_CONTIGUOUS, {r, r.slots, r.slots, hint_or(in.expected_rows, in.rows)}, {buffer},
      allocate);
}

void run_gemm(const chord_gemm& gemm, const chord_masked_routing& in, const Allocate& allocate) {
  check_gemm(gemm);
  const int experts = gemm.weights.experts;
  check_range(in.max_m, 0, CHORD_MAX_ROWS / experts, "max_m");
  RoutingParams r{};
  r.kind = Kind::kCounts;
  r.max_m = static_cast<int>(in.max_m);
  r.slots = experts * r.max_m;
  r.bounds = in.masked_m;
  run(gemm, CHORD_LAYOUT_MASKED, {r, r.slots, r.slots, experts * hint_or(in.expected_m, in.max_m)},
      {{in.masked_m, 4, "masked_m", int64_t{4} * experts}}, allocate);
}

}  // namespace chord

using chord::guarded;
using chord::require;

chord_status chord_indexed(const chord_gemm* gemm, const chord_indexed_routing* routing) {
  return guarded([&] { chord::run_gemm(require(gemm, "gemm"), require(routing, "routing")); });
}

chord_status chord_contiguous(const chord_gemm* gemm, const chord_contiguous_routing* routing) {
  return guarded([&] { chord::run_gemm(require(gemm, "gemm"), require(routing, "routing")); });
}

chord_status chord_masked(const chord_gemm* gemm, const chord_masked_routing* routing) {
  return guarded([&] { chord::run_gemm(require(gemm, "gemm"), require(routing, "routing")); });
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

chord_status chord_resolve(chord_layout layout, const chord_weights* weights, int64_t rows,
                           const chord_options* options, chord_resolution* resolution) {
  return guarded([&] {
    const chord_weights& w = require(weights, "weights");
    chord_resolution& result = require(resolution, "resolution");
    chord::check_shape(w.experts, w.n, w.k);
    chord::check_range(layout, CHORD_LAYOUT_INDEXED, CHORD_LAYOUT_LAYER, "layout");
    chord::check_range(rows, 0, CHORD_MAX_ROWS, "rows");
    result = chord::current_device().resolver.resolve({layout, w.experts, w.n, w.k}, rows,
                                                      options != nullptr ? *options : chord_options{});
  });
}
