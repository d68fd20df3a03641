#include "trace/trace.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"
#include "resolver/json_fields.hpp"

namespace chord {
namespace {

constexpr size_t kMaxTraceBytes = 1024 * kMebibyte;
constexpr size_t kMaxLayers = 1024;
constexpr size_t kBusiest = 4;

int64_t sum_of(std::span<const int64_t> counts) { return std::reduce(counts.begin(), counts.end()); }

/// Takes `wanted` of the pool's routes without replacement, by Floyd's method: all of them if it has no more.
std::vector<int> thin_out(std::vector<int64_t> pool, int64_t wanted, std::mt19937_64& random) {
  std::partial_sum(pool.begin(), pool.end(), pool.begin());
  std::unordered_set<int64_t> taken;
  std::vector<int> counts(pool.size());
  for (int64_t last = pool.back() - wanted; last < pool.back(); ++last) {
    auto route = static_cast<int64_t>(random() % (last + 1));
    if (!taken.insert(route).second) taken.insert(route = last);
    ++counts[std::ranges::upper_bound(pool, route) - pool.begin()];
  }
  return counts;
}

/// The converter does not know of the experts past the last one that has a route.
void widen(IntegerArray& counts, size_t experts) {
  const size_t width = counts.shape.back();
  if (width == 0 || width >= experts) return;
  if (counts.values.size() / width * experts > kMaxArrayValues)
    refuse("it has more than {} counts", kMaxArrayValues);
  std::vector<int32_t> values(counts.values.size() / width * experts);
  for (size_t i = 0; i < counts.values.size(); ++i)
    values[i / width * experts + i % width] = counts.values[i];
  counts.values = std::move(values);
  counts.shape.back() = experts;
}

void check_ids(const IntegerArray& ids, int experts) {
  const auto bad = std::ranges::find_if(ids.values, [&](int32_t id) { return id >= experts; });
  if (bad == ids.values.end()) return;
  const size_t row = (bad - ids.values.begin()) / ids.shape.back();
  const size_t layers = ids.shape.size() == 3 ? ids.shape[1] : 1;
  refuse("token {}, layer {} has id {}, but the model has {} experts", row / layers, row % layers, *bad,
         experts);
}

/// JSON would have a bracket on the first line that has any separator.
bool looks_like_a_table(std::string_view text) {
  const size_t separator = text.find_first_of(",;\t[{");
  return separator != std::string_view::npos && text[separator] != '[' && text[separator] != '{' &&
         text.substr(0, separator).find_first_not_of(" \r\n\xef\xbb\xbf") != std::string_view::npos;
}

}  // namespace

std::span<const int32_t> Trace::step_of(size_t step, size_t layer) const {
  return std::span(values_).subspan((step * layers_ + layer) * width_, width_);
}

// Engines leave dense layers and unused steps zero, which is not traffic on expert 0. A negative id is
// padding.
template <class Visit>
void Trace::for_each_route(size_t step, size_t layer, Visit visit) const {
  const std::span<const int32_t> row = step_of(step, layer);
  const bool may_be_unused = width_ > 1 && holds_ids_ == holds_tokens_;
  if (may_be_unused && std::ranges::all_of(row, [](int32_t value) { return value == 0; })) return;
  for (size_t i = 0; i < width_; ++i) {
    if (holds_ids_ && row[i] >= 0) visit(row[i], 1);
    if (!holds_ids_) visit(static_cast<int>(i), row[i]);
  }
}

Trace::Trace(IntegerArray array, const Profile& profile, const std::vector<std::string>& given_axes)
    : experts_(profile.experts), local_experts_(profile.local_experts()) {
  const std::vector<std::string> axes = given_axes.empty() ? array.axes : given_axes;
  const auto has_axis = [&](const char* name) { return std::ranges::count(axes, name) != 0; };
  const bool names_its_counts = given_axes.empty() && has_axis("experts");
  assumed_axes_ = axes.empty() ? array.shape.size() : 0;
  if (!axes.empty()) array = in_trace_order(array, axes);
  if (names_its_counts) widen(array, experts_);
  const std::vector<size_t>& shape = array.shape;
  width_ = shape.back();
  holds_tokens_ = axes.empty() ? std::cmp_equal(width_, profile.top_k) : has_axis("top_k");
  holds_ids_ = holds_tokens_ || has_axis("routes");
  if (!axes.empty() && !has_axis("routes") &&
      std::cmp_not_equal(width_, holds_ids_ ? profile.top_k : experts_)) {
    refuse("its {} axis has {} items, but the model has {}", holds_ids_ ? "top_k" : "experts", width_,
           holds_ids_ ? profile.top_k : experts_);
  }
  if (!holds_ids_ && std::cmp_not_equal(width_, experts_)) {
    refuse(
        "its shape is [{}], but the last size must be the model's top_k ({}) for ids, or its experts ({}) "
        "for counts",
        fmt::join(shape, ", "), profile.top_k, experts_);
  }
  if (array.values.empty()) refuse("it holds no routes");
  if (holds_ids_) check_ids(array, experts_);
  if (holds_tokens_ && shape.size() > 1) dropped_ = drop_warm_up(array);
  values_ = std::move(array.values);
  steps_ = shape.size() > 1 ? shape[0] : 1;
  if (shape.size() == 3) layers_ = shape[1];
  if (layers_ > kMaxLayers)
    refuse("it has {} layers, but the limit is {}: name its axes with --routing-axes", layers_, kMaxLayers);

  totals_.assign(layers_, std::vector<int64_t>(experts_));
  for (size_t step = 0; step < steps_; ++step) {
    for (size_t layer = 0; layer < layers_; ++layer) {
      for_each_route(step, layer, [&](int expert, int routes) {
        if (routes < 0) refuse("step {}, layer {} has a count of {}", step, layer, routes);
        totals_[layer][expert] += routes;
      });
    }
  }
  for (size_t layer = 0; layer < layers_; ++layer) {
    for (int first = 0; first < experts_; first += local_experts_) {
      if (sum_of(std::span(totals_[layer]).subspan(first, local_experts_)) > 0)
        busy_.emplace_back(layer, first);
    }
  }
  if (busy_.empty()) refuse("it holds no routes");
}

Draw Trace::sample(Draw draw) const {
  std::mt19937_64 random(draw.seed);
  const int64_t wanted = int64_t{draw.tokens} * draw.top_k;
  draw.traffic = Traffic::kRecorded;
  do {
    // The chosen rank's experts come first, as the local ones of a draw do.
    const auto [layer, first_expert] = busy_[random() % busy_.size()];
    std::vector<int64_t> pool(draw.total_experts);
    int64_t pooled = 0;
    const auto add = [&, first = first_expert](int expert, int64_t routes) {
      const int place = (expert - first + experts_) % experts_;
      if (place >= draw.total_experts) return;
      pool[place] += routes;
      pooled += routes;
    };

    // A trace shorter than the batch goes in several times.
    for (int expert = 0; expert < experts_; ++expert) add(expert, totals_[layer][expert]);
    const int64_t laps = wanted / pooled;
    for (int64_t& routes : pool) routes *= laps;
    pooled *= laps;
    size_t step = random() % steps_;
    while (pooled < wanted) for_each_route(step++ % steps_, layer, add);
    draw.counts = thin_out(std::move(pool), wanted, random);
  } while (std::reduce(draw.counts.begin(), draw.counts.begin() + draw.local_experts) == 0);
  return draw;
}

std::string Trace::describe() const {
  int64_t routes = 0;
  int layers = 0;
  double busiest_share = 0;
  double busiest_rank = 0;
  const size_t busiest = std::min<size_t>(kBusiest, experts_);
  for (std::vector<int64_t> counts : totals_) {
    const auto total = static_cast<double>(sum_of(counts));
    if (total == 0) continue;
    routes += sum_of(counts);
    ++layers;
    int64_t most = 0;
    for (int first = 0; first < experts_; first += local_experts_)
      most = std::max(most, sum_of(std::span(counts).subspan(first, local_experts_)));
    busiest_rank += static_cast<double>(most) * experts_ / local_experts_ / total;
    std::ranges::sort(counts, std::greater{});
    busiest_share += static_cast<double>(sum_of(std::span(counts).first(busiest))) / total;
  }
  std::string text = fmt::format(
      "Routing: {} routes, from {} {} and {} MoE layers. In the mean layer, the {} busiest experts take "
      "{:.1f}% of them (uniform: {:.1f}%)",
      routes, steps_, holds_tokens_ ? "tokens" : "steps", layers, busiest, 100 * busiest_share / layers,
      100.0 * static_cast<double>(busiest) / experts_);
  if (local_experts_ < experts_)
    text += fmt::format(", and the busiest rank {:.2f}x its share", busiest_rank / layers);
  text += ".\n";
  if (dropped_ > 0)
    text +=
        fmt::format("notice: {} repeated rows were dropped, as an engine's warm-up leaves them.\n", dropped_);
  if (assumed_axes_ < 2) return text;
  const char* step = holds_ids_ ? "tokens" : "steps";
  const char* last = holds_ids_ ? "top_k" : "experts";
  const bool has_layers = assumed_axes_ == 3;
  return text + fmt::format(
                    "Its axes were read as {},{}{}. If the first is the layers, pass --routing-axes "
                    "layers,{}{}{}.\n",
                    step, has_layers ? "layers," : "", last, has_layers ? step : "", has_layers ? "," : "",
                    last);
}

Trace read_trace(const std::filesystem::path& path, const Profile& profile,
                 const std::vector<std::string>& axes) {
  const std::string bytes = read_file(path, kMaxTraceBytes);
  try {
    if (bytes.starts_with("PK"))
      refuse("it is a torch file or a .npz archive: convert it with chord-convert-routing");
    if (bytes.starts_with('\x93')) return {parse_npy(bytes), profile, axes};
    if (looks_like_a_table(bytes))
      refuse(
          "it looks like CSV: chord-convert-routing converts a file with a header and one row for each "
          "route");
    if (looks_like_token_lines(bytes)) return {parse_token_lines(bytes), profile, axes};
    return {parse_json_array(bytes), profile, axes};
  } catch (const Error& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

}  // namespace chord
