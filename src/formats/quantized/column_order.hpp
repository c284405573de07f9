#pragma once

#include "formats/quantized/module.hpp"

namespace assay::quantized {

// Presents the module's weight. If `group_of_column` exists and scatters the groups, the columns are sorted
// by group, and the float vector `input_order` has the original place of each.
void present_in_group_order(Module& module, Tensor weight, const StoredTensor& group_of_column);

}  // namespace assay::quantized
