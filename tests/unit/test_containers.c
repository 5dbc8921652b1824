// The tool's regions, lists and numberings.
#include "harness.h"
#include "tool/model/numbering.h"

#include <string.h>

struct pair {
    uint64_t key, index;
};

struct pairs {
    LIST_OF(struct pair);
};

static struct list_rank rank_pair(const void *item, const void *context) {
    return (struct list_rank){.first = ((const struct pair *)item)->key};
}

Test(list, keeps_its_items_while_others_grow_beside_it) {
    OWNED_REGION region = {0};
    struct pairs lists[3] = {0};
    for (uint64_t i = 0; i < 30000; i++) {
        struct pair *pair = LIST_ADD(&region, &lists[i % 3]);
        cr_assert(!pair->key && !pair->index);
        *pair = (struct pair){.key = ~i, .index = i};
    }
    for (uint64_t i = 0; i < 30000; i++)
        cr_assert_eq(lists[i % 3].items[i / 3].index, i);
}

Test(list, sorts_highest_first_and_keeps_the_order_of_ties) {
    OWNED_REGION region = {0};
    struct pairs pairs = {0};
    uint64_t seed = 1;
    for (uint64_t i = 0; i < 1000; i++)
        *LIST_ADD(&region, &pairs) = (struct pair){.key = harness_random(&seed) % 20, .index = i};
    LIST_SORT(&pairs, rank_pair, NULL);
    for (size_t i = 1; i < pairs.count; i++) {
        struct pair a = pairs.items[i - 1];
        struct pair b = pairs.items[i];
        cr_assert(a.key > b.key || (a.key == b.key && a.index < b.index));
    }
}

Test(numbering, numbers_keys_as_they_first_appear) {
    OWNED_NUMBERING numbering = {0};
    const char *first = numbering_key(&numbering, numbering_add_text(&numbering, "a").number);
    for (int round = 0; round < 2; round++) {
        for (uint32_t key = 1; key < 5000; key++) {
            struct numbered found = numbering_add(&numbering, &key, sizeof key);
            cr_assert(found.number == key && found.is_new == (round == 0));
        }
    }
    cr_assert(numbering_add(&numbering, "a", 2).is_new, "a longer key is another key");
    cr_assert(first == numbering_key(&numbering, 0) && strcmp(first, "a") == 0);
}

Test(region, makes_text_valid_but_keeps_its_controls) {
    OWNED_REGION region = {0};
    cr_assert_str_eq(region_text(&region, "é\n\xff"), "é\n\\xff");
    cr_assert_null(region_text(&region, NULL));
}
