// Names for people, and the escaping that keeps them text.
#include "base/escape.h"
#include "harness.h"
#include "report/names.h"

static void expect(char *actual, const char *expected) {
    OWNED_TEXT *owned = actual;
    cr_assert_str_eq(owned, expected);
}

Test(names, shorten_demangled_functions) {
    expect(names_short_function("app::load(std::vector<int, std::allocator<int> > const&)"),
           "app::load");
    expect(names_short_function("std::pair<int, int> app::run<float>(int) const"), "app::run");
    expect(names_short_function("(anonymous namespace)::serve() [clone .cold]"), "serve");
    expect(names_short_function("main::{lambda()#1}::operator()() const"),
           "main::{lambda#1}::operator()");
    expect(names_short_function("Shape::operator<(Shape const&)"),
           "Shape::operator<(Shape const&)");
    expect(names_short_function("fused_conv2d"), "fused_conv2d");
}

Test(names, spell_devices_and_dtypes_as_tvm_does) {
    expect(names_device(2, 1), "cuda:1");
    expect(names_device(129, 0), "rpc0.cpu:0");
    expect(names_device(77, 0), "device77:0");
    expect(names_dtype((struct ledger_dtype){2, 16, 4}), "float16x4");
    expect(names_dtype((struct ledger_dtype){1, 1, 1}), "bool");
}

Test(names, quote_words_for_the_shell) {
    expect(names_quote("a/b.ledger"), "a/b.ledger");
    expect(names_quote("it's é $x"), "'it'\\''s é $x'");
    expect(names_quote("a\n'b"), "$'a\\x0a\\x27b'");
}

Test(escape, hides_controls_and_broken_utf8_but_not_accents) {
    char out[64];
    escape_text(out, sizeof out, "é\033[2J\xff\xc2\x9b\xc0\xaf", false);
    cr_assert_str_eq(out, "é\\x1b[2J\\xff\\xc2\\x9b\\xc0\\xaf");
    escape_text(out, 4, "éé", false);
    cr_assert_str_eq(out, "é");
}
