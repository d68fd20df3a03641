#include "worker/child.hpp"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <utility>

#include "search/backend.hpp"

namespace chord {

Child::Child(const std::vector<std::string>& command) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  channel_.emplace(sockets[0]);
  const Channel far_end(sockets[1]);

  std::vector<std::string> words = command;
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, sockets[1], kDescriptor);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);  // stdout is for results
  const int error = posix_spawnp(&process_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "starting " + command.front());
}

Child::~Child() { stop(); }

int Child::stop() {
  int status = 0;
  if (const pid_t process = std::exchange(process_, 0); process != 0) {
    kill(process, SIGKILL);
    waitpid(process, &status, 0);
  }
  return status;
}

Message Child::ask(const Message& request, std::chrono::milliseconds limit) {
  Channel& channel = channel_.value();
  channel.send(request.dump());
  if (const auto line = channel.receive(limit)) return Message::parse(*line);
  const int status = stop();
  if (channel.timed_out())
    throw BackendLost(fmt::format("hung for {:g} s", std::chrono::duration<double>(limit).count()));
  if (WIFSIGNALED(status)) throw BackendLost(fmt::format("its process died of signal {}", WTERMSIG(status)));
  throw BackendLost(fmt::format("its process exited with status {}", WEXITSTATUS(status)));
}

}  // namespace chord
