#include "bench/printers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "results/code_hash.hpp"
#include "tables/measurements.hpp"

namespace chord {
namespace {

double tflops(const ProjectionResult& p) { return 1e-6 * p.work.flops / p.time.us; }
double gigabytes_per_second(const ProjectionResult& p) { return 1e-3 * p.work.bytes / p.time.us; }

using Peers = std::vector<PeerVersion>;

Json spread_of(const Timing& time) {
  return {{"us_range", {in_hundredths(time.least_us), in_hundredths(time.most_us)}}, {"sm_mhz", time.sm_mhz}};
}

Json record_of(const ProjectionResult& p, const Peers& peers) {
  Json record{{"name", p.name},
              {"n", p.problem.n},
              {"k", p.problem.k},
              {"us", in_hundredths(p.time.us)},
              {"floor_us", in_hundredths(p.floor_us)},
              {"tflops", in_hundredths(tflops(p))},
              {"gb_per_s", in_hundredths(gigabytes_per_second(p))},
              {"schedule", name_of(p.schedule)},
              {"origin", p.origin}};
  if (p.regret)
    record["sweep"] = {{"best", name_of(p.regret->best)},
                       {"regret_percent", in_hundredths(100 * (p.regret->ratio - 1))}};
  record.update(spread_of(p.time));
  if (p.untuned) {
    record["untuned"] = {{"us", in_hundredths(p.untuned->time.us)},
                         {"schedule", name_of(p.untuned->schedule)}};
    record["untuned"].update(spread_of(p.untuned->time));
  }
  for (size_t i = 0; i < peers.size(); ++i) {
    const PeerResult& peer = p.peers.at(i);
    Json& part = record["peers"][peers[i].kind.name];
    part = {{"us", in_hundredths(peer.time.us)},
            {"schedule", peer.schedule},
            {"hint", peer.hint},
            {"error", in_hundredths(peer.error)}};
    part.update(spread_of(peer.time));
  }
  return record;
}

double gigabytes_per_second(const HelperResult& h) { return 1e-3 * h.bytes / h.us; }

Json record_of(const LayerResult& layer, double gemms_us) {
  Json record{{"gemms_us", in_hundredths(gemms_us)},
              {"unfused_us", in_hundredths(layer.unfused.us)},
              {"gate_up_schedule", name_of(layer.schedules.gate_up)},
              {"down_schedule", name_of(layer.schedules.down)}};
  record.update(spread_of(layer.fused));
  if (const auto& untuned = layer.untuned) {
    record["untuned"] = {{"us", in_hundredths(untuned->time.us)},
                         {"gate_up_schedule", name_of(untuned->schedules.gate_up)},
                         {"down_schedule", name_of(untuned->schedules.down)}};
    record["untuned"].update(spread_of(untuned->time));
  }
  for (const HelperResult& h : layer.helpers)
    record["helpers"][h.name] = {{"us", in_hundredths(h.us)},
                                 {"gb_per_s", in_hundredths(gigabytes_per_second(h))}};
  return record;
}

std::string format_layer(const LayerResult& layer, double gemms_us) {
  std::string text =
      fmt::format("{:<36} {:>9.1f}  {:.3f}x the two GEMMs; {}, {}\n", "  fused", layer.fused.us,
                  layer.fused.us / gemms_us, name_of(layer.schedules.gate_up), name_of(layer.schedules.down));
  if (const auto& untuned = layer.untuned) {
    text += fmt::format("{:<36} {:>9.1f}  {:.3f}x the fused layer; {}, {}\n", "  untuned", untuned->time.us,
                        untuned->time.us / layer.fused.us, name_of(untuned->schedules.gate_up),
                        name_of(untuned->schedules.down));
  }
  text += fmt::format("{:<36} {:>9.1f}  {:.3f}x the fused layer\n", "  unfused", layer.unfused.us,
                      layer.unfused.us / layer.fused.us);
  for (const HelperResult& h : layer.helpers)
    text += fmt::format("{:<36} {:>9.1f} {:>31.0f}\n", "    " + h.name, h.us, gigabytes_per_second(h));
  return text;
}

Json record_of(const CaseResult& c, const Peers& peers) {
  Json record{{"layout", name_of(c.bench_case.layout)},
              {"profile", c.profile},
              {"weights", kFormats.at(c.format()).weights},
              {"activations", kFormats.at(c.format()).activations()},
              {"group_size", kFormats.at(c.format()).group_sizes[0]},
              {"phase", c.bench_case.phase},
              {"size", c.bench_case.size},
              {"routing", name_of(c.traffic)},
              {"rows", c.rows},
              {"us", in_hundredths(c.us())},
              {"floor_us", in_hundredths(c.floor_us())}};
  for (size_t i = 0; i < peers.size(); ++i)
    record["peers"][peers[i].kind.name] = {{"us", in_hundredths(c.peer_us(i))},
                                           {"version", peers[i].version}};
  if (c.untuned_us() > 0) record["untuned_us"] = in_hundredths(c.untuned_us());
  if (c.layer) record["layer"] = record_of(*c.layer, c.gemms_us());
  for (const ProjectionResult& projection : c.projections)
    record["projections"].push_back(record_of(projection, peers));
  return record;
}

std::string label_of(const CaseResult& c) {
  const BenchCase& b = c.bench_case;
  const bool usual = c.traffic == Traffic::kUniform || c.traffic == Traffic::kBalanced;
  const std::string profile =
      c.format() == 0 ? c.profile : fmt::format("{} {}", c.profile, kFormats.at(c.format()).name);
  return fmt::format("{} {} {} {}{}{}", profile, name_of(b.layout), b.phase, b.size, usual ? "" : " ",
                     usual ? "" : name_of(c.traffic));
}

std::string verdict(double speedup) {
  return speedup >= 1 ? fmt::format("chord is {:.2f}x faster", speedup)
                      : fmt::format("chord is {:.2f}x SLOWER", 1 / speedup);
}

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

Json record_of(const Timing& time) {
  Json record{{"us", in_hundredths(time.us)}};
  record.update(spread_of(time));
  return record;
}

std::string format_heading(const BenchReport& r) {
  std::string versions;
  for (const PeerVersion& peer : r.peers) versions += fmt::format("; {} {}", peer.kind.title, peer.version);
  return fmt::format(
      "{}, driver {}, CUDA {}; cuBLAS sustains {:.0f} TFLOPS in BF16{}\n{:<36} {:>9} {:>9} {:>6} {:>7} {:>6} "
      " "
      "{}\n",
      r.card.device, r.card.driver, r.card.toolkit, r.tflops, versions, "case", "us", "floor us", "ratio",
      "TFLOPS", "GB/s", "schedule");
}

std::string format_case(const CaseResult& c, const std::vector<PeerVersion>& peers) {
  const auto times = [](const std::string& label, double us, double floor_us) {
    return fmt::format("{:<36} {:>9.1f} {:>9.1f} {:>6.2f}", label, us, floor_us, us / floor_us);
  };
  std::string text = times(label_of(c), c.us(), c.floor_us());
  for (size_t i = 0; i < peers.size(); ++i)
    text +=
        fmt::format("  {} {:.1f} us: {}", peers[i].kind.title, c.peer_us(i), verdict(c.peer_us(i) / c.us()));
  text += '\n';
  for (const ProjectionResult& p : c.projections) {
    text += fmt::format("{} {:>7.1f} {:>6.0f}  {} ({})", times("  " + p.name, p.time.us, p.floor_us),
                        tflops(p), gigabytes_per_second(p), name_of(p.schedule), p.origin);
    if (p.regret)
      text += fmt::format("; {:.1f}% over {}", 100 * (p.regret->ratio - 1), name_of(p.regret->best));
    text += '\n';
    if (p.untuned)
      text += fmt::format("    {:<32} {:>9.1f}  {}\n", "untuned", p.untuned->time.us,
                          name_of(p.untuned->schedule));
    for (size_t i = 0; i < peers.size(); ++i) {
      const PeerResult& peer = p.peers.at(i);
      text += fmt::format("    {:<32} {:>9.1f}  {}; {} for {} rows\n", peers[i].kind.title, peer.time.us,
                          verdict(peer.time.us / p.time.us), peer.schedule, peer.hint);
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
  if (r.cases.front().untuned_us() > 0) {
    text += fmt::format("With no table, the {} take {:.3f}x as long\n",
                        std::ranges::any_of(r.cases, [](const CaseResult& c) { return c.layer.has_value(); })
                            ? "cases"
                            : "GEMMs",
                        mean([](const CaseResult& c) { return c.untuned_us() / c.us(); }));
  }
  for (const auto& [type, rate] : r.other_tflops)
    text += fmt::format("The floor in {} is from cuBLAS's {:.0f} TFLOPS\n", name_of(type), rate);
  text += worst_regret(r);
  for (size_t i = 0; i < r.peers.size(); ++i) {
    const auto speedup = [&](const CaseResult& c) { return c.peer_us(i) / c.us(); };
    const CaseResult& worst = *std::ranges::min_element(r.cases, {}, speedup);
    text += fmt::format("Against {}: {}, and loses {} of them. At worst, on {}, {}\n", r.peers[i].kind.title,
                        verdict(mean(speedup)),
                        std::ranges::count_if(r.cases, [&](const CaseResult& c) { return speedup(c) < 1; }),
                        label_of(worst), verdict(speedup(worst)));
  }
  return text;
}

std::string format_json(const BenchReport& r) {
  std::vector<Json> cases;
  cases.reserve(r.cases.size());
  for (const CaseResult& result : r.cases) cases.push_back(record_of(result, r.peers));
  Json heading{{"device", r.card.device},
               {"driver", r.card.driver},
               {"toolkit", r.card.toolkit},
               {"kernel", code_hash(r.card.arch, 0, true)},
               {"cublas_tflops", in_hundredths(r.tflops)},
               {"seconds", r.seconds}};
  for (const auto& [type, rate] : r.other_tflops)
    heading[fmt::format("cublas_{}_tflops", name_of(type))] = in_hundredths(rate);
  return format_listing(heading, "cases", cases);
}

}  // namespace chord
