#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.hpp"
#include "base/token.hpp"

namespace assay::tokenization {

class JsonNode;

// A parsed tokenizer.json. These files reach 30 MB, so simdjson reads them.
class JsonDocument {
 public:
  // A text that has this many readable bytes after it need not be copied.
  static constexpr size_t kPaddingBytes = 64;

  JsonDocument(std::string_view text, std::string_view source, bool is_padded = false);
  ~JsonDocument();

  JsonNode root() const;

 private:
  friend class JsonNode;
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

// A value in a document. Reading it as the wrong type is an error that names the file and the field.
class JsonNode {
 public:
  bool is_string() const;
  bool is_array() const;

  std::string_view string() const;
  // A string of exactly one character.
  std::string_view character() const;
  bool boolean() const;
  double number() const;
  int64_t count() const;
  TokenId token_id() const;

  // An object's members. A null one counts as absent.
  JsonNode operator[](std::string_view key) const;
  std::optional<JsonNode> find(std::string_view key) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string_view text(std::string_view key, std::string_view fallback) const;
  size_t member_count() const;
  void for_each_member(FunctionRef<void(std::string_view, JsonNode)> visit) const;

  // An array's elements.
  size_t element_count() const;
  std::array<JsonNode, 2> pair() const;
  std::array<std::string_view, 2> string_pair() const;
  void for_each_element(FunctionRef<void(JsonNode)> visit) const;

  // "FILE: FIELD". It searches the document, so it is for errors.
  std::string place() const;
  const std::string& source() const;
  [[noreturn]] void refuse(std::string found, std::string_view remedy = kRestore) const;
  // Refuses a string that names something other than the `supported` ones.
  [[noreturn]] void refuse_name(std::string_view supported) const;

 private:
  friend class JsonDocument;
  static constexpr std::string_view kRestore = "Restore the tokenizer.json published with the model.";
  // A simdjson element, kept opaque because its header is slow to compile.
  using Element = std::array<uintptr_t, 2>;

  JsonNode(const JsonDocument::Contents* document, Element element)
      : document_(document), element_(element) {}

  template <typename T>
  T as(std::string_view expected) const;

  const JsonDocument::Contents* document_;
  Element element_;
};

// Visits the stages of `node` in order, with their types. A Sequence lists its stages under `list_key`.
void for_each_stage(JsonNode node, std::string_view list_key,
                    FunctionRef<void(std::string_view, JsonNode)> visit);

// A file's string in quotes, cut short and escaped for a message.
std::string in_quotes(std::string_view text);

}  // namespace assay::tokenization
