#include "worker/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace chord {

Channel::~Channel() { close(socket_); }

void Channel::send(const std::string& line) const {
  const std::string text = line + '\n';
  for (size_t sent = 0; sent < text.size();) {
    const ssize_t count = ::send(socket_, &text[sent], text.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) sent += count;
  }
}

std::optional<std::string> Channel::receive(std::chrono::milliseconds limit) {
  while (pending_.find('\n') == std::string::npos) {
    pollfd request{socket_, POLLIN, 0};
    const int ready = poll(&request, 1, static_cast<int>(limit.count()));
    if (ready < 0 && errno == EINTR) continue;
    timed_out_ = ready == 0;
    std::array<char, 4096> buffer{};
    const ssize_t count = ready > 0 ? read(socket_, buffer.data(), buffer.size()) : 0;
    if (count <= 0) return std::nullopt;
    pending_.append(buffer.data(), count);
  }
  std::string line = pending_.substr(0, pending_.find('\n'));
  pending_.erase(0, line.size() + 1);
  return line;
}

}  // namespace chord
