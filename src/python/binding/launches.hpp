// The binding's functions that launch kernels.
#pragma once

#include <nanobind/nanobind.h>

namespace chord::python {

void define_launches(nanobind::module_& module);
void define_layer_launches(nanobind::module_& module);
void define_dense_launch(nanobind::module_& module);

}  // namespace chord::python
