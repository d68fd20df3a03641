// A child process that answers each JSON request with one JSON reply.
#pragma once

#include <sys/types.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "worker/channel.hpp"

namespace chord {

using Message = nlohmann::json;

class Child {
 public:
  /// The child finds its end of the channel on this descriptor.
  static constexpr int kDescriptor = 3;

  /// Searches PATH for command[0].
  explicit Child(const std::vector<std::string>& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Throws BackendLost if the child dies or stays silent for `limit`; it is gone by then.
  Message ask(const Message& request, std::chrono::milliseconds limit);

 private:
  int stop();

  pid_t process_ = 0;
  std::optional<Channel> channel_;
};

}  // namespace chord
