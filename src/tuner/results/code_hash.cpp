#include "results/code_hash.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "launch/launch_policy.hpp"
#include "resolver/heuristic.hpp"

namespace chord {
namespace {

struct MachineCode {
  std::string_view part;  // a kernel set's name, "layer", "block", "reordered", or the type of a layer's rows
  int arch;
  std::string_view hash;
};

constexpr std::array kMachineCode{
#include "machine_code.inc"
};

/// FNV-1a, a value at a time. std::hash may differ between machines.
class Hash {
 public:
  void add(std::initializer_list<int> values) {
    for (const int value : values) state_ = (state_ ^ static_cast<uint32_t>(value)) * 0x100000001b3;
  }

  void add_machine_code(std::string_view part, int arch) {
    for (const MachineCode& code : kMachineCode) {
      if (code.part == part && code.arch == arch) std::ranges::for_each(code.hash, [&](char c) { add({c}); });
    }
  }

  [[nodiscard]] std::string text() const { return fmt::format("{:012x}", state_ >> 16); }

 private:
  uint64_t state_ = 0xcbf29ce484222325;
};

/// Every count up to 128, then steps of about 3%.
int next_count(int count) { return count + (count < 128 ? 1 : count / 32); }

/// The host's machine code differs between compilers, so what it decides is hashed in its place.
void add_launches(Hash& hash, const Schedule& schedule, const Problem& problem, int arch, bool is_layer) {
  constexpr int32_t kSlots = 0;
  for (int rows = 1; rows <= 1 << 16; rows = next_count(rows)) {
    GemmParams p{};
    p.output_rows = rows;
    if (is_layer) p.link = rows % 2 == 0 ? Link::kAfterRouting : Link::kAfterRows;
    if (is_layer && rows <= kSmallBatchRows) p.routing.kind = RoutingParams::Kind::kChoices;
    p.routing.used_slots = &kSlots;
    p.routing.slots_per_label = Divisor::of(8 << rows % 4);
    apply_schedule(p, schedule, problem, rows, arch, kUsualSms);
    const Rings& r = p.rings;
    hash.add({p.evict_first ? 1 : 0, p.early_weights ? 1 : 0, p.tile_per_block ? 1 : 0, p.block_m.value,
              p.work.panels.value, p.work.units_per_item.value, p.work.ctas.value, p.work.stream_k ? 1 : 0,
              r.stages, r.row_stages, r.panels_loading_rows, r.shared_bytes, p.warm_strips, p.warm_bytes});
  }
}

/// INT4's entries stand for its plain kernels, whatever activation they were timed with.
std::string_view part_of(int format) { return format == 0 ? "plain" : kFormats.at(format).name; }

bool is_built(int format, int arch) {
  return std::ranges::any_of(kMachineCode, [&](const MachineCode& code) {
    return code.part == part_of(format) && code.arch == arch;
  });
}

std::string compute_hash(int arch, int format, bool is_layer) {
  Hash hash;
  hash.add_machine_code(part_of(format), arch);
  for (const Variant& v : kVariants) {
    for (int stages = kMinStages; stages <= kMaxStages; ++stages) {
      for (const int k : {256, 512, 7168}) {
        const Schedule schedule{v.math,        32,     v.block_n,  stages,
                                v.ctas_per_sm, stages, stages % 2, stages / 2 % 2};
        const Problem problem{CHORD_LAYOUT_INDEXED, 8, 4096, k, format};
        if (!obstacle(schedule, problem, arch)) add_launches(hash, schedule, problem, arch, is_layer);
      }
    }
  }
  if (is_layer) {
    const RowType rows = kFormats.at(format).rows;
    hash.add_machine_code("layer", arch);
    hash.add_machine_code(name_of(output_type(rows)), arch);
    if (rows == RowType::kFp8) {
      hash.add_machine_code(kFormats.at(format).reorders_rows ? "reordered" : name_of(rows), arch);
      for (int count = 1; count <= CHORD_MAX_ROWS; count = next_count(count))
        hash.add({quantize_blocks(count, kUsualSms), warm_pieces(nullptr, 1 << 30, count / 32, count).bytes});
    }
    for (int routes = 1; routes <= CHORD_MAX_ROWS; routes = next_count(routes))
      hash.add({sort_grid(routes).blocks, sort_grid(routes).warp_shift});
  }
  return hash.text();
}

}  // namespace

std::string code_hash(int arch, int format, bool is_layer) {
  static std::mutex mutex;
  static std::map<std::tuple<int, int, bool>, std::string> known;
  const std::lock_guard lock(mutex);
  std::string& hash = known[{arch, format, is_layer}];
  if (hash.empty()) hash = compute_hash(arch, format, is_layer);
  return hash;
}

std::string block_code_hash(int arch, int format) {
  Hash hash;
  hash.add_machine_code("block", arch);
  for (const char c : code_hash(arch, format, true)) hash.add({c});
  return hash.text();
}

bool is_stale(const TableBlock& block, int arch) {
  const int format = block.entry.shape.format;
  return is_built(format, arch) && block.record.value("kernel", Json()) != block_code_hash(arch, format);
}

bool is_stale(const TableEntry& entry, int arch) {
  const Problem& problem = entry.entry.problem;
  return is_built(problem.format, arch) && entry.entry.measured &&
         entry.record.value("kernel", Json()) !=
             code_hash(arch, problem.format, problem.layout == CHORD_LAYOUT_LAYER);
}

}  // namespace chord
