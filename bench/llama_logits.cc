// Reads token ids from standard input, and writes llama.cpp's f32 logits after each to standard output.
// It needs llama.cpp's headers, so bench/peers.py builds it and the project's own build does not.
//
//   llama_logits FILE.gguf THREADS

#include <llama.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <vector>

namespace {

void require(bool holds, const char* message) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", message);
  std::exit(2);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 3, "usage: llama_logits FILE.gguf THREADS");
  const std::vector<llama_token> tokens(std::istream_iterator<llama_token>(std::cin), {});

  llama_backend_init();
  llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  require(model != nullptr, "the model did not load");
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = tokens.size();
  params.n_threads = params.n_threads_batch = std::atoi(argv[2]);
  llama_context* context = llama_init_from_model(model, params);
  require(context != nullptr, "the context could not be made");

  llama_batch_ext* batch = llama_batch_ext_init(context);
  const auto count = static_cast<llama_pos>(tokens.size());
  for (llama_pos position = 0; position < count; ++position) {
    const int32_t index = llama_batch_ext_add_token(batch, 0, tokens[position]);
    require(index >= 0 && llama_batch_ext_set_pos(batch, index, &position) &&
                llama_batch_ext_set_output_logits(batch, index, true),
            "a token was refused");
  }
  require(llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) == 0, "the tokens did not run");

  const size_t vocabulary_size = llama_vocab_n_tokens(llama_model_get_vocab(model));
  for (llama_pos position = 0; position < count; ++position) {
    const float* logits = llama_get_logits_ith(context, position);
    require(std::fwrite(logits, sizeof(float), vocabulary_size, stdout) == vocabulary_size,
            "the logits could not be written");
  }
  llama_batch_ext_free(batch);
  llama_free(context);
  llama_model_free(model);
}
