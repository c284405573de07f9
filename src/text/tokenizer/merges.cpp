#include "text/tokenizer/merges.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace assay::tokenization {
namespace {

// A word with no more symbols is merged at once. A longer one advances by this many at a time.
constexpr size_t kWindowSymbols = 256;
// The end of a window rarely changes more tokens than this.
constexpr size_t kTokensRedone = 4;

}  // namespace

// A node of a linked list, at the position of its first original symbol.
struct Merges::Symbol {
  TokenId id;
  TokenId merged_with_next;
  uint32_t previous;
  uint32_t next;
};

// Leaves the result in `symbols`, as a list that starts at 0. `tree` is a tournament of 2 x window.size()
// entries: leaf i holds the rank and position of the pair at i, so the root is the next merge.
void Merges::merge_window(std::span<const TokenId> window, Symbol* symbols, uint64_t* tree) const {
  const auto size = static_cast<uint32_t>(window.size());
  constexpr uint64_t kNoPair = uint64_t{Rule::kNone} << 32;
  const auto look_up_pair = [&](uint32_t at) {
    Symbol& symbol = symbols[at];
    if (symbol.next == size) return kNoPair;
    const Rule rule = rules_.get(symbol.id, symbols[symbol.next].id);
    symbol.merged_with_next = rule.merged;
    return uint64_t{rule.rank} << 32 | at;
  };
  const auto set_leaf = [&](uint32_t at, uint64_t best) {
    size_t node = size + at;
    for (; node > 1; node /= 2) {
      tree[node] = best;
      best = std::min(best, tree[node ^ 1]);
    }
    tree[1] = best;
  };

  for (uint32_t at = 0; at < size; ++at) symbols[at] = {.id = window[at], .previous = at - 1, .next = at + 1};
  for (uint32_t at = 0; at < size; ++at) tree[size + at] = look_up_pair(at);
  for (size_t node = size - 1; node > 0; --node) tree[node] = std::min(tree[2 * node], tree[2 * node + 1]);

  while (tree[1] < kNoPair) {
    const auto at = static_cast<uint32_t>(tree[1]);
    Symbol& symbol = symbols[at];
    const uint32_t absorbed = symbol.next;
    symbol.id = symbol.merged_with_next;
    symbol.next = symbols[absorbed].next;
    if (symbol.next != size) symbols[symbol.next].previous = at;

    const uint64_t after = look_up_pair(at);
    if (at > 0) set_leaf(symbol.previous, look_up_pair(symbol.previous));
    set_leaf(absorbed, kNoPair);
    set_leaf(at, after);
  }
}

size_t Merges::apply(std::span<TokenId> symbols) const {
  if (symbols.size() < 2) return symbols.size();
  if (symbols.size() > kWindowSymbols) return apply_in_windows(symbols);

  std::array<Symbol, kWindowSymbols> list;
  std::array<uint64_t, 2 * kWindowSymbols> tree;
  merge_window(symbols, list.data(), tree.data());
  size_t count = 0;
  for (size_t at = 0; at < symbols.size(); at = list[at].next) symbols[count++] = list[at].id;
  return count;
}

// A row of tokens is the result for a word exactly if each two neighbours are the result for their own
// symbols: the first merge to cross their border in the word would also cross it in the pair. So a window
// may start at any token found so far. If that token comes out again, all before it stands; if not, the
// window starts further back. The work stays in the first-level cache, where one queue for a long word
// would miss at every step.
size_t Merges::apply_in_windows(std::span<TokenId> symbols) const {
  struct Token {
    TokenId id;
    uint32_t length;
  };
  std::vector<Token> tokens;
  std::vector<Symbol> list;
  std::vector<uint64_t> tree;

  size_t done = 0;
  size_t tokens_redone = kTokensRedone;
  while (done < symbols.size()) {
    const size_t kept = tokens.size() - std::min(tokens_redone, tokens.size());
    size_t begin = done;
    for (size_t i = kept; i < tokens.size(); ++i) begin -= tokens[i].length;
    // Advancing at least as far as it went back bounds the repeated work.
    const size_t end = std::min(done + std::max(kWindowSymbols, done - begin), symbols.size());
    const size_t size = end - begin;
    list.resize(std::max(list.size(), size));
    tree.resize(2 * list.size());
    merge_window(symbols.subspan(begin, size), list.data(), tree.data());

    if (kept > 0 && list[0].next != tokens[kept].length) {
      tokens_redone *= 2;
      continue;
    }
    tokens.resize(kept);
    for (uint32_t at = 0; at < size; at = list[at].next) tokens.push_back({list[at].id, list[at].next - at});
    done = end;
    tokens_redone = kTokensRedone;
  }
  std::ranges::transform(tokens, symbols.begin(), &Token::id);
  return tokens.size();
}

}  // namespace assay::tokenization
