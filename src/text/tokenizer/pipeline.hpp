#pragma once

#include <memory>

#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/decoder.hpp"
#include "text/tokenizer/model.hpp"
#include "text/tokenizer/normalizer.hpp"
#include "text/tokenizer/post_processor.hpp"
#include "text/tokenizer/pre_tokenizer.hpp"
#include "text/tokenizer/tokenizer.hpp"
#include "text/tokenizer/word_encoder.hpp"

namespace assay {

// A reader of any file format has only to fill this in.
struct Tokenizer::Pipeline {
  std::unique_ptr<const tokenization::Model> model;
  tokenization::Normalizer normalizer;
  tokenization::AddedTokens added_tokens;
  tokenization::PreTokenizer pre_tokenizer;
  tokenization::PostProcessor post_processor;
  tokenization::Decoder decoder;
  std::unique_ptr<tokenization::WordEncoderPool> encoders = std::make_unique<tokenization::WordEncoderPool>();
};

}  // namespace assay
