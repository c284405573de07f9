#include "text/chat/jinja/parser.hpp"

#include "text/chat/jinja/expression_parser.hpp"

namespace assay::jinja {
namespace {

class Parser {
 public:
  explicit Parser(TokenStream& tokens) : tokens_(tokens) {}

  // Reads statements until one of the tags in `stops`, whose name is left as the next token. The last of them
  // is the one that closes the block. With no stops it reads to the end.
  Block parse_block(std::initializer_list<std::string_view> stops) {
    const Nesting nesting = tokens_.nest();
    Block block;
    while (!tokens_.at(Token::Kind::end)) {
      const Token& token = tokens_.take();
      if (token.kind == Token::Kind::data) {
        block.push_back(
            {Output{{.kind = Expression::Kind::literal, .line = token.line, .value = Text(token.text)}}});
      } else if (token.kind == Token::Kind::output_begin) {
        block.push_back({Output{parse_tuple(tokens_, true)}});
        if (!tokens_.accept(Token::Kind::output_end)) tokens_.refuse("'}}'");
      } else if (std::any_of(stops.begin(), stops.end(),
                             [&](std::string_view stop) { return tokens_.at(stop); })) {
        return block;
      } else {
        block.push_back(parse_tag());
        end_tag();
      }
    }
    if (stops.size() > 0) tokens_.refuse(fmt::format("'{}'", *(stops.end() - 1)));
    return block;
  }

 private:
  void end_tag() {
    if (!tokens_.accept(Token::Kind::tag_end)) tokens_.refuse("'%}'");
  }

  Block parse_body(std::initializer_list<std::string_view> stops) {
    tokens_.accept(":");
    end_tag();
    return parse_block(stops);
  }

  Block parse_last_body(std::string_view closing) {
    Block body = parse_body({closing});
    tokens_.take();
    return body;
  }

  Statement parse_tag() {
    if (tokens_.accept("if")) return {parse_if()};
    if (tokens_.accept("for")) return {parse_for()};
    if (tokens_.accept("set")) return parse_set();
    if (tokens_.accept("macro")) return {parse_macro()};
    if (tokens_.accept("call")) return {parse_call()};
    if (tokens_.accept("filter")) return {parse_capture(std::nullopt, true, "endfilter")};
    if (tokens_.accept("with")) return {parse_with()};
    if (tokens_.accept("generation")) return {With{.body = parse_last_body("endgeneration")}};
    if (tokens_.at("break") || tokens_.at("continue")) {
      if (!in_loop_) fail("'{}' is outside a loop", tokens_.peek().text);
      return {tokens_.take().text == "break" ? Flow::break_loop : Flow::continue_loop};
    }
    if (!tokens_.at(Token::Kind::name)) tokens_.refuse("the name of a tag");
    const std::string& name = tokens_.peek().text;
    if (name.starts_with("end") || name == "else" || name == "elif") fail("'{}' matches no open block", name);
    fail("unsupported tag '{}'", name);
  }

  If parse_if() {
    If node;
    do {
      Expression condition = parse_tuple(tokens_, false);
      node.branches.push_back({std::move(condition), parse_body({"elif", "else", "endif"})});
    } while (tokens_.accept("elif"));
    if (tokens_.take().text == "else") node.otherwise = parse_last_body("endif");
    return node;
  }

  For parse_for() {
    For node{.target = parse_target(tokens_)};
    tokens_.expect("in");
    node.items = parse_tuple(tokens_, false);
    if (tokens_.accept("if")) node.condition = parse_expression(tokens_);
    if (tokens_.at("recursive")) fail("unsupported 'recursive' loop");
    const bool was_in_loop = std::exchange(in_loop_, true);
    node.body = parse_body({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (tokens_.take().text == "else") node.otherwise = parse_last_body("endfor");
    return node;
  }

  Statement parse_set() {
    Target target = parse_target(tokens_);
    if (tokens_.accept("=")) return {Set{std::move(target), parse_tuple(tokens_, true)}};
    return {parse_capture(std::move(target), tokens_.accept("|"), "endset")};
  }

  Capture parse_capture(std::optional<Target> target, bool at_filter, std::string_view closing) {
    Expression filters{Expression::Kind::block_text, tokens_.line()};
    for (; at_filter; at_filter = tokens_.accept("|")) filters = parse_filter(tokens_, std::move(filters));
    return {std::move(target), std::move(filters), parse_last_body(closing)};
  }

  With parse_with() {
    With node;
    while (!tokens_.at(Token::Kind::tag_end)) {
      if (!node.assignments.empty()) tokens_.expect(",");
      Target target = parse_target(tokens_);
      tokens_.expect("=");
      node.assignments.push_back({std::move(target), parse_expression(tokens_)});
    }
    node.body = parse_last_body("endwith");
    return node;
  }

  void parse_parameters(Macro& macro) {
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      Macro::Parameter& parameter = macro.parameters.emplace_back();
      parameter.name = tokens_.expect_name();
      if (tokens_.accept("=")) parameter.fallback = parse_expression(tokens_);
      if (!tokens_.at(")")) tokens_.expect(",");
    }
  }

  void parse_macro_body(Macro& macro, std::string_view closing) {
    const size_t start = tokens_.position();
    const bool was_in_loop = std::exchange(in_loop_, false);
    macro.body = parse_last_body(closing);
    in_loop_ = was_in_loop;
    macro.uses_varargs = tokens_.has_read("varargs", start);
    macro.uses_kwargs = tokens_.has_read("kwargs", start);
  }

  Macro parse_macro() {
    Macro macro{.name = tokens_.expect_name()};
    parse_parameters(macro);
    parse_macro_body(macro, "endmacro");
    return macro;
  }

  CallBlock parse_call() {
    Macro caller{.name = Text("caller")};
    if (tokens_.at("(")) parse_parameters(caller);
    Expression call = parse_expression(tokens_);
    if (call.kind != Expression::Kind::call) fail("'call' needs a call to a macro");
    parse_macro_body(caller, "endcall");
    return {std::move(call), std::move(caller)};
  }

  TokenStream& tokens_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source, int& line) {
  TokenStream tokens(tokenize(source, line), line);
  return Parser(tokens).parse_block({});
}

}  // namespace assay::jinja
