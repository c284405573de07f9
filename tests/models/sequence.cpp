#include "models/sequence.hpp"

#include <numeric>

#include "backends/reference/reference_backend.hpp"

namespace assay::test {
namespace {

std::vector<int32_t> count_from(int32_t first, size_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

}  // namespace

Sequence::Sequence(Backend& backend, const ModelFiles& model, int context)
    : Sequence(backend, model, DecoderOptions{.context = context, .kv = DType::f32}) {}

Sequence::Sequence(Backend& backend, const ModelFiles& model, DecoderOptions options) {
  options.page_tokens = backend.page_tokens();
  Decoder decoder = build_decoder(model, options);
  ports_ = decoder.ports;
  const int64_t pages = decoder.graph.shape(ports_.kv_groups[0].page_table).columns();
  program_ = backend.compile(std::move(decoder.graph),
                             {.extents = {.tokens = options.context, .sequences = 1, .outputs = 1},
                              .pages = std::vector<int64_t>(ports_.kv_groups.size(), pages)});
  for (const KvGroup& group : ports_.kv_groups) program_->write(group.page_table, count_from(0, pages));
}

std::vector<float> Sequence::feed(const std::vector<int32_t>& tokens) {
  const auto count = static_cast<int32_t>(tokens.size());
  program_->write(ports_.tokens, tokens);
  program_->write(ports_.positions, count_from(length_, count));
  program_->write(ports_.sequences, std::vector<int32_t>(count, 0));
  program_->write(ports_.output_rows, std::vector<int32_t>{count - 1});
  program_->run({.tokens = count, .sequences = 1, .outputs = 1});
  length_ += count;
  const std::span<const float> logits = program_->read(ports_.logits);
  return {logits.begin(), logits.end()};
}

std::vector<float> sample_logits(const ModelFiles& model) {
  return Sequence(*make_reference_backend(), model, 16).feed(count_from(40, 12));
}

}  // namespace assay::test
