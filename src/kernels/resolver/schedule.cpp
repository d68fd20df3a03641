#include "resolver/schedule.hpp"

#include <algorithm>
#include <cstdlib>
#include <regex>
#include <tuple>

#include "base/error.hpp"
#include "device/pipeline/shared_memory.hpp"

namespace chord {

const char* name_of(chord_math math) { return math == CHORD_MATH_WGMMA ? "wgmma" : "mma"; }

std::string name_of(const Schedule& s) {
  return fmt::format("{}-m{}-n{}-s{}-c{}-p{}-k{}-e{}", name_of(s.math), s.block_m, s.block_n, s.stages,
                     s.ctas_per_sm, s.panels_per_item, s.stream_k, s.evict_first);
}

Schedule parse_schedule(std::string_view name) {
  static const std::regex pattern(
      R"((wgmma|mma)-m(\d{1,4})-n(\d{1,4})-s(\d{1,2})-c(\d)-p(\d{1,3})-k([01])-e([01]))");
  std::match_results<std::string_view::const_iterator> parts;
  if (!std::regex_match(name.begin(), name.end(), parts, pattern)) {
    throw Unknown(fmt::format("'{}' is not a schedule such as wgmma-m184-n256-s3-c1-p1-k0-e1", name));
  }
  const auto number = [&](int i) { return std::stoi(parts[i]); };
  return {parts[1] == "wgmma" ? CHORD_MATH_WGMMA : CHORD_MATH_MMA,
          number(2),
          number(3),
          number(4),
          number(5),
          number(6),
          number(7),
          number(8)};
}

bool format_runs_on(int format, int arch) {
  return std::ranges::any_of(kVariants, [&](const Variant& v) { return runs_on(v, format, arch); });
}

void check_format_runs_on(int format, int arch) {
  if (format_runs_on(format, arch)) return;
  throw Error(CHORD_UNSUPPORTED_DEVICE, fmt::format("chord's {} kernels need WGMMA, which SM{} does not have",
                                                    kFormats.at(format).name, arch));
}

// kVariants lists fewer CTAs per SM first, and a kernel built for two also runs alone.
const Variant* variant_of(const Schedule& s, int format) {
  const auto* found = std::ranges::find_if(kVariants, [&](const Variant& v) {
    return v.math == s.math && v.block_n == s.block_n && v.ctas_per_sm >= s.ctas_per_sm &&
           is_compiled(v, format);
  });
  return found == kVariants.end() || s.ctas_per_sm < 1 ? nullptr : found;
}

int deepest_stages(const Schedule& s, const Problem& problem, int arch) {
  const FormatInfo& format = kFormats.at(problem.format);
  const int steps = packed::Extent::of(problem.n, problem.k).steps;
  const int free_bytes =
      shared_bytes_limit(arch, s.ctas_per_sm) -
      fixed_shared_bytes(*variant_of(s, problem.format), s.block_m, steps, problem.experts, format);
  return std::min(kMaxStages, free_bytes / stage_bytes(s.block_m, s.block_n, format));
}

std::optional<std::string> obstacle(const Schedule& s, const Problem& problem, int arch) {
  if (!runs_on(s.math, arch)) return fmt::format("SM{} has no WGMMA", arch);
  const Variant* variant = variant_of(s, problem.format);
  if (variant == nullptr) {
    return fmt::format("no {} kernel has block_n {} and {} CTAs per SM for {}", name_of(s.math), s.block_n,
                       s.ctas_per_sm, kFormats.at(problem.format).name);
  }
  if (s.block_m < kRowGroup || s.block_m > variant->max_block_m || s.block_m % kRowGroup != 0) {
    return fmt::format("block_m must be a multiple of {} up to {}", kRowGroup, variant->max_block_m);
  }
  if (const int deepest = deepest_stages(s, problem, arch); s.stages < kMinStages || s.stages > deepest) {
    return fmt::format("stages must be from {} to {}, the most that shared memory holds", kMinStages,
                       deepest);
  }
  if (s.panels_per_item < 1 || s.panels_per_item > kMaxPanelsPerItem) {
    return fmt::format("panels_per_item must be from 1 to {}", kMaxPanelsPerItem);
  }
  return std::nullopt;
}

Schedule nearest_runnable(Schedule s, const Problem& problem, int arch) {
  check_format_runs_on(problem.format, arch);
  if (!runs_on(s.math, arch)) s.math = CHORD_MATH_MMA;
  if (variant_of(s, problem.format) == nullptr) {
    const Variant& nearest = *std::ranges::min_element(kVariants, {}, [&](const Variant& v) {
      return std::tuple(!runs_on(v, problem.format, arch), v.math != s.math, std::abs(v.block_n - s.block_n),
                        std::abs(v.ctas_per_sm - s.ctas_per_sm));
    });
    s.math = nearest.math;
    s.block_n = nearest.block_n;
    s.ctas_per_sm = nearest.ctas_per_sm;
  }
  s.block_m =
      std::clamp(round_up(s.block_m, kRowGroup), kRowGroup, variant_of(s, problem.format)->max_block_m);
  // Where shared memory is short, the tile shrinks. If even the shortest does not fit, a CTA takes a whole
  // SM.
  const auto fits = [&](int block_m) {
    Schedule shorter = s;
    shorter.block_m = block_m;
    return deepest_stages(shorter, problem, arch) >= kMinStages;
  };
  if (!fits(kRowGroup)) s.ctas_per_sm = 1;
  while (s.block_m > kRowGroup && !fits(s.block_m)) s.block_m -= kRowGroup;
  s.stages = std::max(kMinStages, std::min(s.stages, deepest_stages(s, problem, arch)));
  s.panels_per_item = std::clamp(s.panels_per_item, 1, kMaxPanelsPerItem);
  return s;
}

}  // namespace chord
