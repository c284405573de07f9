#include "text/chat/chat_template.hpp"

#include <cstdlib>
#include <thread>

#include "base/json.hpp"
#include "base/random.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

using test::refuses;
using test::TempFolder;

class FixedClock {
 public:
  explicit FixedClock(const char* epoch) { setenv("SOURCE_DATE_EPOCH", epoch, 1); }
  ~FixedClock() { unsetenv("SOURCE_DATE_EPOCH"); }
};

Json json(std::string_view text) { return parse_json(text, "test"); }

Json said(std::string_view content, std::string_view role = "user") {
  return {{"messages", Json::array({{{"role", role}, {"content", content}}})}};
}

RenderedChat render(std::string_view source, const Json& conversation = said("Hi")) {
  return ChatTemplate::from_source(source, "t.jinja", {{"bos_token", "<s>"}}).render(conversation);
}

// The text, with each literal range in guillemets.
std::string marked(RenderedChat chat) {
  for (auto range = chat.literal_ranges.rbegin(); range != chat.literal_ranges.rend(); ++range) {
    chat.text.insert(range->end, "»").insert(range->begin, "«");
  }
  return chat.text;
}

class PublishedTemplates : public testing::Test {
 protected:
  void SetUp() override {
    const std::filesystem::path file = test::public_data("templates/expected.json");
    ASSAY_NEEDS(std::filesystem::exists(file), file.string());
    expected_ = read_json_file(file);
    ASSERT_EQ(expected_["templates"].size(), 25U);
  }

  ChatTemplate load(const std::string& name) const {
    const TempFolder folder;
    folder.write("tokenizer_config.json", expected_["templates"][name]["variables"].dump());
    return ChatTemplate::from_file(test::public_data("templates/" + name), folder.path());
  }

  Json expected_;
  FixedClock clock_{"1768478400"};
};

TEST_F(PublishedTemplates, RenderAsInTransformers) {
  int count = 0;
  for (const auto& [name, entry] : expected_["templates"].items()) {
    const ChatTemplate chat = load(name);
    for (const auto& [title, result] : entry["cases"].items()) {
      SCOPED_TRACE(fmt::format("{}, {}", name, title));
      const Json& conversation = expected_["conversations"][title];
      if (result.contains("text")) {
        EXPECT_EQ(chat.render(conversation).text, result["text"].get<std::string>());
      } else {
        const std::string message =
            result["raises"] == "TemplateError" ? result["message"] : "cannot loop over none";
        EXPECT_TRUE(refuses([&] { chat.render(conversation); }, {name, message}));
      }
      ++count;
    }
  }
  EXPECT_EQ(count, 75);
}

TEST_F(PublishedTemplates, TakeToolCallsAsOpenAiClientsSendThem) {
  Json conversation = expected_["conversations"]["tools"];
  Json& messages = conversation["messages"];
  messages[1]["content"] = nullptr;
  Json& arguments = messages[1]["tool_calls"][0]["function"]["arguments"];
  arguments = arguments.dump();
  messages[2]["content"] = Json::array({{{"type", "text"}, {"text", messages[2]["content"]}}});
  for (const auto& [name, entry] : expected_["templates"].items()) {
    const Json& result = entry["cases"]["tools"];
    if (!result.contains("text")) continue;
    const std::string text = load(name).render(conversation).text;
    if (name.starts_with("deepseek-ai-DeepSeek-R1")) {
      // These write a call only if its content is null.
      EXPECT_THAT(text, testing::HasSubstr("celsius")) << name;
    } else {
      EXPECT_EQ(text, result["text"].get<std::string>()) << name;
    }
  }
}

