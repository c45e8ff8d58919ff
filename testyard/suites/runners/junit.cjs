// Writes one JUnit report for each test file, for the reporters beside this one.
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const { stripVTControlCharacters } = require("node:util");

const { TESTYARD_REPORTS: folder, TESTYARD_WORKDIR: workdir } = process.env;
const TAGS = { failed: "failure", errored: "error", skipped: "skipped" };
const root = fs.realpathSync(workdir) + "/";

const escaped = (text) =>
  stripVTControlCharacters(String(text ?? ""))
    .replace(/[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]/g, "\ufffd")
    .replace(/[<>&"]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const relative = (file) => (file.startsWith(root) ? file.slice(root.length) : file);

// Each test is {name, status, ms, text}. `project` tells two runs of one file apart.
function write(file, project, tests) {
  const id = escaped(relative(file));
  const cases = tests.map(({ name, status, ms, text }) => {
    const tag = TAGS[status];
    const attributes = `classname="${id}" file="${id}" name="${escaped(name)}" time="${(ms ?? 0) / 1000}"`;
    return `<testcase ${attributes}>${tag ? `<${tag}>${escaped(text)}</${tag}>` : ""}</testcase>\n`;
  });
  const key = createHash("sha1").update(`${project}\0${file}`).digest("hex").slice(0, 12);
  fs.mkdirSync(folder, { recursive: true });
  const report = `<testsuite name="${escaped(project)}">\n${cases.join("")}</testsuite>\n`;
  fs.writeFileSync(path.join(folder, `${path.basename(file)}-${key}.xml`), report);
}

const broken = (text) => ({ name: "[file failed]", status: "errored", text });

// Stands until the file's results replace it, so a runner that dies leaves word of what it was running.
const started = (file, project) => write(file, project, [broken("The test started and never finished.")]);

const chosen = new Set(require("./chosen.json"));
const isChosen = (file) => !chosen.size || chosen.has(relative(file));
const list = (file) => fs.appendFileSync(process.env.TESTYARD_LISTING, relative(file) + "\n");

module.exports = { write, broken, started, isChosen, list, listing: Boolean(process.env.TESTYARD_LISTING) };
