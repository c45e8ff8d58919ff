const { isChosen, list, listing } = require("./junit.cjs");

module.exports = (files) => {
  if (listing) files.forEach(list);
  // Jest 30 takes paths, and Jest 29 objects.
  return { filtered: listing ? [] : files.filter(isChosen).flatMap((test) => [test, { test }]) };
};
