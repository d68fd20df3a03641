// One set of benchmark results, as text and as JSON.
#pragma once

#include <string>

#include "bench/bench.hpp"
#include "resolver/json_fields.hpp"

namespace chord {

Json record_of(const Timing& time);

std::string format_heading(const BenchReport& report);
std::string format_case(const CaseResult& result, const std::vector<PeerVersion>& peers);
std::string format_summary(const BenchReport& report);
std::string format_json(const BenchReport& report);

}  // namespace chord
