#include "base/json.hpp"

#include <string>
#include <unordered_map>
#include <vector>

#include "base/error.hpp"
#include "base/input_file.hpp"
#include "base/utf8.hpp"

namespace assay {
namespace {

// Builds a document from parser events. The library's own builder has no depth limit, and searches an
// ordered object for every key that it adds.
class Builder {
 public:
  explicit Builder(std::string_view source) : source_(source) {}

  Json take() { return std::move(root_); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return open(true); }
  bool start_array(size_t /*size*/) { return open(false); }

  bool key(std::string& name) {
    Level& level = levels_.back();
    const auto [entry, added] = level.index_of_key.try_emplace(name, level.keys.size());
    level.slot = entry->second;
    if (added) {
      level.keys.push_back(std::move(name));
      level.values.emplace_back();
    }
    return true;
  }

  bool end_object() {
    Level level = close();
    Json::object_t object;
    object.reserve(level.keys.size());
    for (size_t i = 0; i < level.keys.size(); ++i) {
      object.emplace_back(std::move(level.keys[i]), std::move(level.values[i]));
    }
    return add(std::move(object));
  }

  bool end_array() { return add(std::move(close().values)); }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Json::exception& error) const {
    constexpr size_t kMaxDetailBytes = 300;
    std::string_view detail = error.what();
    detail.remove_prefix(detail.find("] ") + 2);
    fail("{}: not valid JSON: {}", source_, repair_utf8(detail.substr(0, kMaxDetailBytes)));
  }

 private:
  struct Level {
    bool is_object = false;
    Json::array_t values;
    std::vector<std::string> keys;
    std::unordered_map<std::string, size_t> index_of_key;
    size_t slot = 0;
  };

  bool open(bool is_object) {
    if (levels_.size() == kMaxJsonDepth)
      fail("{}: JSON nested deeper than {} levels", source_, kMaxJsonDepth);
    levels_.emplace_back().is_object = is_object;
    return true;
  }

  Level close() {
    Level level = std::move(levels_.back());
    levels_.pop_back();
    return level;
  }

  bool add(Json value) {
    if (levels_.empty()) {
      root_ = std::move(value);
    } else if (Level& level = levels_.back(); level.is_object) {
      level.values[level.slot] = std::move(value);
    } else {
      level.values.push_back(std::move(value));
    }
    return true;
  }

  std::string_view source_;
  std::vector<Level> levels_;
  Json root_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  // The parser would take a zero byte for the end of the text.
  if (const size_t at = text.find('\0'); at != std::string_view::npos) {
    fail("{}: not valid JSON: a zero byte at offset {}", source, at);
  }
  Builder builder(source);
  Json::sax_parse(text, &builder);
  return builder.take();
}

Json read_json_file(const std::filesystem::path& path) {
  return parse_json(read_text_file(path, kMaxJsonFileBytes), path.string());
}

}  // namespace assay