TEST_F(PublishedTemplates, KeepEveryByteOfTheConversationLiteral) {
  Json conversation = expected_["conversations"]["tools"];
  conversation["messages"][0]["content"] = " ^ ";
  conversation["messages"][1]["tool_calls"][0]["function"]["arguments"] = R"({"^": "^"})";
  conversation["messages"][2]["content"] = "^";
  conversation["tools"][0]["function"]["name"] = "^";
  conversation["tools"][0]["function"]["parameters"]["properties"]["^"] = {{"type", "string"},
                                                                           {"description", "^"}};
  for (const auto& [name, entry] : expected_["templates"].items()) {
    if (!entry["cases"]["tools"].contains("text")) continue;
    RenderedChat chat = load(name).render(conversation);
    std::string literal;
    for (const auto [begin, end] : chat.literal_ranges) literal += chat.text.substr(begin, end - begin);
    EXPECT_GT(std::ranges::count(literal, '^'), 0) << name;
    EXPECT_EQ(std::ranges::count(literal, '^'), std::ranges::count(chat.text, '^')) << name;
    for (const char* control : {"<|", "<｜", "[INST]", "_of_turn>"})
      EXPECT_EQ(literal.find(control), literal.npos) << name;
  }
}

TEST(ChatTemplate, WritesOneBosAndTheGenerationPromptUnlessToldNotTo) {
  constexpr std::string_view kSource =
      "{{ bos_token }}{{ messages[0].content }}{{ '>' if add_generation_prompt }}";
  Json conversation = said("Hi");
  EXPECT_EQ(marked(render(kSource, conversation)), "<s>«Hi»>");
  conversation["add_generation_prompt"] = false;
  EXPECT_EQ(render(kSource, conversation).text, "<s>Hi");
}

TEST(ChatTemplate, AbsentToolsAreNoneAndExtrasAreVariables) {
  Json conversation = said("Hi");
  conversation["temperature"] = 1;
  conversation["chat_template_kwargs"] = {{"enable_thinking", false}, {"effort", "low"}};
  EXPECT_EQ(marked(render("{{ tools }} {{ documents }} {{ enable_thinking }} {{ effort }}{{ temperature }}",
                          conversation)),
            "None None False «low»");
}

TEST(ChatTemplate, TojsonKeepsBytesAndKeyOrder) {
  Json conversation = said("Hi");
  conversation["tools"] = json(R"([{"name": "f", "description": "a < b & é"}])");
  EXPECT_EQ(render("{{ tools[0] | tojson }}", conversation).text,
            R"({"name": "f", "description": "a < b & é"})");
}

Json called_with(const Json& arguments) {
  Json conversation =
      json(R"({"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]}]})");
  conversation["messages"][0]["tool_calls"][0]["function"]["arguments"] = arguments;
  return conversation;
}

TEST(ChatTemplate, ArgumentsInAStringAreParsed) {
  const std::string start = "{% set a = messages[0].tool_calls[0].function.arguments %}";
  const Json oslo = called_with(R"({"city": "Oslo"})");
  EXPECT_EQ(marked(render(start + "{{ a is mapping }} {{ a.city }}", oslo)), "True «Oslo»");
  EXPECT_EQ(render(start + "{{ a }}", called_with("")).text, "{}");
  EXPECT_TRUE(refuses([&] { render(start, called_with("{oops")); },
                      {"messages[0].tool_calls[0].function.arguments", "not valid JSON"}));
  // A template that can only take a string gets the string.
  EXPECT_EQ(marked(render(start + "{{ 'json' + a }}", oslo)), R"(json«{"city": "Oslo"}»)");
}

TEST(ChatTemplate, NullContentIsNoneAndAnEmptyString) {
  const Json conversation =
      json(R"({"messages": [{"role": "assistant", "content": null, "tool_calls": null}]})");
  EXPECT_EQ(
      render(
          "{% set m = messages[0] %}{{ m.content is none }} {{ '[' + m.content.strip() ~ m.content + ']' }} "
          "{{ 'tool_calls' in m }}",
          conversation)
          .text,
      "True [] False");
}

TEST(ChatTemplate, TextPartsBecomeOneString) {
  Json conversation = said("");
  conversation["messages"][0]["content"] =
      json(R"([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}])");
  EXPECT_EQ(marked(render("{{ '<' + messages[0].content }}", conversation)), "<«ab»");
}

