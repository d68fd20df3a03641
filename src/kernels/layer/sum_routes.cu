// The sum that table entries time. It is compiled alone, so that its machine code can be hashed.
#include "layer/sum_routes.cuh"

const void* chord::sum_routes_entry() { return reinterpret_cast<const void*>(&sum_routes<false>); }
