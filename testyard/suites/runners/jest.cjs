const { write, broken, started } = require("./junit.cjs");

const projectOf = (test) => test.context.config.displayName?.name ?? "";

module.exports = class {
  onTestFileStart(test) {
    started(test.path, projectOf(test));
  }

  onTestFileResult(test, result) {
    const tests = result.testResults.map((each) => ({
      name: [...each.ancestorTitles, each.title].join(" > "),
      status: ["passed", "failed"].includes(each.status) ? each.status : "skipped",
      ms: each.duration,
      text: each.failureMessages.join("\n"),
    }));
    if (result.testExecError) tests.push(broken(result.testExecError.stack || result.failureMessage));
    write(test.path, projectOf(test), tests);
  }
};