TEST(ChatTemplate, RefusesAMalformedConversationByField) {
  const std::pair<std::string_view, std::string_view> conversations[] = {
      {"[]", "the conversation: found an array"},
      {"{}", "messages: found nothing"},
      {R"({"messages": []})", "messages: found no message"},
      {R"({"messages": ["Hi"]})", "messages[0]: found a string"},
      {R"({"messages": [{"content": "Hi"}]})", "messages[0].role: found nothing"},
      {R"({"messages": [{"role": "user"}]})", "messages[0].content: found nothing"},
      {R"({"messages": [{"role": "user", "content": 1}]})", "messages[0].content: found a number"},
      {R"({"messages": [{"role": "user", "content": ["Hi"]}]})", "messages[0].content[0]: found a string"},
      {R"({"messages": [{"role": "user", "content": [{"type": "text"}]}]})",
       "content[0].text: found nothing"},
      {R"({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]})",
       "messages[0].content[0]: found a part of type \"image_url\". Only text parts are supported."},
      {R"({"messages": [{"role": "assistant", "tool_calls": {}}]})",
       "messages[0].tool_calls: found an object"},
      {R"({"messages": [{"role": "assistant", "tool_calls": [1]}]})", "tool_calls[0]: found a number"},
      {R"({"messages": [{"role": "assistant", "tool_calls": [{"function": {}}]}]})",
       "function.name: found nothing"},
  };
  for (const auto& each : conversations)
    EXPECT_TRUE(refuses([&] { render("", json(each.first)); }, {each.second}));

  const auto with = [](const char* key, const Json& value) {
    Json conversation = said("Hi");
    conversation[key] = value;
    return [conversation] { render("", conversation); };
  };
  EXPECT_TRUE(refuses(with("tools", "f"), {"tools: found a string"}));
  EXPECT_TRUE(refuses(with("documents", json("[1]")), {"documents[0]: found a number"}));
  EXPECT_TRUE(refuses(with("add_generation_prompt", 1), {"add_generation_prompt", "true or false"}));
  EXPECT_TRUE(
      refuses(with("chat_template_kwargs", {{"messages", 1}}), {"chat_template_kwargs", "\"messages\""}));
  EXPECT_TRUE(refuses([] { render("", said("\xE6\xAD")); }, {"messages[0].content", "UTF-8"}));
}

TEST(ChatTemplate, SourceDateEpochFixesTheClockInUtc) {
  const FixedClock clock("1767658449");
  // As printed by `date -u`.
  EXPECT_EQ(render("{{ strftime_now('%a %A %b %B %d %-d %e %F %H %I%p %j %m %M %S %T %w %y %Y %%') }}").text,
            "Tue Tuesday Jan January 06 6  6 2026-01-06 00 12AM 006 01 14 09 00:14:09 2 26 2026 %");
  const FixedClock broken("soon");
  EXPECT_TRUE(refuses([] { render("{{ strftime_now('%Y') }}"); }, {"SOURCE_DATE_EPOCH", "soon"}));
}

