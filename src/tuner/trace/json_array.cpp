// Reads as the text streams by: a tree of ten million numbers would take gigabytes.
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "trace/array.hpp"

namespace chord {
namespace {

class ArrayReader : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool null() override { return other("null"); }
  bool boolean(bool /*value*/) override { return other("true or false"); }
  bool string(string_t& /*value*/) override { return other("text"); }
  bool binary(binary_t& /*value*/) override { return other("bytes"); }
  bool number_integer(number_integer_t value) override { return number(static_cast<double>(value)); }
  bool number_unsigned(number_unsigned_t value) override { return number(static_cast<double>(value)); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return number(value); }
  bool key(string_t& /*name*/) override { return true; }
  bool end_object() override { return true; }

  bool start_object(size_t /*size*/) override {
    if (std::exchange(in_object_, true) || !open_.empty())
      refuse(
          "it nests objects, but must be lists of numbers: chord-convert-routing reads an engine's "
          "responses");
    return true;
  }

  bool start_array(size_t /*size*/) override {
    if (open_.empty() && !sizes_.empty()) refuse("its object holds more than one list");
    if (open_.size() == kMaxArrayDimensions)
      refuse("its lists are nested more than {} deep", kMaxArrayDimensions);
    if (!open_.empty()) ++open_.back();
    open_.push_back(0);
    if (open_.size() > sizes_.size()) {
      if (!values_.empty()) refuse("it has numbers and lists side by side");
      sizes_.emplace_back();
    }
    return true;
  }

  bool end_array() override {
    std::optional<size_t>& size = sizes_[open_.size() - 1];
    if (size.value_or(open_.back()) != open_.back())
      refuse("a list has {} items, but those before it have {}", open_.back(), size.value_or(0));
    size = open_.back();
    open_.pop_back();
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    refuse("it is neither .npy nor JSON: {}", error.what());
  }

  IntegerArray finish() {
    if (sizes_.empty()) refuse("it holds no list");
    IntegerArray array{{}, std::move(values_)};
    for (const std::optional<size_t>& size : sizes_) array.shape.push_back(size.value_or(0));
    return array;
  }

 private:
  /// Outside the lists, an object may hold notes of any kind.
  bool other(const char* what) const {
    if (!open_.empty()) refuse("its lists hold {}, but must hold numbers", what);
    return true;
  }

  bool number(double value) {
    if (open_.empty()) return true;
    if (open_.size() != sizes_.size()) refuse("it has numbers and lists side by side");
    ++open_.back();
    values_.push_back(whole_number(value));
    return true;
  }

  bool in_object_ = false;
  std::vector<size_t> open_;                  // the items so far of each open list
  std::vector<std::optional<size_t>> sizes_;  // at each depth
  std::vector<int32_t> values_;
};

}  // namespace

IntegerArray parse_json_array(std::string_view text) {
  ArrayReader reader;
  nlohmann::json::sax_parse(text, &reader);
  return reader.finish();
}

}  // namespace chord
