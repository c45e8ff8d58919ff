#include <stdio.h>

#include "page.h"

static int finds_every_key(int count) {
    struct page *page = page_new();
    for (int key = 0; key < count; key++) page_insert(page, key);
    for (int key = 0; key < count; key++)
        if (!page_contains(page, key)) return 0;
    return !page_contains(page, count);
}

static int run(const char *name, int count) {
    fprintf(stderr, "RUN %s\n", name);
    int passed = finds_every_key(count);
    fprintf(stderr, "%s %s\n", passed ? "PASS" : "FAIL", name);
    return passed;
}

int main(void) { return run("empty_page", 0) + run("full_page", 4) + run("split_page", 5) != 3; }
