// Ends a test file's process before it starts, unless the file is to run. Its own children are left alone.
if (process.env.NODE_TEST_CONTEXT && !process.env.TESTYARD_IN_TEST) {
  process.env.TESTYARD_IN_TEST = "1";
  const { isChosen, list, listing, started } = require("./junit.cjs");
  const file = require("node:fs").realpathSync(process.argv[1]);
  if (listing) list(file);
  if (listing || !isChosen(file)) process.exit(0);
  started(file, "");
}
