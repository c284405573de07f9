#pragma once

#include <optional>
#include <string>

#include "graph/backend.hpp"

namespace assay {

// Finds the first launch that yields an infinity or a NaN.
class NonFiniteFinder : public Observer {
 public:
  void after(const Launch& launch, Program& program) override;

  bool found() const { return where_.has_value(); }
  // Where it was and what to do, in whole sentences.
  std::string report() const;

 private:
  std::optional<Label> where_;
  bool read_f16_cache_ = false;
};

}  // namespace assay
