// The only file that includes CLI11, which is slow to compile.
#include "cli/options.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <functional>
#include <utility>

#include "api/version.hpp"
#include "base/error.hpp"
#include "cli/flag_values.hpp"
#include "cli/help_text.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::cli {
namespace {

// Adds flags to a command, under one heading of its help. Values arrive as text and are parsed by our own
// strict rules: CLI11's would read 010 as 8 and wrap a negative number.
class Flags {
 public:
  Flags(CLI::App& command, std::string heading) : command_(command), heading_(std::move(heading)) {}

  CLI::Option* value(const std::string& name, const char* kind, const char* help,
                     const std::function<void(const std::string&)>& take) const {
    const CLI::callback_t take_each = [take](const CLI::results_t& values) {
      for (const std::string& text : values) take(text);
      return true;
    };
    return command_.add_option(name, take_each, help)->type_name(kind)->group(heading_)->take_last();
  }

  template <typename Text>
  CLI::Option* text(const std::string& name, const char* kind, Text& target, const char* help) const {
    return value(name, kind, help, [&target](const std::string& text) { target = text; });
  }

  template <typename Integer>
  CLI::Option* integer(const std::string& name, Integer& target, int least, const char* help) const {
    const std::string flag = name.substr(0, name.find(','));
    return value(name, "N", help,
                 [=, &target](const std::string& text) { target = parse_integer(flag, text, least); });
  }

  CLI::Option* number(const std::string& name, std::optional<double>& target, const char* help) const {
    return value(name, "X", help,
                 [=, &target](const std::string& text) { target = parse_number(name, text); });
  }

  template <typename List>
  CLI::Option* integers(const std::string& name, List& target, int least, const char* help) const {
    return value(name, "N,N,...", help,
                 [=, &target](const std::string& text) { target = parse_integers(name, text, least); });
  }

  CLI::Option* action(const std::string& name, const char* help, const std::function<void()>& act) const {
    return command_.add_flag_callback(name, act, help)->group(heading_)->disable_flag_override();
  }

  CLI::Option* toggle(const std::string& name, bool& target, const char* help) const {
    return action(name, help, [&target] { target = true; });
  }

  template <typename Text>
  CLI::Option* model(Text& target) const {
    return text("MODEL", "", target, "A folder, a .gguf file, or a hub id: owner/name[@revision][:file]")
        ->required();
  }
  CLI::Option* json(bool& target) const {
    return toggle("--json", target, "Print one JSON document and nothing else");
  }

