// The binding's functions that launch kernels.
#pragma once

#include <nanobind/nanobind.h>

namespace chord::python {

int indexed_block_size(int experts, int64_t rows, int64_t expected_rows);

void define_launches(nanobind::module_& module);

}  // namespace chord::python
