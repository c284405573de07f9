#pragma once

#include <string>
#include <vector>

#include "measure/profile/profile.hpp"
#include "measure/text_table.hpp"

// The words and figures of a profile, which the terminal and the page lay out in their own ways.
namespace assay::profile_tables {

// `what` heads the column of names.
TextTable portion_table(const PhaseProfile& phase, const std::vector<Portion>& portions, std::string what);
TextTable loss_table(const PhaseProfile& phase);
// The few largest savings.
TextTable fusion_table(const PhaseProfile& phase);

std::string percent(double fraction);
// Such as "32.0 GB/s memory bandwidth, 190 GFLOP/s f32 peak".
std::string describe_roofs(const Roofs& roofs);
std::string describe_overhead(const Overhead& overhead);
std::string describe_sum(const PhaseProfile& phase);

}  // namespace assay::profile_tables