TEST(ChatTemplate, TheStepLimitGrowsWithTheConversation) {
  constexpr std::string_view kSource =
      "{% set s = 'a' * 1000000 %}{% for i in range(50) %}{% set t = s.startswith(s) %}{% endfor %}done";
  EXPECT_TRUE(refuses([&] { render(kSource); }, {"t.jinja: line 1", "passed the limit of", "steps"}));
  EXPECT_EQ(render(kSource, said(std::string(18'000, 'a'))).text, "done");
}

TEST(ChatTemplate, ThreadsMayShareOne) {
  const ChatTemplate chat = ChatTemplate::from_source(
      "{{ bos_token + messages[0].content }}{{ 'a' + messages[0].role }}", "t.jinja", {{"bos_token", "<s>"}});
  const auto work = [&](const std::string& word) {
    for (int i = 0; i < 200; ++i)
      ASSERT_EQ(chat.render(said(word, word)).text, fmt::format("<s>{0}a{0}", word));
  };
  std::thread other(work, "one");
  work("two");
  other.join();
}

TEST(LiteralRanges, FollowTheConversationThroughEveryOperation) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"{{ '[' + c + c ~ ']' }}", "[« a,é\" a,é\"»]"},
      {"{{ ('xy' + c)[1:4] }}|{{ (c + 'z')[::-2] }}|{{ c[3] }}", "y« a»|z«éa»|«é»"},
      {"{{ (c + ',z').split(',') | join('+') }}", "« a»+«é\"»+z"},
      {"{{ '+'.join(c.split()) }}{{ (' x' + c).strip('\" ') }}", "«a,é\"»x« a,é»"},
      {"{{ c.replace(',', '<s>') }}|{{ 'x-y' | replace('-', c[1]) }}", "« a»<s>«é\"»|x«a»y"},
      {"{{ ('x' + c) | upper }}|{{ c | trim | e }}", "X« A,É\"»|«a,é&#34;»"},
      {"{{ {c[1]: [c, 'x']} | tojson(true) }}", R"({"«a»": ["« a,\u00e9\"»", "x"]})"},
      {"{{ [c[1]] }}{{ c[1] * 2 }}", "['«a»']«aa»"},
      {"{{ '<%s>' % c[1] }}{{ '<{:>2}>'.format(c[1]) }}{{ c[:2].format() }}", "<«a»>< «a»>« a»"},
      {"{% macro m(x) %}<{{ x }}>{% endmacro %}{% set s %}{{ m(c[1]) }}{% endset %}{{ s | trim }}", "<«a»>"},
      {"{% for x in c[1:3] %}{{ x }}.{% endfor %}{{ strftime_now(c[1]) }}", "«a».«,».«a»"},
      {"{% for key in messages[0] %}{{ key }}.{% endfor %}", "«role».«content»."},
  };
  for (const auto& [source, expected] : cases) {
    EXPECT_EQ(marked(render("{% set c = messages[0].content %}" + source, said(" a,é\""))), expected)
        << source;
  }
}

TEST(LiteralRanges, OnlyAStandardRoleMayFormAControlToken) {
  constexpr std::string_view kSource = "{{ '<|' + messages[0].role + '|>' + messages[0].content }}";
  for (const char* role : {"system", "developer", "user", "assistant", "tool"}) {
    EXPECT_EQ(marked(render(kSource, said("user", role))), fmt::format("<|{}|>«user»", role));
  }
  EXPECT_EQ(marked(render(kSource, said("<|end|>", "end"))), "<|«end»|>«<|end|>»");
}

TEST(LiteralRanges, SurviveRandomChainsOfOperations) {
  // The conversation has only the letters a to c, the template only digits.
  constexpr std::string_view kSteps[] = {"s + c",
                                         "'12' ~ s",
                                         "s + s[:9]",
                                         "s[1:]",
                                         "s[::-1]",
                                         "s.strip('a1')",
                                         "s.replace('b', '3')",
                                         "s.replace('2', c)",
                                         "s.rsplit('c', 2) | join('4')",
                                         "s | sort | join",
                                         "s.partition('1')[2] + '5'"};
  for (uint64_t seed = 0; seed < 100; ++seed) {
    std::string source = "{% set c = messages[0].content %}{% set s = c + '012' %}";
    for (uint64_t i = 0; i < 12; ++i) {
      source +=
          fmt::format("{{% set s = {} %}}{{{{ s }}}}", kSteps[random_bits(seed, i) % std::size(kSteps)]);
    }
    const RenderedChat chat = render(source, said("abcab"));
    std::vector<ByteRange> letters;
    for (size_t end = 0, begin; (begin = chat.text.find_first_of("abc", end)) != std::string::npos;) {
      end = std::min(chat.text.find_first_not_of("abc", begin), chat.text.size());
      letters.push_back({begin, end});
    }
    ASSERT_EQ(chat.literal_ranges, letters) << source;
  }
}

std::string render_folder(const TempFolder& folder, bool with_tools = false) {
  Json conversation = said("Hi");
  if (with_tools) conversation["tools"] = json(R"([{"name": "f"}])");
  return ChatTemplate::from_folder(folder.path()).value().render(conversation).text;
}

TEST(TemplateFiles, AFolderMayHaveNoTemplate) {
  const TempFolder folder;
  EXPECT_FALSE(ChatTemplate::from_folder(folder.path()));
  folder.write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_FALSE(ChatTemplate::from_folder(folder.path()));
}

