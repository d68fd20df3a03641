#include "bench/printers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tables/measurements.hpp"

namespace chord {
namespace {

double tflops(const ProjectionResult& p) { return 1e-6 * p.work.flops / p.us; }
double gigabytes_per_second(const ProjectionResult& p) { return 1e-3 * p.work.bytes / p.us; }
double rounded(double value) { return std::round(value * 100) / 100; }

Json record_of(const ProjectionResult& p) {
  Json record{{"name", p.name},
              {"n", p.problem.n},
              {"k", p.problem.k},
              {"us", rounded(p.us)},
              {"floor_us", rounded(p.floor_us)},
              {"tflops", rounded(tflops(p))},
              {"gb_per_s", rounded(gigabytes_per_second(p))},
              {"schedule", name_of(p.schedule)},
              {"origin", p.origin}};
  if (p.regret)
    record["sweep"] = {{"best", name_of(p.regret->best)},
                       {"regret_percent", rounded(100 * (p.regret->ratio - 1))}};
  if (p.humming) {
    record["peers"]["humming"] = {{"us", rounded(p.humming->us)},
                                  {"schedule", p.humming->schedule},
                                  {"hint", p.humming->hint},
                                  {"error", rounded(p.humming->error)}};
  }
  return record;
}

double gigabytes_per_second(const HelperResult& h) { return 1e-3 * h.bytes / h.us; }

Json record_of(const LayerResult& layer, double gemms_us) {
  Json record{{"gemms_us", rounded(gemms_us)},
              {"unfused_us", rounded(layer.unfused_us)},
              {"gate_up_schedule", name_of(layer.schedules.gate_up)},
              {"down_schedule", name_of(layer.schedules.down)}};
  for (const HelperResult& h : layer.helpers)
    record["helpers"][h.name] = {{"us", rounded(h.us)}, {"gb_per_s", rounded(gigabytes_per_second(h))}};
  return record;
}

std::string format_layer(const LayerResult& layer, double gemms_us) {
  std::string text =
      fmt::format("{:<36} {:>9.1f}  {:.3f}x the two GEMMs; {}, {}\n", "  fused", layer.fused_us,
                  layer.fused_us / gemms_us, name_of(layer.schedules.gate_up), name_of(layer.schedules.down));
  text += fmt::format("{:<36} {:>9.1f}  {:.3f}x the fused layer\n", "  unfused", layer.unfused_us,
                      layer.unfused_us / layer.fused_us);
  for (const HelperResult& h : layer.helpers)
    text += fmt::format("{:<36} {:>9.1f} {:>31.0f}\n", "    " + h.name, h.us, gigabytes_per_second(h));
  return text;
}

Json record_of(const CaseResult& c, const std::string& humming_version) {
  Json record{{"layout", name_of(c.bench_case.layout)},
              {"profile", c.profile},
              {"phase", c.bench_case.phase},
              {"size", c.bench_case.size},
              {"routing", name_of(c.traffic)},
              {"rows", c.rows},
              {"us", rounded(c.us())},
              {"floor_us", rounded(c.floor_us())}};
  if (!humming_version.empty())
    record["peers"]["humming"] = {{"us", rounded(c.humming_us())}, {"version", humming_version}};
  if (c.layer) record["layer"] = record_of(*c.layer, c.gemms_us());
  for (const ProjectionResult& projection : c.projections)
    record["projections"].push_back(record_of(projection));
  return record;
}

std::string label_of(const CaseResult& c) {
  const BenchCase& b = c.bench_case;
  const bool usual = c.traffic == Traffic::kUniform || c.traffic == Traffic::kBalanced;
  return fmt::format("{} {} {} {}{}{}", c.profile, name_of(b.layout), b.phase, b.size, usual ? "" : " ",
                     usual ? "" : name_of(c.traffic));
}

std::string verdict(double speedup) {
  return speedup >= 1 ? fmt::format("chord is {:.2f}x faster", speedup)
                      : fmt::format("chord is {:.2f}x SLOWER", 1 / speedup);
}

double speedup(const CaseResult& c) { return c.humming_us() / c.us(); }

std::string worst_regret(const BenchReport& r) {
  std::string text;
  double worst = 0;
  for (const CaseResult& c : r.cases) {
    for (const ProjectionResult& p : c.projections) {
      if (!p.regret || p.regret->ratio <= worst) continue;
      worst = p.regret->ratio;
      text = fmt::format("Worst regret: {:.1f}%, on {} {}\n", 100 * (worst - 1), label_of(c), p.name);
    }
  }
  return text;
}

}  // namespace

std::string format_heading(const BenchReport& r) {
  return fmt::format(
      "{}, driver {}, CUDA {}; cuBLAS sustains {:.0f} TFLOPS in BF16{}\n{:<36} {:>9} {:>9} {:>6} {:>7} {:>6} "
      " "
      "{}\n",
      r.card.device, r.card.driver, r.card.toolkit, r.tflops,
      r.humming_version.empty() ? "" : "; Humming " + r.humming_version, "case", "us", "floor us", "ratio",
      "TFLOPS", "GB/s", "schedule");
}

std::string format_case(const CaseResult& c) {
  const auto times = [](const std::string& label, double us, double floor_us) {
    return fmt::format("{:<36} {:>9.1f} {:>9.1f} {:>6.2f}", label, us, floor_us, us / floor_us);
  };
  std::string text = times(label_of(c), c.us(), c.floor_us());
  if (c.humming_us() > 0) text += fmt::format("  Humming {:.1f} us: {}", c.humming_us(), verdict(speedup(c)));
  text += '\n';
  for (const ProjectionResult& p : c.projections) {
    text += fmt::format("{} {:>7.1f} {:>6.0f}  {} ({})", times("  " + p.name, p.us, p.floor_us), tflops(p),
                        gigabytes_per_second(p), name_of(p.schedule), p.origin);
    if (p.regret)
      text += fmt::format("; {:.1f}% over {}", 100 * (p.regret->ratio - 1), name_of(p.regret->best));
    text += '\n';
    if (p.humming) {
      text += fmt::format("{:<36} {:>9.1f}  {}; {} for {} rows\n", "    Humming", p.humming->us,
                          verdict(p.humming->us / p.us), p.humming->schedule, p.humming->hint);
    }
  }
  return c.layer ? text + format_layer(*c.layer, c.gemms_us()) : text;
}

std::string format_summary(const BenchReport& r) {
  const auto mean = [&](auto ratio_of) {
    std::vector<double> ratios(r.cases.size());
    std::ranges::transform(r.cases, ratios.begin(), ratio_of);
    return geometric_mean(ratios);
  };
  std::string text = fmt::format("Geometric mean over {} cases: {:.3f}x the floor\n", r.cases.size(),
                                 mean([](const CaseResult& c) { return c.us() / c.floor_us(); }));
  text += worst_regret(r);
  if (r.humming_version.empty()) return text;
  const CaseResult& worst = *std::ranges::min_element(r.cases, {}, speedup);
  return text +
         fmt::format("Against Humming: {}, and loses {} of them. At worst, on {}, {}\n",
                     verdict(mean(speedup)),
                     std::ranges::count_if(r.cases, [](const CaseResult& c) { return speedup(c) < 1; }),
                     label_of(worst), verdict(speedup(worst)));
}

std::string format_json(const BenchReport& r) {
  std::vector<Json> cases;
  cases.reserve(r.cases.size());
  for (const CaseResult& result : r.cases) cases.push_back(record_of(result, r.humming_version));
  return format_listing({{"device", r.card.device},
                         {"driver", r.card.driver},
                         {"toolkit", r.card.toolkit},
                         {"kernel", kernel_hash()},
                         {"cublas_tflops", rounded(r.tflops)},
                         {"seconds", r.seconds}},
                        "cases", cases);
}

}  // namespace chord
