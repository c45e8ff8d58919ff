"""An installation of a usual size or a multiple of it, with the files that its users would bring."""

import random
from pathlib import Path

import yaml

from benchmarks import stored_nights
from benchmarks.intake import write_report
from benchmarks.selection_speed import Project
from machine_pool import reservations
from tests.support.evaluations import Cases, evaluate
from tests.support.git_project import GitProject
from tests.support.nights import clusters_of, crashed, night, passed
from testyard.batches.files import list_files
from testyard.batches.states import Step
from testyard.batches.submit import submit_plan
from testyard.core.actor import SYSTEM
from testyard.core.settings import Settings
from testyard.core.store import clock
from testyard.installation import open_yard
from testyard.machines import reserving
from testyard.pipeline.advance import advance
from testyard.selection.importing import import_tests, read_test_list
from testyard.uploads.files import sent_file
from testyard.uploads.upload import Upload, upload_results

USUAL = {
    "tests": 10_000,  # in a report, of which a twentieth fail, and in a catalogue
    "log_lines": 100_000,
    "suites": 20,  # of five shards each, in one plan
    "machines": 50,  # all busy or held, so that most of the plan waits
    "holds": 3,
    "nights": 3,  # stored, of ten batches each
    "verdicts": 10,  # given at once
    "source_files": 300,
    "changed_files": 10,
    "documents": 50,
    "jobs": 500,  # in a trace
    "cases": 5,  # in an evaluation
}
TURNS = 4  # how often a thing can be done anew


class Lab:
    def __init__(self, folder: Path, scale: int) -> None:
        self.folder, self.size = folder, {name: usual * scale for name, usual in USUAL.items()}
        self.names, self.random = Project(seed=scale), random.Random(scale)
        self.config = {
            "pools": {"rack": {"machines": self.size["machines"], "holds": {"share": 0.5}}},
            "code": {"repositories": {"db": [str(folder / "project")]}},
            "access": {"requests_per_minute": 10**6},
        }
        config = self.write("testyard.yaml", yaml.safe_dump(self.config))
        self.yard = open_yard(Settings(home=folder / "home", config=config, **self.config))
        self.things = stored_nights.fill(self.yard, self.size["nights"] * stored_nights.SUITES)
        self.anew: dict[str, list[object]] = {}
        for step in (self._code, self._suites, self._results, self._files, self._queue, self._evaluations):
            step()

    def arguments(self, turn: int) -> dict[str, object]:
        return {**self.size, **self.things, "turn": turn, **{k: each[turn] for k, each in self.anew.items()}}

    def write(self, name: str, *lines: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines) + "\n")
        return path

    def _code(self) -> None:
        def source() -> str:
            name = self.names.name
            return "".join(f"def {name('_')}(row):\n    return {name('.')}(row)\n\n\n" for _ in range(40))

        files = {self.names.path("src"): source() for _ in range(self.size["source_files"])}
        self.code = GitProject(self.folder / "code", files)
        changed = self.random.sample(sorted(files), self.size["changed_files"])
        self.code.commit({path: files[path] + source() for path in changed})
        self.things |= {"code": self.code.folder, "question": self.names.name(" ", 8)}

    def _suites(self) -> None:
        names = [f"s{number}" for number in range(self.size["suites"])]
        common = {"project": "db", "pool": "rack", "reports": ["r.xml"], "repository": str(self.code.folder)}
        for name in names:
            needs = {
                "machines": self.random.choice((1, 1, 2, 4)),
                "timeout": f"{self.random.randint(9, 99)}m",
            }
            self.suite = {"name": name, "command": "pytest", "shards": 5, **needs, **common}
            self.write(f"suites/{name}.yaml", yaml.safe_dump(self.suite))
        self.write("plans/nightly.yaml", yaml.safe_dump({"name": "nightly", "suites": names}))
        copying = {"name": "copy", "command": f"cp {self.folder}/report.xml r.xml", "reports": ["r.xml"]}
        self.write("copy.yaml", yaml.safe_dump(copying))
        files = [self.names.path("tests", "test_") for _ in range(self.size["tests"] // 10)]
        rows = (f"{file}::test_{self.names.name('_')}_{n},1.5" for file in files for n in range(10))
        import_tests(self.yard, SYSTEM, read_test_list(self.write("tests.csv", "id,seconds", *rows)), "s0")

    def _results(self) -> None:
        write_report(report := self.folder / "report.xml", self.size["tests"])
        lines = [f"12:00:{n % 60:02} INFO {self.names.name(' ')} {n}" for n in range(self.size["log_lines"])]
        lines[len(lines) // 3] = "db/pager.c:40:5: error: 'page' undeclared"
        log = self.write("test.log", *lines)
        about = Upload(suite="large", project="db", branch="main")
        batch = upload_results(self.yard, SYSTEM, about, [sent_file(report)], [sent_file(log)])
        ran = {"suite": self.suite["name"], "repository": str(self.code.folder), "spec": self.suite}
        good, bad = self.code.git("rev-parse", "HEAD~", "HEAD").split()
        night(self.yard, *(passed(f"test_{n}") for n in range(TURNS)), commit=good, **ran)
        words = [self.names.name("", 1) + letter for letter in "abcd"]
        red = [crashed(f"test_{n}", f"{w}Error: no", f"db/{w}.py:1: in {w}") for n, w in enumerate(words)]
        self.anew["regression"] = [cluster.id for cluster in night(self.yard, *red, commit=bad, **ran)]
        self.things |= {
            "large_batch": batch.id,
            "log": list_files(self.yard, SYSTEM, batch.id, "log").items[0].name,
            "large_cluster": clusters_of(self.yard, batch.id)[0].id,
            "clusters": " ".join(map(str, range(1, self.size["verdicts"] + 1))),
        }

    def _files(self) -> None:
        for turn in range(TURNS):
            rows = (f"m{turn}-{n},local,x86 rack{n % 9},8" for n in range(self.size["machines"]))
            self.write(f"machines{turn}.csv", "name,address,labels,cpus", *rows)
        jobs = [
            f"{n},{n * 420},{2 ** self.random.randrange(5)},{self.random.randint(60, 3600)},7200,u{n % 20}"
            for n in range(self.size["jobs"])
        ]
        self.write("trace.csv", "job,submit_s,machines,runtime_s,limit_s,user", *jobs)
        for number in range(self.size["documents"]):
            front = f"---\ntitle: {self.names.name(' ')}\ntags: [{self.names.name(', ')}]\n---"
            self.write(f"knowledge/db/{number}.md", front, self.names.name(" ", 600))

    def _queue(self) -> None:
        """The batches that get machines run nothing, and some end at once in a hold."""
        nightly = submit_plan(self.yard, SYSTEM, "nightly")
        self.things["nightly"] = nightly.id
        for batch_id in nightly.batch_ids:
            advance(self.yard, batch_id, Step.ADMIT)
        started = reserving.admit(self.yard)
        with self.yard.store.write() as conn:
            for batch_id in started:
                granted = reservations.get(conn, batch_id)
                reservations.confirm(
                    conn, clock(conn), granted, {machine.name: machine for machine in granted.machines}
                )
            for batch_id in started[: self.size["holds"]]:
                reserving.preserve(conn, batch_id, "To look")
                reserving.release(self.yard, conn, batch_id)
        self.anew["running"] = started[-TURNS:]

    def _evaluations(self) -> None:
        cases = Cases(self.folder)
        for number in range(self.size["cases"]):
            cases.write(f"case{number}")
        for _ in range(2):
            evaluate(self.yard, cases.folder, without_a_model=True, project="db")