 private:
  CLI::App& command_;
  std::string heading_;
};

void add_flags(CLI::App& command, ComputeOptions& options) {
  const Flags flags(command, "Computing");
  PolicyOptions& policy = options.policy;
  flags.text("--device", "NAME", options.device, "cpu (default) or reference");
  flags.integer("--threads", options.threads, 1, "Default: the cores that this process may use");
  flags.text("--weights", "NAME", policy.weights,
             "stored (default), q8, q6, q5, q4, nvfp4 or fp8; by role: q4,head=q8");
  flags.text("--activations", "NAME", policy.activations, "auto (default), f32, bf16 or int8");
  flags.text("--kv", "NAME", policy.kv, "The KV cache's type: f16 (default), f32 or q8");
  flags.text("--head", "NAME", policy.head, "auto (default) or full");
  flags.text("--speculate", "NAME", policy.speculate, "auto (default) or off");
  flags.text("--policy", "FILE", policy.file, "The five options above, as JSON; flags override it");
  flags.toggle("--experimental", options.experimental, "Admit experimental kernels");
  flags.value("--memory", "SIZE", "The budget, such as 8G. Default: what is free",
              [&](const std::string& text) { options.memory_bytes = parse_size("--memory", text); });
  flags.integer("--context", options.context, 1, "Default: the model's limit, or what fits");
  flags.integer("--prefill-chunk", options.prefill_chunk, 1, "The most tokens in one step");
  flags.toggle("--random-weights", options.random_weights, "Seeded weights; needs config.json alone");
}

void add_flags(CLI::App& command, GenerateOptions& options) {
  const Flags flags(command, "Generating");
  ReplySettings& reply = options.reply;
  SamplingOverrides& sampling = reply.sampling;
  flags.integer("-n,--max-tokens", reply.max_new_tokens, 0, "The most new tokens in a reply");
  flags.text("--system", "TEXT", options.system, "A system message");
  CLI::Option* think = flags.action("--think", "Ask the chat template for thinking before the answer",
                                    [&] { options.thinking = true; });
  flags.action("--no-think", "Ask it for none", [&] { options.thinking = false; })->excludes(think);
  flags.number("--temperature", sampling.temperature, "0 picks the best token");
  flags.integer("--top-k", sampling.top_k, 0, "Sample from the N best tokens; 0 keeps all");
  flags.number("--top-p", sampling.top_p, "Sample from the best tokens that sum to X");
  flags.number("--min-p", sampling.min_p, "Drop tokens below X times the best one's chance");
  flags.number("--repetition-penalty", sampling.repetition_penalty, "Above 1 discourages repeats");
  flags.value("--seed", "N", "Default: a random one, which is reported",
              [&](const std::string& text) { sampling.seed = parse_unsigned("--seed", text); });
  flags
      .value("--stop", "TEXT", "End the reply before this text; may be repeated",
             [&](const std::string& text) { reply.stop.push_back(text); })
      ->take_all();
  flags.toggle("--ignore-eos", reply.ignore_eos, "Go on past the model's end tokens");
  flags.action("--ignore-generation-config", "Take only the end tokens from generation_config.json",
               [&] { options.defaults = DefaultsScope::stop_tokens; });
  flags.text("--chat-template", "FILE", options.chat_template, "A Jinja template, in place of the model's");
}

void add_flags(CLI::App& command, RunOptions& options) {
  const Flags flags(command, "Options");
  flags.model(options.model);
  flags.text("PROMPT", "", options.prompt, "Default: standard input");
  flags.text("--file", "FILE", options.file, "Read the prompt from a file");
  flags.integers("--token-ids", options.token_ids, 0, "The exact prompt; needs no tokenizer");
  flags.text("--batch", "FILE", options.batch, "Run JSON Lines of prompt, messages or token_ids");
  flags.toggle("--raw", options.raw, "Continue the text, without the chat template");
  flags.json(options.json);
  flags.integer("--top-logits", options.generate.reply.top_logits, 0,
                "Add each step's N best logits to the JSON");
  add_flags(command, options.generate);
  add_flags(command, options.compute);
}

void add_flags(CLI::App& command, ChatOptions& options) {
  Flags(command, "Options").model(options.model);
  add_flags(command, options.generate);
  add_flags(command, options.compute);
}

void add_flags(CLI::App& command, ScoreOptions& options) {
  const Flags flags(command, "Options");
  flags.model(options.model);
  flags.text("TEXT", "", options.text, "Default: standard input");
  flags.text("--file", "FILE", options.file, "Read the text from a file");
  flags.integers("--token-ids", options.token_ids, 0, "The exact tokens; needs no tokenizer");
  flags.integer("--stride", options.stride, 1, "How far the window moves. Default: half the context");
  flags.json(options.json);
  add_flags(command, options.compute);
}

void add_flags(CLI::App& command, TokenizeOptions& options) {
  const Flags flags(command, "Options");
  flags.model(options.model);
  flags.text("TEXT", "", options.text, "Default: standard input, byte for byte");
  flags.text("--file", "FILE", options.file, "Read the text from a file, as `score` does");
  flags.integers("--decode", options.decode, 0, "Turn these ids into text");
  flags.text("--messages", "FILE", options.messages, R"(Render {"messages": [...], "tools": [...]})");
  flags.text("--chat-template", "FILE", options.chat_template, "A Jinja template, in place of the model's");
  flags.json(options.json);
}

void add_flags(CLI::App& command, InspectOptions& options) {
  const Flags flags(command, "Options");
  flags.model(options.model);
  flags.json(options.json);
  add_flags(command, options.compute);
}

void add_flags(CLI::App& command, QuantizeOptions& options) {
  const Flags flags(command, "Options");
  QuantizeRequest& request = options.request;
  flags.text("MODEL", "", request.model, "A folder, or a hub id: owner/name[@revision]")->required();
  flags.text("OUT", "", request.destination, "A new or empty folder")->required();
  flags.text("--weights", "NAME", request.weights, "q8, q6, q5, q4, nvfp4 or fp8; by role: q4,head=q8")
      ->required();
  flags.integer("--threads", request.threads, 1, "Default: the cores that this process may use");
  flags.json(options.json);
}

void add_flags(CLI::App& command, BenchOptions& options) {
  const Flags flags(command, "Options");
  if (options.suite == BenchSuite::ops) {
    flags
        .value("--matmul", "MxKxN", "Time this shape alone, in the encoding of --weights; may be repeated",
               [&](const std::string& text) { options.matmuls.push_back(text); })
        ->take_all();
  }
  if (options.suite == BenchSuite::block) flags.integer("--tokens", options.tokens, 1, "Default: 7200");
  if (options.suite == BenchSuite::head) flags.model(options.model)->required(false);
  if (options.suite == BenchSuite::model) {
    flags.model(options.model);
    flags.integers("--prompt", options.prompt, 0, "Tokens to prefill");
    flags.integers("--generate", options.generate, 0, "Tokens to decode");
    flags.integers("--depth", options.depth, 0, "Tokens already in the cache");
    flags.integers("--batch", options.batch, 1, "Sequences at once");
  }
  flags.integer("--warmup", options.warmup, 0, "Runs before the timed ones");
  flags.integer("--iterations", options.iterations, 1, "Timed runs");
  flags.text("--filter", "TEXT", options.filter, "Only the rows whose name holds this");
  flags.json(options.json);
  add_flags(command, options.compute);
}

void add_flags(CLI::App& command, ProfileOptions& options) {
  const Flags flags(command, "Options");
  flags.model(options.model);
  flags.integer("--prompt", options.prompt, 0, "Tokens to prefill");
  flags.integer("--generate", options.generate, 0, "Tokens to decode");
  flags.integer("--depth", options.depth, 0, "Tokens already in the cache");
  flags.integer("--batch", options.batch, 1, "Sequences that decode at once");
  flags.integer("--warmup", options.warmup, 0, "Runs before the timed ones");
  flags.integer("--iterations", options.iterations, 1, "Timed runs");
  flags.integer("--top", options.top, 1, "Print only the N largest rows of each phase");
  flags.text("--trace", "FILE", options.trace, "Write a trace for Perfetto");
  flags.text("--html", "FILE", options.html, "Write a page with a roofline plot and a breakdown");
  flags.json(options.json);
  add_flags(command, options.compute);
}

void add_flags(CLI::App& command, CompareOptions& options) {
  const Flags flags(command, "Options");
  flags.text("OLD", "", options.old_file, "What `bench --json` printed before")->required();
  flags.text("NEW", "", options.new_file, "What it prints now")->required();
  flags.number("--threshold", options.threshold, "The slowdown to let pass, as a fraction");
  flags.json(options.json);
}

void add_flags(CLI::App& command, CheckOptions& options) {
  const Flags flags(command, "Options");
  flags.text("--filter", "TEXT", options.filter, "Only the cases whose name holds this");
  flags.json(options.json);
  add_flags(command, options.compute);
}

CLI::App& add_command(CLI::App& parent, const CommandHelp& help) {
  return *parent.add_subcommand(help.name, help.summary)->footer(help.examples)->group("Commands");
}

// When the command is chosen, `result` becomes its options.
template <typename Options>
void add_command(CLI::App& parent, const CommandHelp& help, Options& options, Command& result) {
  CLI::App& command = add_command(parent, help);
  add_flags(command, options);
  command.callback([&] { result = options; });
}

// The innermost command that the line names.
const CLI::App& chosen_command(const CLI::App& app) {
  return app.get_subcommands().empty() ? app : chosen_command(*app.get_subcommands().front());
}

std::string full_name(const CLI::App& command) {
  const CLI::App* parent = command.get_parent();
  return parent == nullptr ? command.get_name() : full_name(*parent) + " " + command.get_name();
}

std::string help_of(const CLI::App& command) {
  const CLI::App* parent = command.get_parent();
  return command.help(parent == nullptr ? "" : full_name(*parent));
}

[[noreturn]] void refuse_usage(const CLI::App& app, std::string problem) {
  const CLI::App& command = chosen_command(app);
  std::string choices;
  for (const CLI::App* choice : command.get_subcommands({})) {
    choices += (choices.empty() ? "" : ", ") + choice->get_name();
  }
  if (const std::vector<std::string> extras = app.remaining(true); !extras.empty()) {
    const std::string& extra = extras.front() == "--" ? extras.back() : extras.front();
    problem = extra.starts_with('-') ? "unknown option \"{}\" (put -- before text that starts with a dash)"
              : choices.empty()      ? "unexpected argument \"{}\" (put quotes around text with spaces)"
                                     : "unknown command \"{}\"";
    problem = fmt::format(fmt::runtime(problem), excerpt(extra));
  } else if (!choices.empty()) {
    problem = "a command is needed";
  }
  fail("{}. {}See `{} --help`.", problem, choices.empty() ? "" : "The commands are " + choices + ". ",
       full_name(command));
}

}  // namespace

