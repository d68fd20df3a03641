#include "bench/printers.hpp"

#include <fmt/format.h>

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
  return record;
}

Json record_of(const CaseResult& c) {
  Json record{{"layout", name_of(c.bench_case.layout)},
              {"profile", c.profile},
              {"phase", c.bench_case.phase},
              {"size", c.bench_case.size},
              {"routing", name_of(c.traffic)},
              {"rows", c.rows},
              {"us", rounded(c.us())},
              {"floor_us", rounded(c.floor_us())}};
  for (const ProjectionResult& projection : c.projections)
    record["projections"].push_back(record_of(projection));
  return record;
}

}  // namespace

std::string format_heading(const BenchReport& r) {
  return fmt::format(
      "{}, driver {}, CUDA {}; cuBLAS sustains {:.0f} TFLOPS in BF16\n{:<36} {:>9} {:>9} {:>6} {:>7} {:>6}  "
      "{}\n",
      r.card.device, r.card.driver, r.card.toolkit, r.tflops, "case", "us", "floor us", "ratio", "TFLOPS",
      "GB/s", "schedule");
}

std::string format_case(const CaseResult& c) {
  const auto times = [](const std::string& label, double us, double floor_us) {
    return fmt::format("{:<36} {:>9.1f} {:>9.1f} {:>6.2f}", label, us, floor_us, us / floor_us);
  };
  const BenchCase& b = c.bench_case;
  std::string text =
      times(fmt::format("{} {} {} {}", c.profile, name_of(b.layout), b.phase, b.size), c.us(), c.floor_us()) +
      '\n';
  for (const ProjectionResult& p : c.projections) {
    text += fmt::format("{} {:>7.1f} {:>6.0f}  {} ({})", times("  " + p.name, p.us, p.floor_us), tflops(p),
                        gigabytes_per_second(p), name_of(p.schedule), p.origin);
    if (p.regret)
      text += fmt::format("; {:.1f}% over {}", 100 * (p.regret->ratio - 1), name_of(p.regret->best));
    text += '\n';
  }
  return text;
}

std::string format_json(const BenchReport& r) {
  std::vector<Json> cases;
  cases.reserve(r.cases.size());
  for (const CaseResult& result : r.cases) cases.push_back(record_of(result));
  return format_listing({{"device", r.card.device},
                         {"driver", r.card.driver},
                         {"toolkit", r.card.toolkit},
                         {"kernel", kernel_hash()},
                         {"cublas_tflops", rounded(r.tflops)},
                         {"seconds", r.seconds}},
                        "cases", cases);
}

}  // namespace chord
