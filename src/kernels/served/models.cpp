// The one answer to what chord can serve. The engines' plugins and the tuner all ask here.
#include "served/models.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <vector>

#include "served/activation.hpp"
#include "served/kernel_sets.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

std::string in_case(std::string text, int (*convert)(int)) {
  std::ranges::transform(text, text.begin(), [&](unsigned char c) { return convert(c); });
  return text;
}

/// A name is shown in capitals, as in INT8. A phrase stays as it is.
std::string shown(const std::string& name) {
  return name.find(' ') == std::string::npos ? in_case(name, &toupper) : name;
}

int format_of(const chord_model& model) {
  const std::string weights = model.weights != nullptr ? model.weights : kFormats[0].weights;
  const std::string activations =
      model.activations != nullptr ? model.activations : kFormats[0].activations();
  const std::string key = in_lower_case(weights) + (model.zero_points != 0 ? "-zeros" : "");
  if (const int format = format_for(key, in_lower_case(activations), model.group_size); format >= 0)
    return format;

  std::set<std::string> all_weights;
  std::set<std::string> its_activations;
  for (const KernelSet& set : kKernelSets) all_weights.insert(kFormats.at(set.format).description);
  for (const FormatInfo& format : kFormats) {
    if (format.weights == key) its_activations.insert(shown(format.activations()));
  }
  if (its_activations.empty()) {
    refuse("its experts are {}{}, but chord serves {}", shown(weights),
           model.zero_points != 0 ? " with zero points" : "", fmt::join(all_weights, ", "));
  }
  refuse("its activations are {}, but chord serves {}", shown(activations), fmt::join(its_activations, ", "));
}

}  // namespace

std::string in_lower_case(std::string name) { return in_case(std::move(name), &tolower); }

int format_for(std::string_view weights, std::string_view activations, int group_size) {
  const int format = find_format(weights, activations, group_size);
  if (format < 0 || has_kernels(format)) return format;
  return has_kernels(with_finest_groups(format)) ? with_finest_groups(format) : format;
}

int known_format(const chord_model& model) {
  const int format = format_of(model);
  if (model.act_order != 0) refuse("its weights use act-order, which chord does not serve");
  if (model.group_size != 0 && !takes_group(format, model.group_size)) {
    refuse("its group_size is {}, but chord serves {}",
           model.group_size < 0 ? "a whole channel" : std::to_string(model.group_size), groups_of(format));
  }
  return format;
}

int check_model(const chord_model& model) {
  const int format = known_format(model);
  const chord_activation activation = model.activation != nullptr ? *model.activation : chord_activation{};
  check_activation(activation, has_gate(activation));
  kernel_set_for(format, activation, model.bias != 0);
  if (model.experts != 0)
    check_layer(model.experts, model.hidden, model.width, model.top_k, model.max_tokens);
  for (const int k : {model.hidden, model.width}) check_row_length(format, k);
  return format;
}

std::string described(int format) {
  const FormatInfo& info = kFormats.at(format);
  return fmt::format(
      "{}{}{}", info.description,
      has_finest_groups(format) ? "" : fmt::format(" in groups of {}", info.group_sizes[0]),
      info.rows == RowType::kBf16 ? "" : fmt::format(" for {} activations", shown(info.activations())));
}

bool takes_group(int format, int group_size) {
  return group_size > 0 && std::ranges::count(kFormats.at(format).group_sizes, group_size) != 0;
}

std::string groups_of(int format) {
  std::vector<int> sizes;
  std::ranges::remove_copy(kFormats.at(format).group_sizes, std::back_inserter(sizes), 0);
  return fmt::to_string(fmt::join(sizes, ", "));
}

}  // namespace chord
