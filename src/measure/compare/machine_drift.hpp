#pragma once

#include "measure/compare/judgement.hpp"
#include "measure/compare/saved_run.hpp"

namespace assay {

// What the limits alone could have done to a row's time. Each limit is the row's own reading if both runs
// have one of the same kind, and else the machine's.
Drift drift_of(const SavedRow& before, const SavedRow& after, const SavedLimits& old_machine,
               const SavedLimits& new_machine);

}  // namespace assay
