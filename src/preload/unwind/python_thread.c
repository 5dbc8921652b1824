// A thread that `threading` started has Thread._bootstrap as its outermost frame, and the name is
// that frame's `self._name`. Unlike the frame, `self` is shared with threads that may be changing
// it. So every address is checked before it is read, and anything unexpected means no name.
#include "preload/unwind/python_thread.h"

#include "common/os/os.h"
#include "preload/unwind/python.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

// Where an instance keeps the values of its attributes until it is given a dict.
enum bare_values {
    VALUES_NOWHERE,
    VALUES_BEFORE_DICT,   // behind a pointer of their own
    VALUES_IN_DICTS_WORD, // behind the dict's pointer, which is then their address minus one
    VALUES_AFTER_OBJECT,
};

struct layout {
    unsigned minor;
    enum bare_values bare_values;
    int type_keys;    // ht_cached_keys, which names the bare values
    int values_first; // in PyDictValues
};

static const struct layout layouts[] = {
    {.minor = 10, .bare_values = VALUES_NOWHERE},
    {.minor = 11, .bare_values = VALUES_BEFORE_DICT, .type_keys = 872},
    {.minor = 12, .bare_values = VALUES_IN_DICTS_WORD, .type_keys = 880},
    {.minor = 13, .bare_values = VALUES_AFTER_OBJECT, .type_keys = 880, .values_first = 8},
    {.minor = 14, .bare_values = VALUES_AFTER_OBJECT, .type_keys = 880, .values_first = 8},
    {.minor = 15, .bare_values = VALUES_AFTER_OBJECT, .type_keys = 888, .values_first = 8},
};

// The same in every version that has them.
enum {
    WORD = 8,
    OBJECT_VALUES = -32,
    OBJECT_DICT = -24,
    OBJECT_TYPE = 8,
    TYPE_BASIC_SIZE = 32,
    TYPE_FLAGS = 168,
    TYPE_DICT_OFFSET = 288,
    FLAG_INLINE_VALUES = 1 << 2,
    FLAG_MANAGED_DICT = 1 << 4,
    DICT_KEYS = 32,
    DICT_VALUES = 40,
    STRING_HEAD_END = 40,
    REFERENCE_TAGS = 3, // from 3.14, low bits of a local variable
};

// PyDictKeysObject in 3.10, and from 3.11.
enum { OLD_KEYS_SLOTS = 8, OLD_KEYS_COUNT = 32, OLD_KEYS_INDEX = 40 };
enum { KEYS_FORM = 8, KEYS_COUNT = 24, KEYS_INDEX = 32 };
enum { FORM_INDEX_LOG2_BYTE = 1, FORM_KIND_BYTE = 2, KIND_ANY_KEYS = 0 };

// Thread.__init__ sets the name early, so only a subclass can put many attributes before it.
enum { MAX_ATTRIBUTES = 256 };

// 0 if it cannot be read.
static uintptr_t word_at(uintptr_t object, intptr_t offset) {
    uintptr_t address = object + offset;
    return object && address % WORD == 0 && os_readable(address)
               ? *(const volatile uintptr_t *)address
               : 0;
}

// The range must be at most a page long, so that checking its two ends is enough.
static bool is_readable(uintptr_t start, size_t size) {
    return os_readable(start & -WORD) && os_readable((start + size - 1) & -WORD);
}

// The first `max` characters of a str, or empty text for any other object.
static struct python_text checked_text(uintptr_t object, size_t max) {
    struct python_text text;
    if (object % WORD || !is_readable(object, STRING_HEAD_END) ||
        !python_text_of((const void *)object, &text))
        return (struct python_text){0};
    text.length = min_u64(text.length, max);
    bool is_sound = (text.width == 1 || text.width == 2 || text.width == 4) &&
                    is_readable((uintptr_t)text.data, text.length * text.width);
    return is_sound ? text : (struct python_text){0};
}

static bool text_is(const struct python_text *text, const char *ascii) {
    return text->width == 1 && text->length == strlen(ascii) &&
           memcmp(text->data, ascii, text->length) == 0;
}

struct attributes {
    uintptr_t keys;
    uintptr_t values; // 0 where each value lies beside its key
};

