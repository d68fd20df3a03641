// The tuner's one way to the GPU. Everything above it is tested without one.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "results/sweep_result.hpp"
#include "search/clocks.hpp"
#include "workload/scenario.hpp"

namespace chord {

struct Card {
  std::string device;  // as the driver names it
  int arch = 0;
  int sms = 0;
  std::string driver;
  std::string toolkit;
};

struct Trial {
  std::string rejection;  // if not empty, the candidate was not timed
  Times us;
};

/// A candidate crashed or hung the process that ran it. The backend is usable again afterwards.
class BackendLost : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual Card card() = 0;
  virtual Clocks clocks() = 0;

  /// Sets the scenario of the calls below.
  virtual void load(const Scenario& scenario) = 0;

  /// Checks the whole output against the reference, and only then times a few calls.
  virtual Trial try_candidate(const Schedule& schedule) = 0;

  /// Times the schedules in alternating turns on a warm card, each for `seconds` in all.
  virtual std::vector<Times> race(const std::vector<Schedule>& schedules, double seconds) = 0;

  /// The card's practical floor for each draw, measured for about `seconds` in all.
  virtual Times floors(double seconds) = 0;
};

}  // namespace chord
