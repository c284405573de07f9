#pragma once

#include "text/chat/jinja/text.hpp"

namespace assay::jinja {

// The present time through strftime, in English. SOURCE_DATE_EPOCH replaces the clock, in UTC.
Text format_now(const Text& pattern);

}  // namespace assay::jinja
