"""Asks a batch's machines what they have installed, once its setup and tests have had their say."""

import re
from contextlib import suppress

from machine_pool.errors import PoolError
from testyard.pipeline.machines import AssignedMachine, BatchMachines
from testyard.triage.fingerprints import record_fingerprint

SECONDS = 20
MOST_VERSIONS = 20_000

# Each line is a name, a tab and a version. It starts no interpreter: packages are known by their folders.
_SCRIPT = r"""
set +e; exec 2>/dev/null; export LC_ALL=C
printf 'kernel\t%s\n' "$(uname -srm)"
awk -F'"' '/^PRETTY_NAME=/ { print "system\t" $2 }' /etc/os-release
awk -F': ' '/^model name/ { print "processor\t" $2; exit }' /proc/cpuinfo
for compiler in "${CC:-cc}" "${CXX:-c++}"; do
    $compiler --version | { read -r first && printf 'compiler %s\t%s\n' "${compiler##*/}" "$first"; }
done
dpkg-query -W -f '${db:Status-Status} deb ${Package}\t${Version}\n' | sed -n 's/^installed //p'
rpm -qa --qf 'rpm %{NAME}\t%{VERSION}-%{RELEASE}\n'
awk '/^P:/ { name = substr($0, 3) } /^V:/ { print "apk " name "\t" substr($0, 3) }' /lib/apk/db/installed
awk -F'"' '/^    "node_modules\// { name = $2; sub(/.*node_modules\//, "", name) }
    /^      "version"/ { print "npm " name "\t" $4 }' node_modules/.package-lock.json
go=$(command -v go) && read -r first < "${go%/bin/*}/VERSION" && printf 'compiler go\t%s\n' "$first"
python=$(command -v python3 || command -v python)
IFS=:
roots=.venv:venv:$VIRTUAL_ENV:${python%/bin/*}:/usr/local:$HOME/.local:$TESTYARD_ROOTS:$PYTHONPATH
for root in $roots; do
    for found in "$root"/*.dist-info "$root"/lib*/python*/*-packages/*.dist-info; do
        [ -d "$found" ] && found=${found##*/} && found=${found%.*} &&
            printf 'python %s\t%s\n' "${found%%-*}" "${found#*-}"
    done
    for found in "$root"/conda-meta/*.json; do
        [ -f "$found" ] && found=${found##*/} && found=${found%-*} &&
            printf 'conda %s\t%s\n' "${found%-*}" "${found##*-}"
    done
done
true
"""


def take_fingerprint(machines: BatchMachines) -> None:
    """The first machine of each role speaks for it. A run whose machines do not answer has no fingerprint."""
    lease, first = machines.lease, [machine for machine in machines.all if not machine.index]
    with suppress(PoolError):
        versions = {
            f"{machine.role_name}: {name}" if first[1:] else name: version
            for machine, found in zip(first, machines.each(lambda m: _ask(machines, m), first), strict=True)
            for name, version in found.items()
        }
        with lease.yard.store.write() as conn:
            lease.guard(conn)
            record_fingerprint(conn, lease.batch.id, ", ".join(each.name for each in first), versions)


def _ask(machines: BatchMachines, machine: AssignedMachine) -> dict[str, str]:
    # A command such as /opt/env/bin/pytest brings an environment that is not on the PATH.
    roots = re.findall(r"([\w.+/-]+)/bin/\w", machine.role.command or "")
    ran = machine.control.run(_SCRIPT, {**machines.env(machine), "TESTYARD_ROOTS": ":".join(roots)}, SECONDS)
    if ran.code:
        raise PoolError(f"{machine.name} did not list all that it has installed")
    versions: dict[str, set[str]] = {}
    for line in ran.output.splitlines()[:MOST_VERSIONS]:
        name, _, version = line.partition("\t")
        if name.startswith("compiler"):  # a program of the suite's choice, which has its secrets
            version = machines.lease.masker.mask(version)
        if version:
            versions.setdefault(name[:200], set()).add(version[:200])
    return {name: ", ".join(sorted(each)) for name, each in versions.items()}
