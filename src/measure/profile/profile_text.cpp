#include <fmt/core.h>

#include "measure/profile/profile_tables.hpp"
#include "measure/units.hpp"

namespace assay {
namespace {

using namespace profile_tables;

std::string headline(const PhaseProfile& phase) {
  std::string text = fmt::format("{}: {}, {} tokens/s", phase.wall.name,
                                 format_time(phase.wall.timing.mean_us), format_number(phase.tokens_per_s()));
  if (const Portion total = phase.total(); total.binding_limit())
    text += fmt::format(", {:.0f}% of the limit", 100 * phase.share_of(total.least_us()));
  return text + '\n';
}

std::string format_phase(const PhaseProfile& phase) {
  return headline(phase) +
         fmt::format("limits    {}\nrows' sum {}\noverhead  {}\n", describe_roofs(phase.roofs),
                     describe_sum(phase), describe_overhead(phase.overhead)) +
         paragraph(portion_table(phase, phase.rows(), "role and op")) +
         paragraph(portion_table(phase, phase.by_op(), "op")) +
         paragraph(portion_table(phase, phase.by_role(), "role")) +
         paragraph(portion_table(phase, phase.by_layer(), "layer")) + paragraph(loss_table(phase)) +
         paragraph(fusion_table(phase));
}

}  // namespace

std::string format_profile_text(const Profile& profile, std::optional<int> top) {
  std::string text = top ? "" : format_machine(profile.report.machine.device);
  for (const PhaseProfile& phase : profile.phases) {
    if (!text.empty()) text += '\n';
    text += top ? headline(phase) + lay_out(portion_table(phase, phase.rows(top), "role and op"))
                : format_phase(phase);
  }
  if (top || profile.report.notes.empty()) return text;
  text += '\n';
  for (const std::string& note : profile.report.notes) text += note + '\n';
  return text;
}

}  // namespace assay
