// Names for people, and the escaping that keeps them text.
#include "common/base/escape.h"
#include "harness.h"
#include "tool/model/names.h"
#include "tool/model/shell.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

static void expect(char *actual, const char *expected) {
    OWNED_TEXT *owned = actual;
    cr_assert_str_eq(owned, expected);
}

Test(names, shorten_demangled_functions) {
    expect(names_shorten_cpp("app::load(std::vector<int, std::allocator<int> > const&)"),
           "app::load");
    expect(names_shorten_cpp("std::pair<int, int> app::run<float>(int) const"), "app::run");
    expect(names_shorten_cpp("(anonymous namespace)::serve() [clone .cold]"), "serve");
    expect(names_shorten_cpp("main::{lambda()#1}::operator()() const"),
           "main::{lambda#1}::operator()");
    expect(names_shorten_cpp("Shape::operator<(Shape const&)"), "Shape::operator<(Shape const&)");
    expect(names_shorten_cpp("fused_conv2d"), "fused_conv2d");
}

Test(names, spell_devices_and_dtypes_as_tvm_does) {
    expect(tvm_names_device(2, 1), "cuda:1");
    expect(tvm_names_device(129, 0), "rpc0.cpu:0");
    expect(tvm_names_device(77, 0), "device77:0");
    expect(tvm_names_dtype(2, 16, 4), "float16x4");
    expect(tvm_names_dtype(1, 1, 1), "bool");
}

Test(names, quote_words_for_the_shell) {
    expect(shell_quote("a/b.ledger"), "a/b.ledger");
    expect(shell_quote("it's é $x"), "'it'\\''s é $x'");
    expect(shell_quote("a\n'b"), "$'a\\x0a\\x27b'");
}

Test(escape, hides_controls_and_broken_utf8_but_not_accents) {
    char out[64];
    escape_text(out, sizeof out, "é\033[2J\xff\xc2\x9b\xc0\xaf", false);
    cr_assert_str_eq(out, "é\\x1b[2J\\xff\\xc2\\x9b\\xc0\\xaf");
    escape_text(out, 4, "éé", false);
    cr_assert_str_eq(out, "é");
}