TEST(TemplateFiles, TheImageProcessorsTemplateIsTheLastResort) {
  const TempFolder folder;
  folder.write("chat_template.json", R"({"chat_template": "processor"})");
  EXPECT_EQ(render_folder(folder), "processor");
  folder.write("tokenizer_config.json", R"({"chat_template": "tokenizer"})");
  EXPECT_EQ(render_folder(folder), "tokenizer");
}

TEST(TemplateFiles, FilesOverrideTheConfigAndToolsPickToolUse) {
  const TempFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": "string{{ eos_token }}", "eos_token": "</s>"})");
  EXPECT_EQ(render_folder(folder, true), "string</s>");

  folder.write("tokenizer_config.json",
               R"({"chat_template": [{"name": "tool_use", "template": "listed tools"},
      {"name": "default", "template": "listed"}, {"name": "rag", "template": "{% never parsed %}"}]})");
  EXPECT_EQ(render_folder(folder), "listed");
  EXPECT_EQ(render_folder(folder, true), "listed tools");

  folder.write("chat_template.jinja", "file");
  EXPECT_EQ(render_folder(folder, true), "file");

  folder.write("additional_chat_templates/tool_use.jinja", "file tools");
  EXPECT_EQ(render_folder(folder), "file");
  EXPECT_EQ(render_folder(folder, true), "file tools");

  std::filesystem::remove(folder.path() / "chat_template.jinja");
  EXPECT_TRUE(refuses([&] { render_folder(folder); }, {"named tool_use, but none named default"}));
}

TEST(TemplateFiles, AFileSavedOnWindowsWorksLikeACleanOne) {
  const std::string saved = "\xEF\xBB\xBF{% if true %}\r\na\r\n  {% endif %}\r\nb\r\n";
  const TempFolder folder;
  folder.write("chat_template.jinja", saved);
  EXPECT_EQ(render_folder(folder), "a\nb");
  EXPECT_EQ(render(saved).text, "a\nb");
}

TEST(TemplateFiles, AConfigMayHoldInfinityAsPythonWritesIt) {
  const TempFolder folder;
  folder.write(
      "tokenizer_config.json",
      R"({"model_max_length": Infinity, "chat_template": "NaN{{ eos_token }}", "eos_token": "</s>"})");
  EXPECT_EQ(render_folder(folder), "NaN</s>");
}

TEST(TemplateFiles, ABrokenFileIsNamed) {
  const TempFolder folder;
  const auto load = [&] { ChatTemplate::from_folder(folder.path()); };
  const std::pair<std::string_view, std::string_view> configs[] = {
      {"{", "not valid JSON"},
      {"[]", "not an object"},
      {R"({"chat_template": 1})", "chat_template: found a JSON number"},
      {R"({"chat_template": [{"name": "default"}]})", "not a name with a template"},
      {R"({"chat_template": "\n{% if %}"})", "chat_template: line 2: expected an expression"},
  };
  for (const auto& [config, message] : configs) {
    folder.write("tokenizer_config.json", config);
    EXPECT_TRUE(refuses(load, {"tokenizer_config.json", message}));
  }
  std::filesystem::create_symlink("gone", folder.path() / "chat_template.jinja");
  EXPECT_TRUE(refuses(load, {"chat_template.jinja"}));
}

TEST(TemplateFiles, SpecialTokensComeFromBothTokenizerFiles) {
  const TempFolder folder;
  EXPECT_EQ(read_special_tokens(folder.path()), Json::object());

  Json config = json(R"({"add_bos_token": true, "bos_token": {"content": "<s>"}, "eos_token": "<new>",
      "pad_token": null, "extra_special_tokens": {"image_token": "<image>"}})");
  folder.write("tokenizer_config.json", config.dump());
  folder.write("special_tokens_map.json", R"({"eos_token": {"content": "<old>"}, "unk_token": "<unk>"})");
  EXPECT_EQ(
      read_special_tokens(folder.path()),
      json(R"({"bos_token": "<s>", "eos_token": "<old>", "image_token": "<image>", "unk_token": "<unk>"})"));

  config["added_tokens_decoder"] = Json::object();
  folder.write("tokenizer_config.json", config.dump());
  EXPECT_EQ(read_special_tokens(folder.path())["eos_token"], "<new>");
}

}  // namespace
}  // namespace assay
