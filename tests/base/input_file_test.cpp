#include "base/input_file.hpp"

#include <sys/stat.h>

#include <fstream>
#include <thread>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

namespace fs = std::filesystem;
using test::refuses;

class Files : public testing::Test {
 protected:
  fs::path make_pipe() const {
    fs::path pipe = folder.path() / "pipe";
    EXPECT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
    return pipe;
  }

  test::TempFolder folder;
};

std::string read_at(const InputFile& file, int64_t offset, size_t bytes) {
  std::string text(bytes, '\0');
  file.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

TEST_F(Files, AreReadAtAnyOffset) {
  const InputFile file(folder.write("digits", "0123456789"));
  EXPECT_EQ(file.size(), 10);
  EXPECT_EQ(read_at(file, 7, 3), "789");
  EXPECT_EQ(read_at(file, 1, 2), "12");
  EXPECT_EQ(read_at(file, 10, 0), "");
}

TEST_F(Files, ThatShrinkWhileOpenGiveAnError) {
  const InputFile file(folder.write("digits", "0123456789"));
  fs::resize_file(file.path(), 4);
  EXPECT_TRUE(refuses([&] { read_at(file, 2, 5); }, {"digits", "before byte 5", "truncated"}));
}

TEST_F(Files, ThatAreMissingOrNotFilesAreNamed) {
  const fs::path absent = folder.path() / "absent";
  EXPECT_TRUE(refuses([&] { const InputFile file(absent); }, {absent.string(), "No such file"}));
  EXPECT_TRUE(refuses([&] { read_file(absent, 10); }, {absent.string(), "No such file"}));
  EXPECT_TRUE(refuses([&] { const InputFile file(folder.path()); }, {"not a regular file"}));
  EXPECT_TRUE(refuses([&] { read_file(folder.path(), 1 << 20); }, {folder.path().string(), "directory"}));
}

TEST_F(Files, APipeWithNoWriterIsRefusedWithoutWaiting) {
  EXPECT_TRUE(refuses([&] { const InputFile file(make_pipe()); }, {"pipe", "not a regular file"}));
}

TEST_F(Files, AreReadWholeUpToALimit) {
  EXPECT_EQ(read_file(folder.write("empty", ""), 0), "");
  const fs::path file = folder.write("digits", "0123456789");
  EXPECT_EQ(read_file(file, 10), "0123456789");
  EXPECT_TRUE(refuses([&] { read_file(file, 9); }, {"digits", "limit of 9 bytes"}));
}

TEST_F(Files, APipeIsReadToItsEnd) {
  const fs::path pipe = make_pipe();
  const std::string text(200000, 'x');
  std::thread writer([&] { std::ofstream(pipe) << text; });
  EXPECT_EQ(read_file(pipe, std::ssize(text)), text);
  writer.join();
}

TEST_F(Files, AnEndlessStreamStopsAtTheLimit) {
  EXPECT_TRUE(refuses([] { read_file("/dev/zero", 100000); }, {"/dev/zero", "limit of 100000 bytes"}));
}

TEST_F(Files, TextLosesItsMarkAndKeepsItsLineEnds) {
  EXPECT_EQ(read_text_file(folder.write("notes", "\xEF\xBB\xBFone\r\ntwo"), 100), "one\r\ntwo");
  EXPECT_TRUE(refuses([&] { read_text_file(folder.write("latin", "caf\xE9"), 100); }, {"latin", "UTF-8"}));
}

}  // namespace
}  // namespace assay
