#pragma once

#include "text/chat/jinja/syntax.hpp"
#include "text/chat/jinja/token_stream.hpp"

namespace assay::jinja {

Expression parse_expression(TokenStream& tokens);

// An expression, or a tuple without brackets. Where `if` belongs to the statement, it is not `conditional`.
Expression parse_tuple(TokenStream& tokens, bool conditional);

Target parse_target(TokenStream& tokens);

// One filter with its arguments, applied to `subject`.
Expression parse_filter(TokenStream& tokens, Expression subject);

}  // namespace assay::jinja
