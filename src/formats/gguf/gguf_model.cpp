#include "formats/gguf/gguf_model.hpp"

#include <utility>

#include "base/error.hpp"
#include "formats/gguf/architectures.hpp"
#include "formats/gguf/file_names.hpp"
#include "formats/gguf/renamed_tensors.hpp"

namespace assay {
namespace {

constexpr const char* kGetAllSplits =
    "Keep all splits of one conversion in one folder, named NAME-00001-of-0000N.gguf and so on.";

void require_split(const gguf::Metadata& metadata, int64_t index, int64_t splits) {
  if (const int64_t number = metadata.integer("split.no", 0); number != index) {
    metadata.refuse("split.no", fmt::format("{} where {} is needed", number, index),
                    index == 0 ? "Give the first split, NAME-00001-of-0000N.gguf." : kGetAllSplits);
  }
  // A merged file has a count of zero.
  if (const int64_t count = metadata.integer("split.count", 1); std::max<int64_t>(count, 1) != splits) {
    metadata.refuse("split.count", fmt::format("{}, but the file's name implies {}", count, splits),
                    kGetAllSplits);
  }
}

}  // namespace

GgufModel::GgufModel(const std::string& first)
    : GgufModel(first, [](const std::string& name) { return gguf::open_file(name); }) {}

GgufModel::GgufModel(const std::string& first, FunctionRef<gguf::File(const std::string&)> open)
    : metadata_(add_file(open(first))) {
  const std::vector<std::string> names = gguf::split_names(first);
  const int64_t splits = std::ssize(names);
  require_split(metadata_, 0, splits);
  for (int64_t index = 1; index < splits; ++index) require_split(add_file(open(names[index])), index, splits);
  const int64_t held = std::ssize(tensors_);
  if (const int64_t count = metadata_.integer("split.tensors.count", held); splits > 1 && count != held) {
    metadata_.refuse("split.tensors.count", fmt::format("{}, but the splits hold {}", count, held),
                     kGetAllSplits);
  }
}

gguf::Metadata GgufModel::add_file(const gguf::File& file) {
  gguf::Header header = gguf::read_header(*file);
  for (auto& [name, entry] : header.tensors) {
    if (!tensors_.emplace(name, gguf::StoredTensor{file, name, std::move(entry)}).second)
      header.metadata.refuse(name, "that an earlier split has this tensor too", kGetAllSplits);
  }
  return std::move(header.metadata);
}

ConfigFile GgufModel::config() const { return gguf::make_config(*this); }

Checkpoint GgufModel::checkpoint() const { return gguf::rename_tensors(*this); }

}  // namespace assay
