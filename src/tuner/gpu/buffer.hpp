// Device memory with guard bytes on both sides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace chord {

class DeviceBuffer {
 public:
  DeviceBuffer() = default;

  /// Zeroed. An empty buffer has a null pointer.
  explicit DeviceBuffer(size_t bytes);

  template <class T>
  explicit DeviceBuffer(const std::vector<T>& values) : DeviceBuffer(values.size() * sizeof(T)) {
    upload(values);
  }

  /// compute-sanitizer sees an access just past a buffer only where there is no guard.
  static void disable_guards();

  template <class T = void>
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(memory_.get() + guard_bytes_);
  }
  [[nodiscard]] size_t bytes() const { return bytes_; }

  template <class T>
  void upload(const std::vector<T>& values, size_t first = 0) {
    write(first * sizeof(T), values.data(), values.size() * sizeof(T));
  }

  template <class T>
  [[nodiscard]] std::vector<T> download(size_t first, size_t count) const {
    std::vector<T> values(count);
    read(first * sizeof(T), values.data(), count * sizeof(T));
    return values;
  }

  template <class T>
  [[nodiscard]] std::vector<T> download() const {
    return download<T>(0, bytes_ / sizeof(T));
  }

  /// For another process, through CUDA IPC: the data starts `offset` bytes into what `handle` opens.
  struct Export {
    std::vector<uint8_t> handle;
    size_t offset = 0;
  };
  [[nodiscard]] Export share() const;

  void fill(uint8_t byte);
  [[nodiscard]] bool guards_intact() const;

 private:
  struct Free {
    void operator()(uint8_t* memory) const;
  };

  void write(size_t offset, const void* from, size_t bytes);
  void read(size_t offset, void* to, size_t bytes) const;

  std::unique_ptr<uint8_t, Free> memory_;
  size_t bytes_ = 0;
  size_t guard_bytes_ = 0;
};

}  // namespace chord
