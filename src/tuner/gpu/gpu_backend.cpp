#include "gpu/gpu_backend.hpp"

#include <algorithm>

#include "api/device.hpp"
#include "api/error.hpp"
#include "gpu/nvml.hpp"
#include "search/method.hpp"

namespace chord {
namespace {

constexpr uint64_t kWeightSeed = 11;

}  // namespace

Card current_card() {
  const Device& device = current_device();
  return {device.name, device.target.arch, device.target.sms, driver_version(),
          fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10)};
}

GpuBackend::GpuBackend(Launcher launcher) : card_(current_card()), launcher_(std::move(launcher)) {}

Clocks GpuBackend::clocks() { return read_clocks(); }

void GpuBackend::load(const Scenario& scenario) {
  check_.reset();
  operands_.reset();
  plans_.clear();
  const Problem& p = scenario.problem;
  if (!weights_ || weights_->packed().experts != p.experts || weights_->packed().n != p.n ||
      weights_->packed().k != p.k) {
    weights_.emplace(p.experts, p.n, p.k, kWeightSeed);
  }
  for (const Draw& draw : scenario.draws) plans_.emplace_back(scenario.plan(draw));
  renew_operands();
  check_.emplace(operands(), plans_.back().host());
}

void GpuBackend::renew_operands() {
  const auto largest =
      std::ranges::max_element(plans_, {}, [](const DevicePlan& d) { return d.host().output_rows(); });
  operands_.emplace(weights_.value(), largest->host());
}

std::vector<Call> GpuBackend::calls(const Schedule& schedule) const {
  std::vector<Call> calls;
  for (const DevicePlan& plan : plans_)
    calls.emplace_back([this, &plan, schedule] { launcher_(operands(), plan, schedule); });
  return calls;
}

Trial GpuBackend::try_candidate(const Schedule& schedule) {
  if (const auto reason = obstacle(schedule, card_.arch, plan().host().experts)) return {*reason, {}};
  const std::vector<Call> draws = calls(schedule);
  poison_output(operands_.value());
  draws.back()();
  if (std::string fault = check_.value().fault(operands()); !fault.empty()) {
    // Whatever else it broke must not count against the next candidate.
    renew_operands();
    return {std::move(fault), {}};
  }
  const Times first = timer_.mean_us(draws, 1);
  const int laps = Timer::laps_for(first, kTrialSeconds);
  return {"", laps > 1 ? timer_.mean_us(draws, laps) : first};
}

float GpuBackend::worst_error(const Call& call) {
  poison_output(operands_.value());
  check_cuda(cudaDeviceSynchronize(), "poisoning the output");
  call();
  return check_.value().worst_error(operands());
}

// Under its power limit the card's clock swings by about 5% over half a second, which is more than separates
// the finalists. Short turns put every schedule through the same swings.
std::vector<Times> GpuBackend::race(const std::vector<Schedule>& schedules, double seconds) {
  const std::vector<Call> first = calls(schedules.at(0));
  const Times guess = timer_.mean_us(first, 1);
  const int turns = std::min(kRaceTurns, round_up(Timer::laps_for(guess, seconds), 2));
  const int laps = Timer::laps_for(guess, seconds / turns);
  timer_.mean_us(first, laps);
  std::vector<Times> times(schedules.size(), Times(plans_.size()));
  for (int turn = 0; turn < turns; ++turn) {
    for (size_t position = 0; position < schedules.size(); ++position) {
      const size_t i = turn % 2 == 0 ? position : schedules.size() - 1 - position;  // cancels a steady drift
      const Times us = timer_.mean_us(calls(schedules[i]), laps);
      for (size_t draw = 0; draw < us.size(); ++draw) times[i][draw] += us[draw] / turns;
    }
  }
  return times;
}

}  // namespace chord