Command parse_command_line(int argc, const char* const* argv) {
  CLI::App app(kProgramHelp.summary, kProgramHelp.name);
  app.footer(kProgramHelp.examples)->require_subcommand(1);
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", fmt::format("assay {} (numerics {})", version(), kNumericsVersion),
                       "Print the version");
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
  app.get_formatter()->label("REQUIRED", "");

  Command result;
  RunOptions run;
  ChatOptions chat;
  ScoreOptions score;
  TokenizeOptions tokenize;
  InspectOptions inspect;
  QuantizeOptions quantize;
  BenchOptions bench_limits = {.suite = BenchSuite::limits};
  BenchOptions bench_ops = {.suite = BenchSuite::ops};
  BenchOptions bench_block = {.suite = BenchSuite::block};
  BenchOptions bench_rope = {.suite = BenchSuite::rope};
  BenchOptions bench_head = {.suite = BenchSuite::head};
  BenchOptions bench_model = {.suite = BenchSuite::model};
  ProfileOptions profile;
  CompareOptions compare;
  CheckOptions check;
  add_command(app, kRunHelp, run, result);
  add_command(app, kChatHelp, chat, result);
  add_command(app, kScoreHelp, score, result);
  add_command(app, kTokenizeHelp, tokenize, result);
  add_command(app, kInspectHelp, inspect, result);
  add_command(app, kQuantizeHelp, quantize, result);
  CLI::App& bench = *add_command(app, kBenchHelp).require_subcommand(1);
  add_command(bench, kBenchLimitsHelp, bench_limits, result);
  add_command(bench, kBenchOpsHelp, bench_ops, result);
  add_command(bench, kBenchBlockHelp, bench_block, result);
  add_command(bench, kBenchRopeHelp, bench_rope, result);
  add_command(bench, kBenchHeadHelp, bench_head, result);
  add_command(bench, kBenchModelHelp, bench_model, result);
  add_command(app, kProfileHelp, profile, result);
  add_command(app, kCompareHelp, compare, result);
  add_command(app, kCheckHelp, check, result);

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return PrintText{help_of(chosen_command(app))};
  } catch (const CLI::CallForVersion& request) {
    return PrintText{std::string(request.what()) + "\n"};
  } catch (const CLI::Error& error) {
    refuse_usage(app, error.what());
  }
  return result;
}

}  // namespace assay::cli