static uintptr_t bare_values_of(const struct layout *at, uintptr_t object, uintptr_t type) {
    uintptr_t dict = word_at(object, OBJECT_DICT);
    if (at->bare_values == VALUES_BEFORE_DICT)
        return word_at(object, OBJECT_VALUES);
    if (at->bare_values == VALUES_IN_DICTS_WORD)
        return dict & 1 ? dict + 1 : 0;
    bool is_inline = !dict && word_at(type, TYPE_FLAGS) & FLAG_INLINE_VALUES;
    return is_inline ? object + word_at(type, TYPE_BASIC_SIZE) : 0;
}

static struct attributes attributes_of(const struct layout *at, uintptr_t object) {
    uintptr_t type = word_at(object, OBJECT_TYPE);
    bool is_managed =
        at->bare_values != VALUES_NOWHERE && word_at(type, TYPE_FLAGS) & FLAG_MANAGED_DICT;
    uintptr_t values = is_managed ? bare_values_of(at, object, type) : 0;
    if (values)
        return (struct attributes){.keys = word_at(type, at->type_keys), .values = values};
    intptr_t dict_offset = (intptr_t)word_at(type, TYPE_DICT_OFFSET);
    if (!is_managed && dict_offset <= 0)
        return (struct attributes){0};
    uintptr_t dict = word_at(object, is_managed ? OBJECT_DICT : dict_offset);
    return (struct attributes){.keys = word_at(dict, DICT_KEYS),
                               .values = word_at(dict, DICT_VALUES)};
}

// A dict's entries. Each ends with a key and its value, and may begin with a hash.
struct entries {
    uintptr_t start;
    size_t count, size;
};

static struct entries entries_of(const struct layout *at, uintptr_t keys) {
    enum { PLAIN_SIZE = 2 * WORD, HASHED_SIZE = 3 * WORD };
    if (at->minor == 10) {
        size_t slots = word_at(keys, OLD_KEYS_SLOTS);
        size_t slot_size = slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4;
        return (struct entries){.start = keys + OLD_KEYS_INDEX + slots * slot_size,
                                .count = word_at(keys, OLD_KEYS_COUNT),
                                .size = HASHED_SIZE};
    }
    uintptr_t form = word_at(keys, KEYS_FORM);
    unsigned index_log2 = (uint8_t)(form >> CHAR_BIT * FORM_INDEX_LOG2_BYTE) % 64;
    unsigned kind = (uint8_t)(form >> CHAR_BIT * FORM_KIND_BYTE);
    return (struct entries){.start = keys + KEYS_INDEX + ((uintptr_t)1 << index_log2),
                            .count = word_at(keys, KEYS_COUNT),
                            .size = kind == KIND_ANY_KEYS ? HASHED_SIZE : PLAIN_SIZE};
}

// 0 if the object has no such attribute.
static uintptr_t attribute_of(const struct layout *at, uintptr_t object, const char *name) {
    struct attributes attributes = attributes_of(at, object);
    struct entries entries = entries_of(at, attributes.keys);
    for (size_t i = 0; i < entries.count && i < MAX_ATTRIBUTES; i++) {
        uintptr_t value_at = entries.start + (i + 1) * entries.size - WORD;
        struct python_text key = checked_text(word_at(value_at, -WORD), strlen(name) + 1);
        if (!text_is(&key, name))
            continue;
        return attributes.values ? word_at(attributes.values, at->values_first + (int)i * WORD)
                                 : word_at(value_at, 0);
    }
    return 0;
}

struct search {
    const struct layout *at;
    struct python_thread_name *name;
    bool has_frames;
};

// The name is read during the walk, since Python may free the frame as soon as that is over.
static void visit_frame(const struct python_frame *frame, void *context) {
    struct search *search = context;
    struct python_thread_name *name = search->name;
    search->has_frames = true;
    name->length = 0; // only the outermost frame counts
    if (!text_is(&frame->function, "_bootstrap"))
        return;
    uintptr_t self = word_at((uintptr_t)frame->locals, 0) & ~(uintptr_t)REFERENCE_TAGS;
    struct python_text text =
        checked_text(attribute_of(search->at, self, "_name"), sizeof name->text);
    name->length = (uint8_t)python_encode(&text, name->text, sizeof name->text);
}

void python_thread_name(struct python_thread_name *name) {
    struct search search = {.name = name};
    name->length = 0;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].minor == python_minor_version())
            search.at = &layouts[i];
    if (!search.at)
        return;
    python_walk(UINT_MAX, visit_frame, &search);
    if (!name->length && search.has_frames && gettid() == getpid())
        *name =
            (struct python_thread_name){.length = sizeof "MainThread" - 1, .text = "MainThread"};
}
