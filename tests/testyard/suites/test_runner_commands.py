"""Where a runner's arguments go in a command, and what a build's outputs become in another folder."""

import subprocess
import tarfile

import pytest

from testyard.pipeline.relocation import relocated
from testyard.suites.runners import RUNNERS
from testyard.suites.runners.runner import Ask


@pytest.mark.parametrize(
    ("runner", "expected"),
    [
        ("googletest", "for t in build/*_test; do $t@ || bad=1; done; exit $bad"),
        ("googletest", 'make && A="x; y" ./a_test 2>&1@ | tee log # ./c_test\n./b_tests@\n'),
        ("googletest", "mkdir -p out/test && test -x db && ./db --quick@"),
        ("ctest", "cmake -B b && (cd b; timeout 5m /usr/bin/ctest -j 2@) > log; cat log"),
        ("jest", "npm install --no-save jest && npx jest@; rm -r coverage"),
        ("maven", "./mvnw \\\n  test@ && echo mvn done"),
    ],
)
def test_arguments_go_to_the_runner_alone(runner, expected):
    command = RUNNERS[runner].command(expected.replace("@", ""), Ask("/run", {}, ["a"]))
    assert command == expected.replace("@", ' "$@"')


@pytest.mark.parametrize("there", ["b", "a-much-longer-folder"])
def test_a_moved_program_finds_its_library(tmp_path, there):
    (built := tmp_path / "built" / "lib").mkdir(parents=True)
    (old := built.parent).joinpath("a.c").write_text("int answer(void) { return 42; }")
    (old / "b.c").write_text("int answer(void); int main(void) { return answer(); }")
    script = f"cc -shared -o lib/liba.so a.c && cc -o b b.c -Llib -la -Wl,-rpath,{built} && echo {old}/b >run"
    subprocess.run(
        f"{script} && tar -cf ../out.tar lib b run && rm -r lib b", shell=True, cwd=old, check=True
    )

    with tarfile.open(relocated(tmp_path / "out.tar", str(old), str(tmp_path / there), tmp_path)) as moved:
        moved.extractall(tmp_path / there, filter="data")

    assert subprocess.run(["sh", tmp_path / there / "run"], check=False).returncode == 42
