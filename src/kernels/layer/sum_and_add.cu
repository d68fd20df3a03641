#include "layer/sum_routes.cuh"

const void* chord::sum_and_add_entry() { return reinterpret_cast<const void*>(&sum_routes<true>); }
