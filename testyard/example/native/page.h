/* The pages of Pantry's index. */
struct page {
    int keys[4], count;
    struct page *next;
};

struct page *page_new(void);
void page_insert(struct page *page, int key);
int page_contains(const struct page *page, int key);
