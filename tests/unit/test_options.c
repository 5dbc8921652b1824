// Option values as people type them, and the ledger's name.
#include "common/base/command.h"
#include "common/base/size.h"
#include "harness.h"
#include "ledger/format/file.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

Test(size, reads_the_usual_spellings) {
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"512M", 512 * MIB},    {"512MiB", 512 * MIB},
                 {"512 mb", 512 * MIB},  {"1.5g", 3 * GIB / 2},
                 {" 4096 ", 4096},       {"64k", 64 * KIB},
                 {".5K", 512},           {"10B", 10},
                 {"2T\r\n", 2048 * GIB}, {"0", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t bytes = 1;
        cr_assert(size_parse(cases[i].text, &bytes) && bytes == cases[i].bytes, "%s",
                  cases[i].text);
    }
}

Test(size, refuses_what_it_would_have_to_guess) {
    static const char *const cases[] = {"",
                                        "M",
                                        "-1",
                                        "1,5G",
                                        "1.5",
                                        "1..5G",
                                        "12X",
                                        "1e9",
                                        "5 5",
                                        "9E",
                                        "99999999999999999999",
                                        "1Mi5",
                                        "0x10"};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_assert_not(size_parse(cases[i], &bytes), "%s", cases[i]);
}

Test(size, prints_one_decimal_in_the_fitting_unit) {
    cr_assert_str_eq(size_format(1023).text, "1023 B");
    cr_assert_str_eq(size_format(12 * MIB).text, "12.0 MiB");
    cr_assert_str_eq(size_format(MIB - 1).text, "1.0 MiB");
    cr_assert_str_eq(size_format(UINT64_MAX).text, "16.0 EiB");
}

static bool set(struct options *options, const char *flag, const char *value) {
    const struct option_spec *spec = option_specs;
    while (strcmp(spec->flag, flag) != 0)
        spec++;
    return options_set(options, spec, value);
}

Test(options, ignore_case_blanks_and_empty_values) {
    struct options options;
    options_default(&options);
    cr_assert(set(&options, "allocator", " Split ") && set(&options, "allocator", "") &&
              set(&options, "report", "NONE"));
    cr_assert(options.data == ALLOCATOR_SPLIT && options.workspace == ALLOCATOR_BUMP &&
              !options.report);
}

Test(options, make_workspace_follow_tvm_unless_it_is_chosen) {
    struct options options;
    options_default(&options);
    set(&options, "allocator", "tvm");
    cr_assert_eq(options.workspace, ALLOCATOR_TVM);
    set(&options, "workspace", "pool");
    set(&options, "allocator", "tvm");
    cr_assert_eq(options.workspace, ALLOCATOR_POOL);
}

Test(options, keep_the_default_after_a_bad_value) {
    struct options options;
    options_default(&options);
    cr_assert_not(set(&options, "allocator", "bump") || set(&options, "stacks", "-1") ||
                  set(&options, "stacks", "257") || set(&options, "limit", "9E") ||
                  set(&options, "output", "folder/"));
    cr_assert(options.data == ALLOCATOR_JEMALLOC && options.frames == 64 && !options.limit);
}

Test(ledger_name, expands_and_adds_the_pid_when_taken) {
    char path[PATH_MAX];
    char plain[64];
    char second[64];
    char third[64];
    snprintf(plain, sizeof plain, "/a%%p/tvmem.my app.%d.ledger", getpid());
    snprintf(second, sizeof second, "/x.y/100%%.%d.ledger", getpid());
    snprintf(third, sizeof third, "/x.y/out.%d-2", getpid());
    cr_assert(ledger_file_name(path, "/a%p", OPTIONS_DEFAULT_OUT, "my app", 0));
    cr_assert_str_eq(path, plain);
    cr_assert(ledger_file_name(path, "/a", "/x.y/100%%.ledger", "p", 1));
    cr_assert_str_eq(path, second);
    cr_assert(ledger_file_name(path, "/a", "/x.y/out", "p", 2));
    cr_assert_str_eq(path, third);
}

Test(options, list_every_allocator_that_they_accept) {
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const struct option_spec *option = &option_specs[i];
        if (strcmp(option->flag, "allocator") != 0 && strcmp(option->flag, "workspace") != 0)
            continue;
        for (enum allocator_kind kind = 0; kind < ALLOCATOR_KINDS; kind++) {
            static struct options options;
            const char *name = allocator_specs[kind].name;
            cr_assert_eq(options_set(&options, option, name), strstr(option->valid, name) != NULL,
                         "%s in --%s", name, option->flag);
        }
    }
}

Test(command, keeps_the_program_and_its_script_or_module) {
    static const char *const cases[][2] = {
        {"./serve|model.so|--token=x|", "./serve|"},
        {"/usr/bin/python3.11|serve.py|--token|x|", "/usr/bin/python3.11|serve.py|"},
        {"python|-u|-X|key=x|-Wignore|serve.py|x|", "python|serve.py|"},
        {"python|-m|app|x|", "python|-m|app|"},
        {"python|-Bum|app|x|", "python|-m|app|"},
        {"python|-umapp|x|", "python|-mapp|"},
        {"python|-c|token = 'x'|y|", "python|-c|"},
        {"python|-ictoken|", "python|-c|"},
        {"python|--check-hash-based-pycs|never|--|-odd.py|x|", "python|-odd.py|"},
        {"python|-|x|", "python|-|"},
        {"python|-m|", "python|"},
        {"python|-W", "python|"},
        {"python|cut.p", "python|cut.p"},
        {"worker: app --token x|||", "worker:|"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char words[64] = "";
        size_t size = strlen(cases[i][0]);
        for (size_t at = 0; at < size; at++)
            words[at] = (char)(cases[i][0][at] == '|' ? '\0' : cases[i][0][at]);
        size = command_shorten(words, size);
        for (size_t at = 0; at < size; at++)
            words[at] = (char)(words[at] ? words[at] : '|');
        cr_assert_str_eq(words, cases[i][1]);
        for (size_t at = size; at < sizeof words; at++)
            cr_assert_eq(words[at], 0, "%s", cases[i][0]);
    }
}
