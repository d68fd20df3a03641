#include "gpu/gpu_backend.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "gpu/cublas_rate.hpp"
#include "gpu/layer_rig.hpp"
#include "gpu/nvml.hpp"
#include "gpu/sm_hold.hpp"
#include "launch/device.hpp"
#include "search/method.hpp"

namespace chord {

void select_device(int ordinal) {
  if (const cudaError_t result = cudaSetDevice(ordinal); result != cudaSuccess)
    throw Error(CHORD_UNSUPPORTED_DEVICE,
                fmt::format("no usable GPU {}: {}", ordinal, cudaGetErrorString(result)));
}

Card current_card() {
  const Device& device = current_device();
  const int held = held_sms();
  return {held > 0 ? fmt::format("{} {}SM", device.name, held) : device.name, device.target.arch,
          held > 0 ? held : device.target.sms, driver_version(),
          fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10)};
}

GpuBackend::GpuBackend(Launcher launcher) : card_(current_card()), launcher_(std::move(launcher)) {}

Clocks GpuBackend::clocks() { return read_clocks(); }

void GpuBackend::load(const Scenario& scenario) {
  rig_.reset();
  if (scenario.problem.layout == CHORD_LAYOUT_LAYER) {
    rig_ = std::make_unique<LayerRig>(scenario, weights_);
  } else {
    rig_ = std::make_unique<GemmRig>(scenario, weights_, launcher_);
  }
  problem_ = scenario.problem;
  draws_ = scenario.draws.size();
}

std::vector<Call> GpuBackend::calls(const Schedule& schedule) const {
  std::vector<Call> calls;
  for (size_t draw = 0; draw < draws_; ++draw)
    calls.emplace_back([this, draw, schedule] { rig_->run(draw, schedule); });
  return calls;
}

Trial GpuBackend::try_candidate(const Schedule& schedule) {
  if (const auto reason = obstacle(schedule, problem_, card_.arch)) return {*reason, {}};
  if (std::string fault = rig_->fault(schedule); !fault.empty()) return {std::move(fault), {}};
  const std::vector<Call> draws = calls(schedule);
  const Times first = timer_.mean_us(draws, 1);
  const int laps = Timer::laps_for(first, kTrialSeconds);
  return {"", laps > 1 ? timer_.mean_us(draws, laps) : first};
}

double GpuBackend::tflops(RowType type) {
  double& rate = tflops_[type];
  if (rate == 0) rate = sustained_tflops(timer_, type);
  return rate;
}

Times GpuBackend::floors(double seconds) {
  Times us(draws_);
  for (size_t draw = 0; draw < draws_; ++draw) {
    for (const auto& [weights, work] : rig_->work(draw))
      us[draw] += floor_us(timer_, *weights, work, tflops(kFormats.at(problem_.format).rows),
                           seconds / static_cast<double>(draws_));
  }
  return us;
}

// Under its power limit the card's clock swings by about 5% over half a second, which is more than separates
// the finalists. Short turns put every schedule through the same swings.
std::vector<Times> GpuBackend::race(const std::vector<Schedule>& schedules, double seconds) {
  const std::vector<Call> first = calls(schedules.at(0));
  const Times guess = timer_.mean_us(first, 1);
  const int turns = std::min(kRaceTurns, round_up(Timer::laps_for(guess, seconds), 2));
  const int laps = Timer::laps_for(guess, seconds / turns);
  timer_.mean_us(first, laps);
  std::vector<Times> times(schedules.size(), Times(draws_));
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
