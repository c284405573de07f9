#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "text/chat/jinja/lexer.hpp"
#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

// The parsers' place among the tokens. It keeps `line` at the next token, for error messages.
class TokenStream {
 public:
  TokenStream(std::vector<Token> tokens, int& line) : tokens_(std::move(tokens)), line_(line) {
    line_ = peek().line;
  }

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  int line() const { return line_; }

  // Whether a token is this keyword or symbol.
  bool at(std::string_view word, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) && token.text == word;
  }
  bool at(Token::Kind kind) const { return peek().kind == kind; }

  const Token& take() {
    const Token& token = peek();
    ++next_;
    line_ = peek().line;
    return token;
  }

  template <typename WordOrKind>
  bool accept(WordOrKind wanted) {
    if (!at(wanted)) return false;
    take();
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) refuse(fmt::format("'{}'", word));
  }

  Text expect_name() {
    if (!at(Token::Kind::name)) refuse("a name");
    return Text(take().text);
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    if (at(Token::Kind::end)) fail("expected {}, found the end of the template", expected);
    fail("expected {}, found '{}'", expected, excerpt(Text(peek().text)));
  }

  // Counts one level of brackets or blocks while the result lives.
  Nesting nest() { return {depth_, kMaxSyntaxDepth, "brackets and blocks"}; }

  size_t position() const { return next_; }

  // Whether a name was read since `position`.
  bool has_read(std::string_view name, size_t position) const {
    return std::any_of(&tokens_[position], &peek(), [&](const Token& token) {
      return token.kind == Token::Kind::name && token.text == name;
    });
  }

 private:
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int& line_;
  int depth_ = 0;
};

}  // namespace assay::jinja
