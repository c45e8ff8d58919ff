"""Commands that set Testyard up and run its processes."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testyard.cli import session
from testyard.cli.output import AsJson, busy, note, print_json, say

if TYPE_CHECKING:
    from testyard.core.settings import Settings
    from testyard.core.yard import Yard
    from testyard.stack.up import Stack

app = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int | None, typer.Option(help="By default, the one under `ports` in the configuration.")]


@app.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Stop when the nightly has been diagnosed.")] = False,
) -> None:
    """Run a nightly on an example project, with the whole stack."""
    from testyard.cli.narration import Narrator
    from testyard.stack import demo as example

    with _until_stopped(), example.installed() as yard, _started(_after_a_day(yard)) as stack:
        note("\nTriggering the nightly in Airflow. The example's tests really run, and some really fail.\n")
        submission = example.trigger_nightly(yard, stack)
        actor = session.local_user()
        narrator = Narrator(lambda use_case, *args, **kwargs: use_case(yard, actor, *args, **kwargs))
        stack.wait_until("the nightly's end", lambda: narrator.tell(submission), seconds=3600)
        narrator.conclude(submission, as_json=False)
        if once:
            return
        variables = (f"{name}={shlex.quote(value)}" for name, value in yard.settings.environment().items())
        say(f"For those commands, in another terminal:  export {' '.join(variables)}")
        say("\nIn the workbench, review a diagnosis, then release the machine that the hang left preserved.")
        say("Meanwhile, idle machines put the suspects to the test.")
        _show_links(stack)
        _supervise(stack, partial(_tell_of_culprits, yard, set()))


def _after_a_day(yard: Yard) -> Settings:
    """Gives the example a run that passed, and then a day's commits."""
    from testyard.batches.submit import Submission
    from testyard.foreground import Foreground
    from testyard.stack.demo import project_of
    from testyard.stack.demo_history import commit_today

    note("Running the example's unit tests as they were yesterday, when they passed.")
    project = project_of(yard)
    Foreground(yard, session.local_user(), project / "suites/unit.yaml", Submission("")).run(lambda: None)
    commit_today(project)
    return yard.settings


def _tell_of_culprits(yard: Yard, told: set[int]) -> None:
    from testyard.triage.inbox import list_clusters

    for cluster in list_clusters(yard, session.local_user()).items:
        if cluster.lead and cluster.lead.proven and cluster.id not in told:
            told.add(cluster.id)
            say(f"\nCluster {cluster.id}: {cluster.title}\n  {cluster.lead.text}")


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Your project.")] = Path()) -> None:
    """Write a commented configuration, suite and plan."""
    from testyard.stack.guessing import guess_runner
    from testyard.stack.scaffold import write_starter

    for path in write_starter(folder):
        say(f"Wrote {path}")
    if guess := guess_runner(folder):
        say(f"\nThe suite's command is a guess:\n  {guess['command']}")
        say("\nCorrect it in suites/tests.yaml if need be, then:")
    else:
        say("\nTestyard cannot tell which runner this project uses.")
        say("Write the command that runs its tests in suites/tests.yaml, then:")
    say("  testyard doctor                  # checks the set-up")
    say("  testyard run suites/tests.yaml   # runs the suite once, with no servers")
    say("  testyard up                      # starts Airflow and the workbench")


@app.command()
def up(
    airflow: Annotated[bool, typer.Option(help="Without Airflow no plan runs on its schedule.")] = True,
) -> None:
    """Start Airflow, the worker, the API and the workbench."""
    from testyard.core.settings import load_settings

    with _until_stopped(), _started(load_settings(), airflow) as stack:
        say("Batches that are running then carry on, and the next `testyard up` picks them up.")
        _supervise(stack)


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the set-up, and say how to mend it. Exits 1 on a problem."""
    from testyard.stack.doctor import examine

    findings = []
    for finding in examine():
        findings.append(finding)
        if not as_json:
            colour = {"ok": None, "warning": "yellow", "problem": "red"}[finding.level]
            say(f"{finding.level:<8} {finding.subject}: {finding.text}", colour=colour)
    if as_json:
        print_json(findings)
    raise typer.Exit(int(any(finding.level == "problem" for finding in findings)))


@app.command()
def worker(
    heartbeat: Annotated[
        Path | None, typer.Option(help="A file to touch every 5 s while no duty is stuck, for a probe.")
    ] = None,
) -> None:
    """Run admission, dispatch, the reconciler and delivery."""
    import logging
    import time

    from testyard.worker import working

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for chatty in ("httpx", "paramiko"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    with _until_stopped(), working(session.local_yard()) as stuck:
        try:
            while True:
                if names := stuck():
                    logging.error("stuck duties: %s", ", ".join(names))
                elif heartbeat:
                    heartbeat.touch()
                time.sleep(5)
        except KeyboardInterrupt:
            logging.info("stopping; work that is cut short goes on in the next worker")
            logging.disable()  # the signal may have ended git or ssh too, which is no news


@app.command()
def api(host: Host = "127.0.0.1", port: Port = None) -> None:
    """Serve the API."""
    import uvicorn

    from testyard.api.app import create_app

    yard = session.local_yard()
    # Event streams never end by themselves, so a shutdown does not wait for them.
    uvicorn.run(
        create_app(yard), host=host, port=port or yard.settings.ports.api, timeout_graceful_shutdown=3
    )


@app.command()
def workbench(host: Host = "127.0.0.1", port: Port = None) -> None:
    """Serve the workbench."""
    from testyard.stack.workbench import serve

    settings = session.local_yard().settings
    serve(settings, host, port or settings.ports.workbench)


@app.command("sign-in")
def sign_in() -> None:
    """Print the link that signs you in to the workbench."""
    from testyard.access.sign_in import sign_in_link

    say(sign_in_link(session.local_yard().settings))


@app.command()
def migrate() -> None:
    """Create the store, or upgrade it to this release's format."""
    from testyard.core.store.versions import REVISION

    say(f"{session.local_yard().store.engine.url} has format {REVISION}.")


@app.command("dags-folder")
def dags_folder() -> None:
    """Print where the DAGs are, for your own Airflow."""
    from testyard.stack.embedded_airflow import package_folder

    say(package_folder("testyard_dags"))


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Ends the block on Ctrl-C, SIGTERM or a closed terminal. Further signals spare its clean-up."""
    import signal

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)

    def stop(_number: int, _frame: object) -> None:
        for number in numbers:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, stop)
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def _started(settings: Settings, airflow: bool = True) -> Iterator[Stack]:
    from testyard.stack.up import running

    with ExitStack() as started:
        note(f"Starting; the first time takes about a minute. Logs are in {settings.home / 'stack' / 'logs'}")
        with busy("Waiting for every part to answer"):
            stack = started.enter_context(running(settings, with_airflow=airflow))
        _show_links(stack)
        try:
            yield stack
        finally:
            with suppress(OSError):  # the terminal may be gone
                note("\nStopping.")


def _show_links(stack: Stack) -> None:
    say()
    for name, address in stack.links.items():
        say(f"  {name:<10} {address}", bold=name == "Workbench")
    say("\nCtrl-C stops the stack.")


def _supervise(stack: Stack, each_second: Callable[[], None] = lambda: None) -> None:
    import time

    while True:
        time.sleep(1)
        each_second()
        for name in stack.supervisor.revive():
            note(f"{name} ended, and has been started again; see {stack.supervisor.log(name)}")
