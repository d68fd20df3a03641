#include "tensor.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <vector>

#include "errors.hpp"

namespace chord::python {
namespace {

struct Torch {
  nb::handle module;
  nb::handle tensor_type;
  const DLPackExchangeAPI* exchange;
};

const Torch& torch() {
  static const Torch found = [] {
    const nb::handle module = nb::module_::import_("torch").release();
    const nb::handle tensor_type = module.attr("Tensor");
    const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
    const auto* exchange = static_cast<const DLPackExchangeAPI*>(
        capsule.is_none() ? nullptr : nb::cast<nb::capsule>(capsule).data());
    if (exchange == nullptr || exchange->header.version.major != 1 ||
        exchange->dltensor_from_py_object_no_sync == nullptr)
      throw nb::import_error("chord needs PyTorch 2.11 or newer, with version 1 of DLPack's C interface");
    return Torch{module, tensor_type, exchange};
  }();
  return found;
}

std::string text(nb::handle object) { return nb::str(object).c_str(); }

[[noreturn]] void refuse_type(const char* name, const std::string& wanted, nb::handle given) {
  throw nb::type_error(fmt::format("{} must be {}, not {}", name, wanted, text(given)).c_str());
}

std::string names_of(Tensor::Dtypes dtypes) {
  std::vector<std::string> names;
  for (const Dtype& dtype : dtypes) names.push_back(fmt::format("torch.{}", dtype.name));
  return fmt::to_string(fmt::join(names, " or "));
}

}  // namespace

void import_torch() { torch(); }

void empty_torch_cache() { torch().module.attr("cuda").attr("empty_cache")(); }

int64_t integer(const char* name, nb::handle object, int64_t low, int64_t high) {
  int64_t value = 0;
  if (!nb::try_cast(object, value)) refuse_type(name, "a 64-bit integer", nb::repr(object));
  return within(value, low, high, name);
}

bool flag(const char* name, nb::handle object) {
  if (!nb::isinstance<nb::bool_>(object)) refuse_type(name, "True or False", nb::repr(object));
  return object.ptr() == Py_True;
}

Tensor::Tensor(const char* name, nb::handle object, Dtypes dtypes)
    : name_(name), object_(nb::borrow(object)), elements_(1) {
  if (!PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(torch().tensor_type.ptr())))
    refuse_type(name, "a tensor", object.type().attr("__name__"));
  if (torch().exchange->dltensor_from_py_object_no_sync(object.ptr(), &view_) != 0) {
    const std::string reason = text(nb::python_error().value());
    refuse("{} is not a plain tensor: {}", name, reason.substr(0, reason.find('\n')));
  }
  if (std::ranges::none_of(dtypes, [&](Dtype dtype) { return is(dtype); }))
    refuse_type(name, names_of(dtypes), object.attr("dtype"));

  bool contiguous = true;
  for (int i = view_.ndim - 1; i >= 0; --i) {
    contiguous = contiguous && (view_.shape[i] == 1 || view_.strides[i] == elements_);
    elements_ *= view_.shape[i];
  }
  if (!contiguous && elements_ > 0)
    refuse("{} must be contiguous, but has strides {}", name, text(object.attr("stride")()));
}

Tensor Tensor::beside(const char* name, nb::handle object, Dtypes dtypes) const {
  Tensor other(name, object, dtypes);
  const DLDevice& device = other.view_.device;
  if (device.device_type != view_.device.device_type || device.device_id != view_.device.device_id) {
    refuse("{} is on {}, but {} is on {}", name, text(object.attr("device")), name_,
           text(object_.attr("device")));
  }
  return other;
}

Tensor Tensor::optional_beside(const char* name, nb::handle object, Dtypes dtypes) const {
  return object.is_none() ? Tensor() : beside(name, object, dtypes);
}

Tensor Tensor::copy_as(Dtype dtype) const {
  return {name_, object_.attr("to")(torch().module.attr(dtype.name)), {dtype}};
}

Tensor Tensor::clamped_to_int32() const {
  return {name_, object_.attr("clamp")(INT32_MIN, INT32_MAX), {kInt64}};
}

Tensor Tensor::scratch(size_t bytes) const {
  const nb::object type = torch().module.attr(kUint8.name);
  return {"scratch", object_.attr("new_empty")(bytes, nb::arg("dtype") = type), {kUint8}};
}

void Tensor::require_shape(std::initializer_list<int64_t> shape) const {
  const std::span own(view_.shape, static_cast<size_t>(view_.ndim));
  if (present() && !std::ranges::equal(own, shape))
    refuse("{} has shape [{}], but must have [{}]", name_, fmt::join(own, ", "), fmt::join(shape, ", "));
}

void Tensor::require_elements(int64_t count) const {
  if (present() && elements_ != count)
    refuse("{} has {} elements, but must have {}", name_, elements_, count);
}

bool Tensor::is(Dtype dtype) const {
  return view_.dtype.code == dtype.code && view_.dtype.bits == dtype.bits && view_.dtype.lanes == 1;
}

int Tensor::gpu() const {
  if (view_.device.device_type != kDLCUDA)
    refuse("{} is on {}, but must be on a GPU", name_, text(object_.attr("device")));
  return view_.device.device_id;
}

chord_stream Tensor::stream() const {
  void* stream = nullptr;
  if (torch().exchange->current_work_stream(kDLCUDA, gpu(), &stream) != 0) throw nb::python_error();
  return static_cast<chord_stream>(stream);
}

}  // namespace chord::python
