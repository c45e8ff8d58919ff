name: index
owner: storage-team
repository: ..
command: cc -g native/page.c native/page_test.c -o page_test && ./page_test
printed: {start: '^RUN (.+)', pass: '^PASS (.+)', fail: '^FAIL (.+)'}
timeout: 5m
