#include <stdlib.h>
#include <string.h>

#include "page.h"

struct page *page_new(void) { return calloc(1, sizeof(struct page)); }

static void page_split(struct page *page) {
    struct page *right = page->next; /* The fault: the last page has no neighbour yet. */
    memcpy(right->keys, page->keys + 2, 2 * sizeof(int));
    right->count = page->count = 2;
}

void page_insert(struct page *page, int key) {
    if (page->count == 4) page_split(page);
    page->keys[page->count++] = key;
}

int page_contains(const struct page *page, int key) {
    for (; page; page = page->next)
        for (int i = 0; i < page->count; i++)
            if (page->keys[i] == key) return 1;
    return 0;
}
