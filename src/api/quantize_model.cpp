#include "api/quantize_model.hpp"

#include <algorithm>

#include "api/checkpoint_layout.hpp"
#include "api/model_files.hpp"
#include "api/policy.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "formats/quantized/staged_folder.hpp"

namespace assay {
namespace {

void require_writable_model(const std::string& name, ModelSource& source) {
  if (source.fetch_gguf(ModelPart::config)) {
    fail(
        "{}: a GGUF file has no config.json or tokenizer files to copy. Start from the safetensors "
        "checkpoint, "
        "or give --weights when you run this one.",
        name);
  }
  if (describe_decoder(fetch_config(source)).family == "gpt2") {
    fail(
        "{}: gpt2 stores its matrices transposed, which no quantized format can. Give --weights when you run "
        "it.",
        name);
  }
}

Decoder build_with(const WeightChoice& weights, const ModelFiles& files) {
  Decoder decoder = build_decoder(files, {.context = 1, .page_tokens = 1, .weights = weights});
  require_one_format(decoder);
  return decoder;
}

}  // namespace

QuantizeResult quantize_model(const QuantizeRequest& request, const DownloadEvents& events,
                              const std::function<void(int64_t done_bytes, int64_t total_bytes)>& progress) {
  const WeightChoice weights = resolve_policy({.weights = request.weights}).weights;
  quantized::StagedFolder::require_free(request.destination);
  ThreadPool pool(request.threads.value_or(std::min(usable_cores(), ThreadPool::kMaxThreads)));
  const std::unique_ptr<ModelSource> source = ModelSource::open(request.model, events);
  require_writable_model(request.model, *source);
  if (!source->is_present(ModelPart::weights)) build_with(weights, {.config = fetch_config(*source)});

  const ModelFiles files = fetch_model_files(*source, /*random_weights=*/false);
  const Checkpoint& checkpoint = files.checkpoint.value();
  const Decoder decoder = build_with(weights, files);
  const std::vector<NamedTensor> tensors = lay_out(checkpoint, decoder);

  QuantizeResult result = {.weights = to_string(weights)};
  for (const std::string& name : checkpoint.names()) result.source_bytes += checkpoint.tensor(name)->bytes();
  for (const auto& [name, tensor] : tensors) result.parameters += tensor->rows() * tensor->columns();
  const WriteOptions options = {.source = source->fetch(ModelPart::tokenizer),
                                .destination = request.destination,
                                .unties_head = has_own_head(decoder),
                                .progress = [&](int64_t done, int64_t total) {
                                  result.written_bytes = total;
                                  if (progress) progress(done, total);
                                }};
  if (!write_checkpoint(tensors, options, pool))
    fail("interrupted, so {} was not written.", request.destination.string());
  return result;
}

}  // namespace assay
