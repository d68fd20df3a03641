#include "model/expert_names.hpp"

#include <algorithm>
#include <regex>

#include "base/error.hpp"
#include "model/format.hpp"

namespace chord {
namespace {

constexpr size_t kMostPatternBytes = 2000;  // std::regex recurses on its pattern
constexpr int kMostSteps = 10'000'000;      // for one pattern, over all names

[[noreturn]] void give_up() { throw std::regex_error(std::regex_constants::error_complexity); }

/// std::regex backtracks without a limit. It looks for the text's end at each step, so this counts those.
struct CountingIterator : std::string::const_iterator {
  using Base = std::string::const_iterator;
  int* steps = nullptr;

  CountingIterator() = default;
  CountingIterator(Base place, int* counter) : Base(place), steps(counter) {}

  CountingIterator& operator++() { return Base::operator++(), *this; }
  CountingIterator& operator--() { return Base::operator--(), *this; }
  bool operator==(const CountingIterator& other) const {
    if (steps != nullptr && ++*steps > kMostSteps) give_up();
    return base() == other.base();
  }
  bool operator!=(const CountingIterator& other) const { return !(*this == other); }
};

/// A config does not name its modules, so these are the spellings of the families that vLLM has.
bool matches_in_layer(const std::regex& pattern, Module module, size_t layer, int& steps) {
  const auto ends = module == Module::kExperts ? std::vector{""} : std::vector{".0.down_proj", ".0.w2"};
  for (const char* root : {"model", "language_model.model", "model.language_model", "backbone"}) {
    for (const char* block : {"mlp.", "block_sparse_moe.", "mixer.", "ffn.", "feed_forward.", "moe.", ""}) {
      for (const char* end : ends) {
        const std::string name = fmt::format("{}.layers.{}.{}experts{}", root, layer, block, end);
        if (std::regex_search(CountingIterator(name.begin(), &steps), CountingIterator(name.end(), &steps),
                              pattern, std::regex_constants::match_continuous))
          return true;
      }
    }
  }
  return false;
}

}  // namespace

Layers moe_layers(const Json& model) {
  Layers layers;
  const int most = static_cast<int>(layers.size());
  const int count = std::clamp(integer_or(model, "num_hidden_layers", 0, INT32_MAX, most), 1, most);
  const int dense = integer_or(model, "first_k_dense_replace", 0, INT32_MAX, 0);
  for (int layer = std::min(dense, count - 1); layer < count; ++layer) layers.set(layer);
  return layers;
}

Layers layers_matching(const std::string& pattern, Module module, const Layers& among) {
  try {
    // Python's anchors would read as letters.
    if (pattern.size() > kMostPatternBytes || std::regex_search(pattern, std::regex(R"(\\[AZ])"))) give_up();
    const std::regex compiled(pattern);
    Layers found;
    int steps = 0;
    for (size_t layer = 0; layer < among.size(); ++layer)
      found[layer] = among[layer] && matches_in_layer(compiled, module, layer, steps);
    return found;
  } catch (const std::regex_error&) {
    refuse("chord cannot tell whether the pattern '{:.80}' names the experts: write a profile", pattern);
  }
}

Layers layers_named(const std::string& name, const Layers& among) {
  if (name.find(".experts") == std::string::npos) return {};
  const size_t at = name.find("layers.");
  if (at == std::string::npos) return among;
  const size_t layer = std::strtoul(&name[at + 7], nullptr, 10);
  return layer < among.size() ? among & Layers().set(layer) : Layers();
}

}  // namespace chord
