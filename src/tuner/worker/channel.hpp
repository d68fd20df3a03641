// Lines of text over a socket.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace chord {

class Channel {
 public:
  /// Takes over the descriptor.
  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// A closed peer shows at the next receive().
  void send(const std::string& line) const;

  /// Nothing if the peer closed, or if it was silent for `limit`; timed_out() tells which.
  std::optional<std::string> receive(std::chrono::milliseconds limit = std::chrono::milliseconds(-1));
  [[nodiscard]] bool timed_out() const { return timed_out_; }

 private:
  int socket_;
  std::string pending_;
  bool timed_out_ = false;
};

}  // namespace chord
