// A worker whose candidates misbehave: 3 stages crash it, 4 hang it, and 5 raise a CUDA error.
#include <unistd.h>

#include <csignal>

#include "base/error.hpp"
#include "support/fake_backend.hpp"
#include "worker/worker.hpp"

int main() {
  chord::serve([] {
    auto backend = std::make_unique<chord::FakeBackend>();
    backend->check = [](const chord::Schedule& schedule) {
      if (schedule.stages == 3) raise(SIGKILL);
      if (schedule.stages == 4) sleep(20);
      if (schedule.stages == 5) throw chord::Error(CHORD_CUDA_ERROR, "an illegal memory access");
      return "";
    };
    return backend;
  });
}
