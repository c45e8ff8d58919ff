import { resolve } from "node:path";
import { write, broken, isChosen, listing } from "./junit.cjs";

// An event's `file` is where the test is defined, which may be a helper. Events come a file at a time.
export default async function* (events) {
  let tests = [], names = [], printed = [];
  const written = new Map();
  const finish = (file) => {
    written.set(file, [...(written.get(file) ?? []), ...tests]);
    if (!listing && isChosen(file)) write(file, "", written.get(file));
    [tests, printed] = [[], []];
  };
  for await (const { type, data } of events) {
    if (type === "test:stderr") printed.push(data.message);
    if (type === "test:start") names = [...names.slice(0, data.nesting), data.name];
    if (type === "test:summary" && data.file) finish(data.file);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { error, duration_ms: ms, type: kind } = data.details;
    const text = error?.cause?.stack ?? error?.message;
    if (data.nesting === 0 && resolve(data.name) === data.file) {
      if (error) tests.push(broken([...printed, error.signal ?? text].join("")));
      finish(data.file);
    } else if (error ? error.failureType !== "subtestsFailed" : kind !== "suite") {
      const status = data.skip || data.todo ? "skipped" : error ? "failed" : "passed";
      tests.push({ name: [...names.slice(0, data.nesting), data.name].join(" > "), status, ms, text });
    }
  }
}
