#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/slice.hpp"
#include "graph/backend.hpp"
#include "models/decoder.hpp"

namespace assay {

// Packs slices into a decoder's inputs and runs it.
class BatchRunner {
 public:
  BatchRunner(Backend& backend, Decoder decoder, const Capacity& capacity);

  Program& program() const { return *program_; }
  const DecoderPorts& ports() const { return ports_; }

  // The wanted rows of logits, in the slices' order, valid until the next run. Allocates nothing.
  std::span<const float> run(std::span<const Slice> slices, Observer* observer);

 private:
  void write_page_table(int group, std::span<const Slice> slices);

  DecoderPorts ports_;
  std::unique_ptr<Program> program_;
  std::vector<int32_t> tokens_;
  std::vector<int32_t> positions_;
  std::vector<int32_t> sequences_;
  std::vector<int32_t> output_rows_;
  int64_t table_width_;
  std::vector<int32_t> page_table_;
};

}  // namespace assay
