#include <cstdlib>

#include "base/error.hpp"
#include "formats/gguf/sketch.hpp"
#include "text/gguf/gguf_text.hpp"

namespace {

using namespace assay;

void read_tensors(const GgufModel& model) {
  for (const auto& [name, stored] : model.tensors()) {
    if (stored.entry.offset < 0 || stored.entry.offset + stored.entry.bytes > stored.file->size())
      std::abort();
    stored.open()->read_floats();
  }
}

void read_config(const GgufModel& model) { model.config(); }

void read_checkpoint(const GgufModel& model) {
  const Checkpoint checkpoint = model.checkpoint();
  for (const std::string& name : checkpoint.names()) checkpoint.tensor(name)->read_floats();
}

void read_text(const GgufModel& model) {
  gguf::read_template(model.metadata());
  gguf::read_tokenizer(model.metadata()).encode("ab <s> é");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto read : {read_tensors, read_config, read_checkpoint, read_text}) {
    try {
      read(test::model_of(std::string(reinterpret_cast<const char*>(data), size)));
    } catch (const Error&) {
      continue;
    }
  }
  return 0;
}
