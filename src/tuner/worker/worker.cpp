#include "worker/worker.hpp"

#include <sys/prctl.h>

#include <csignal>

#include "base/error.hpp"
#include "search/messages.hpp"

namespace chord {
namespace {

// Starting CUDA and computing a large reference are slow, and are not a candidate's doing.
constexpr std::chrono::minutes kSetUpPatience(10);

Message answer(Backend& backend, const Message& request) {
  if (request.contains("load")) backend.load(request["load"]);
  if (request.contains("try")) return backend.try_candidate(request["try"]);
  if (request.contains("race")) return backend.race(request["race"], request["seconds"]);
  if (request.contains("floors")) return backend.floors(request["floors"]);
  if (request.contains("clocks")) return backend.clocks();
  return backend.card();
}

}  // namespace

WorkerBackend::WorkerBackend(std::vector<std::string> command, std::chrono::milliseconds patience)
    : command_(std::move(command)), patience_(patience) {}

Message WorkerBackend::set_up(const Message& request) {
  if (!child_) child_.emplace(command_);
  try {
    const Message reply = child_->ask(request, kSetUpPatience);
    if (reply.contains("error")) throw Error(reply["status"], reply["error"]);
    return reply["result"];
  } catch (const BackendLost& lost) {
    throw Error(CHORD_INTERNAL_ERROR,
                fmt::format("the worker failed outside any candidate: {}", lost.what()));
  }
}

void WorkerBackend::reload() {
  if (!loaded_) set_up(load_request_);
  loaded_ = true;
}

Message WorkerBackend::run(const Message& request) {
  reload();
  try {
    const Message reply = child_.value().ask(request, patience_);
    if (reply.contains("error")) throw BackendLost(reply["error"].get<std::string>());
    return reply["result"];
  } catch (const BackendLost&) {
    child_.reset();
    loaded_ = false;
    throw;
  }
}

Card WorkerBackend::card() { return set_up(Message::object()); }

Clocks WorkerBackend::clocks() { return set_up({{"clocks", true}}); }

void WorkerBackend::load(const Scenario& scenario) {
  load_request_ = {{"load", scenario}};
  loaded_ = false;
  reload();
}

Times WorkerBackend::floors(double seconds) {
  reload();
  return set_up({{"floors", seconds}});
}

Trial WorkerBackend::try_candidate(const Schedule& schedule) { return run({{"try", schedule}}); }

std::vector<Times> WorkerBackend::race(const std::vector<Schedule>& schedules, double seconds) {
  return run({{"race", schedules}, {"seconds", seconds}});
}

void serve(const std::function<std::unique_ptr<Backend>()>& make_backend) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // a hung kernel must not outlive a killed tuner
  // These reach the tuner too. A worker that died of one first would have its candidate blamed in the
  // journal.
  for (const int interruption : {SIGINT, SIGTERM, SIGHUP}) std::signal(interruption, SIG_IGN);
  Channel channel(Child::kDescriptor);
  std::unique_ptr<Backend> backend;
  while (const auto line = channel.receive()) {
    Message reply;
    const chord_status status = guarded([&] {
      if (!backend) backend = make_backend();
      reply["result"] = answer(*backend, Message::parse(*line));
    });
    if (status != CHORD_OK) reply = {{"status", status}, {"error", chord_last_error()}};
    channel.send(reply.dump());
  }
}

}  // namespace chord
