#include "measure/profile/profile.hpp"

#include <algorithm>

namespace assay {

std::vector<Portion> PhaseProfile::grouped(FunctionRef<std::string(const Portion&)> name) const {
  std::vector<Portion> all = launches;
  all.insert(all.end(), outside.begin(), outside.end());
  return group(all, name);
}

std::vector<Portion> PhaseProfile::rows(std::optional<int> most) const {
  std::vector<Portion> all =
      ranked(grouped([](const Portion& portion) { return portion.role + ' ' + portion.op; }), &Portion::us);
  if (most && *most < std::ssize(all)) all.resize(*most);
  return all;
}

std::vector<Portion> PhaseProfile::by_op() const {
  return ranked(grouped([](const Portion& portion) { return portion.op; }), &Portion::us);
}

std::vector<Portion> PhaseProfile::by_role() const {
  return ranked(grouped([](const Portion& portion) { return portion.role; }), &Portion::us);
}

std::vector<Portion> PhaseProfile::by_layer() const {
  return grouped([](const Portion& portion) { return portion.layer; });
}

std::vector<Portion> PhaseProfile::losses() const {
  constexpr size_t kMost = 5;
  if (!total().binding_limit()) return {};
  std::vector<Portion> sites =
      ranked(grouped([](const Portion& portion) { return site_name(portion); }), &Portion::lost_us);
  std::erase_if(sites, [](const Portion& site) { return site.lost_us() <= 0; });
  sites.resize(std::min(sites.size(), kMost));
  return sites;
}

Portion PhaseProfile::total() const {
  return grouped([](const Portion& /*portion*/) { return std::string("total"); }).front();
}

}  // namespace assay
