#pragma once

// The whole public API. docs/graph-api.md describes it.
#include "assay/device.hpp"
#include "assay/error.hpp"
#include "assay/graph.hpp"
#include "assay/session.hpp"
