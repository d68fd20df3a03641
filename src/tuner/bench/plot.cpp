#include "bench/plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "base/arithmetic.hpp"
#include "bench/peer.hpp"

namespace chord {
namespace {

constexpr int kColumns = 3;
constexpr int kPanelWidth = 320;
constexpr int kPanelHeight = 250;
constexpr int kHeaderHeight = 44;

// The drawing area within a panel.
constexpr double kLeft = 52;
constexpr double kRight = kPanelWidth - 14;
constexpr double kTop = 30;
constexpr double kBottom = kPanelHeight - 46;
constexpr double kInset = 20;

struct Series {
  std::string label;
  std::string time;  // a JSON pointer into a case
  std::string style;
};

struct Panel {
  std::string title;
  std::string unit;
  std::map<int, Json> cases;  // by size
};

std::string escaped(const std::string& text) {
  std::string out;
  for (const char c : text) {
    if (c == '<' || c == '>' || c == '&') {
      out += fmt::format("&#{};", int{c});
    } else {
      out += static_cast<unsigned char>(c) < ' ' ? ' ' : c;  // XML has no way to write a control character
    }
  }
  return out;
}

std::string text_at(double x, double y, const std::string& text, const char* attributes) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, escaped(text));
}

std::string unit_of(const Json& c) {
  const bool grouped = is_grouped(parse_layout(text_field(c, "layout")));
  if (c["phase"] == "remote" || (!grouped && c["phase"] == "prefill")) return "tokens in the system";
  return grouped ? "rows per expert" : "tokens";
}

std::vector<Panel> panels_of(const Json& cases) {
  std::vector<Panel> panels;
  for (const Json& c : cases) {
    std::string title =
        fmt::format("{} {} {}", text_field(c, "profile"), text_field(c, "layout"), text_field(c, "phase"));
    if (c["routing"] != "uniform" && c["routing"] != "balanced") title += ", " + text_field(c, "routing");
    auto panel = std::ranges::find(panels, title, &Panel::title);
    if (panel == panels.end()) panel = panels.insert(panel, {title, unit_of(c), {}});
    panel->cases[c["size"]] = c;
  }
  return panels;
}

std::vector<Series> series_of(const Json& first_case) {
  std::vector<Series> series{{"floor", "/floor_us", "stroke='#777' stroke-dasharray='5 4'"}};
  for (const PeerKind& peer : kPeers) {
    if (!first_case.contains("peers") || !first_case["peers"].contains(peer.name)) continue;
    series.push_back({fmt::format("{} {}", peer.title, text_field(first_case["peers"][peer.name], "version")),
                      fmt::format("/peers/{}/us", peer.name), fmt::format("stroke='{}'", peer.colour)});
  }
  series.push_back({"chord", "/us", "stroke='#0072b2'"});
  return series;
}

double time_of(const Json& c, const Series& series) { return c.at(Json::json_pointer(series.time)); }

/// 1, 2 or 5 times a power of ten, of which at most five reach `most`.
double tick_for(double most) {
  for (double power = 1;; power *= 10) {
    for (const double digit : {1, 2, 5}) {
      if (5 * digit * power >= most) return digit * power;
    }
  }
}

/// Sizes lie on a logarithmic axis. Times start at zero, so that heights compare.
std::string draw(const Panel& panel, const std::vector<Series>& all_series) {
  double most = 1;
  for (const auto& [size, c] : panel.cases) {
    for (const Series& series : all_series) most = std::max(most, time_of(c, series));
  }
  const double tick = tick_for(most);
  const int ticks = static_cast<int>(std::ceil(most / tick));
  const double least_size = panel.cases.begin()->first;
  const double span = std::log(panel.cases.rbegin()->first / least_size);
  const auto x_of = [&](int size) {
    return std::lerp(kLeft + kInset, kRight - kInset, span > 0 ? std::log(size / least_size) / span : 0.5);
  };
  const auto y_of = [&](double us) { return std::lerp(kBottom, kTop, us / (ticks * tick)); };

  std::string svg = text_at(kLeft, kTop - 12, panel.title, "font-weight='bold'");
  svg += text_at((kLeft + kRight) / 2, kBottom + 33, panel.unit, "text-anchor='middle' fill='#555'");
  for (int i = 0; i <= ticks; ++i) {
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#ddd'/>\n", kLeft, y_of(i * tick), kRight);
    svg += text_at(kLeft - 6, y_of(i * tick) + 4, fmt::format("{:.0f}", i * tick), "text-anchor='end'");
  }
  double last_label = 0;
  for (const auto& [size, c] : panel.cases) {
    if (x_of(size) - last_label < 2 * kInset) continue;
    last_label = x_of(size);
    svg += text_at(last_label, kBottom + 16, std::to_string(size), "text-anchor='middle'");
  }
  for (const Series& series : all_series) {
    std::string points;
    svg += fmt::format("<g {} stroke-width='2' fill='none'>", series.style);
    for (const auto& [size, c] : panel.cases) {
      const double y = y_of(time_of(c, series));
      points += fmt::format("{:.1f},{:.1f} ", x_of(size), y);
      svg += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='1.5' stroke-dasharray='none'/>", x_of(size), y);
    }
    svg += fmt::format("<polyline points='{}'/></g>\n", points);
  }
  return svg;
}

std::string draw_header(const std::string& device, std::vector<Series> all_series) {
  std::ranges::reverse(all_series);  // what is drawn last is named first
  std::string svg = text_at(12, 18, device + ": gate_up + down, in \u00b5s", "font-weight='bold'");
  double x = 12;
  for (const Series& series : all_series) {
    svg += fmt::format("<path d='M{} 33h24' {} stroke-width='2'/>\n", x, series.style);
    svg += text_at(x + 30, 37, series.label, "");
    x += 50 + 7 * static_cast<double>(series.label.size());
  }
  return svg;
}

}  // namespace

std::string plot_svg(const Json& results) {
  const std::vector<Panel> panels = panels_of(results["cases"]);
  const std::vector<Series> series = series_of(results["cases"].at(0));
  const auto count = static_cast<int>(panels.size());
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {0} {1}' width='{0}' height='{1}' "
      "font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n",
      std::clamp(count, 2, kColumns) * kPanelWidth, kHeaderHeight + ceil_div(count, kColumns) * kPanelHeight);
  svg += draw_header(results["device"], series);
  for (int i = 0; i < count; ++i) {
    svg += fmt::format("<g transform='translate({} {})'>\n{}</g>\n", i % kColumns * kPanelWidth,
                       kHeaderHeight + i / kColumns * kPanelHeight, draw(panels[i], series));
  }
  return svg + "</svg>\n";
}

}  // namespace chord
