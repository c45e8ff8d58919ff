import { write, broken, started, isChosen, list, listing } from "./junit.cjs";

const told = (errors = []) => errors.map((error) => error.stack || error.message).join("\n");

export default class {
  // A path on the command line would also choose every file whose name ends like it.
  onInit({ config: { sequence } }) {
    sequence.sequencer = class extends sequence.sequencer {
      sort(files) {
        return super.sort(files.filter((file) => isChosen(file.moduleId)));
      }
    };
  }

  onTestRunStart(files) {
    if (!listing) return;
    for (const file of files) list(file.moduleId);
    process.exit(0);
  }

  onTestModuleQueued(module) {
    started(module.moduleId, module.project.name);
  }

  onTestModuleEnd(module) {
    const tests = [...module.children.allTests()].map((test) => ({
      name: test.fullName,
      status: test.result().state === "pending" ? "errored" : test.result().state,
      ms: test.diagnostic()?.duration,
      text: told(test.result().errors),
    }));
    const errors = [module, ...module.children.allSuites()].flatMap((each) => each.errors());
    write(module.moduleId, module.project.name, errors.length ? [...tests, broken(told(errors))] : tests);
  }
}
