// PyTorch's tensors, read through DLPack's C interface: several times faster than their Python attributes,
// and free of PyTorch's C++ ABI.
#pragma once

#include <dlpack.h>
#include <nanobind/nanobind.h>

#include <initializer_list>

#include "chord/chord.h"

namespace chord::python {

namespace nb = nanobind;

struct Dtype {
  DLDataTypeCode code;
  uint8_t bits;
  const char* name;  // in the module torch
};

constexpr Dtype kBfloat16{kDLBfloat, 16, "bfloat16"};
constexpr Dtype kFloat16{kDLFloat, 16, "float16"};
constexpr Dtype kFloat32{kDLFloat, 32, "float32"};
constexpr Dtype kFloat8{kDLFloat8_e4m3fn, 8, "float8_e4m3fn"};
constexpr Dtype kBool{kDLBool, 8, "bool"};
constexpr Dtype kUint8{kDLUInt, 8, "uint8"};
constexpr Dtype kInt32{kDLInt, 32, "int32"};
constexpr Dtype kInt64{kDLInt, 64, "int64"};

/// Finds PyTorch's DLPack functions. Comes before any Tensor.
void import_torch();

/// Gives the driver the memory that PyTorch's allocator holds unused.
void empty_torch_cache();

/// Arguments that are not tensors. Each error names the argument.
int64_t integer(const char* name, nb::handle object, int64_t low = INT64_MIN, int64_t high = INT64_MAX);
bool flag(const char* name, nb::handle object);

/// A checked argument. Each error names it.
class Tensor {
 public:
  using Dtypes = std::initializer_list<Dtype>;

  /// A contiguous tensor of one of these types.
  Tensor(const char* name, nb::handle object, Dtypes dtypes);

  /// Another, which must be on the device of this one.
  [[nodiscard]] Tensor beside(const char* name, nb::handle object, Dtypes dtypes) const;

  /// The same, but None gives an absent tensor, whose data is null and whose sizes are 0.
  [[nodiscard]] Tensor optional_beside(const char* name, nb::handle object, Dtypes dtypes) const;

  /// New tensors on its device, from PyTorch's allocator. Only a Call knows when they may be freed.
  [[nodiscard]] Tensor copy_as(Dtype dtype) const;
  [[nodiscard]] Tensor clamped_to_int32() const;
  [[nodiscard]] Tensor scratch(size_t bytes) const;

  /// An absent tensor passes.
  void require_shape(std::initializer_list<int64_t> shape) const;

  /// This many elements, in any shape. An absent tensor passes.
  void require_elements(int64_t count) const;

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] bool present() const { return object_.is_valid(); }
  [[nodiscard]] bool is(Dtype dtype) const;
  [[nodiscard]] int dimensions() const { return view_.ndim; }
  [[nodiscard]] int64_t size(int dimension) const {
    return dimension < view_.ndim ? view_.shape[dimension] : 0;
  }
  [[nodiscard]] int64_t elements() const { return elements_; }

  template <class T = void>
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(static_cast<char*>(view_.data) + view_.byte_offset);
  }

  /// Its GPU's ordinal. Throws if it is elsewhere.
  [[nodiscard]] int gpu() const;

  /// PyTorch's current stream on its GPU.
  [[nodiscard]] chord_stream stream() const;

 private:
  Tensor() = default;

  const char* name_ = "";
  nb::object object_;
  DLTensor view_{};
  int64_t elements_ = 0;
};

}  // namespace chord::python
