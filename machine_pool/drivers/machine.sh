# Everything that Testyard does on a machine: sh machine.sh ROOT TOKEN VERB [ARGUMENT...]
#
# Needs Linux with a POSIX sh and the usual tools: coreutils, util-linux, find, grep and tar.
# Commands and their environments arrive on standard input, so that `ps` never shows a secret.
#
#   ROOT/token             the newest fencing token seen; changed only under ROOT/lock
#   ROOT/TOKEN/work        the working folder      ROOT/TOKEN/logs/JOB.log   a job's output
#   ROOT/TOKEN/private     files beside it         ROOT/TOKEN/jobs/JOB       a job's state
#   ROOT/TOKEN/marks       how to know this reservation's processes
#   ROOT/TOKEN/sandbox     if present, confines all that touches the working folder

FENCED=96
NO_SANDBOX=95
SAMPLING_SECONDS=30
newline='
'

fail() { echo "$*" >&2; exit 1; }

# Set the variables sent on standard input, unless the connection broke half way.
receive() {
    message=$(cat)
    case $message in *"${newline}#end") eval "$message" ;; *) fail "the request was cut short" ;; esac
}

lock() { exec 9>>"$root/lock" && flock 9 || fail "cannot lock $root"; }
unlock() { exec 9>&-; }

read_token() { current=0; [ ! -s "$root/token" ] || read -r current <"$root/token"; }

check_token() {
    checked=yes
    read_token
    [ "$current" = "$token" ] && [ -d "$run" ] || exit $FENCED
}

advance_token() {
    read_token
    [ "$current" -le "$token" ] || exit $FENCED
    # A disk that the tests have filled takes no new file, and only a cleaning will empty it.
    { echo "$token" >"$root/token.new" && mv "$root/token.new" "$root/token"; } 2>/dev/null ||
        echo "$token" 1<>"$root/token" || fail "cannot write to $root"
}

confined() { if [ -f "$run/sandbox" ]; then sh "$run/sandbox" "$@"; else "$@"; fi; }

# Run the script $2 for at most $1 seconds. Output goes through a file, because a child that
# stays behind would keep a pipe open. Further arguments wrap the shell.
bounded() {
    seconds=$1 script=$2
    shift 2
    output=$(mktemp "$root/output.XXXXXX") || fail "cannot write to $root"
    { printf %s "$script" | "$@" timeout -s KILL "$seconds" sh >"$output" 2>&1 9>&-; } 2>/dev/null
    code=$?
    tail -c 1000000 "$output"
    rm -f "$output"
    return $code
}

# Run a verb of debugger.sh, whose text is put before this script as $debugger.
debug() {
    printf %s "$debugger" | confined sh -s -- "$run" "$(cat /proc/sys/kernel/core_pattern 2>/dev/null)" "$@"
}

# Keep what such a verb prints, if anything, as the log $1.
debug_into() {
    name=$1
    shift
    debug "$@" >"$run/jobs/.$name" 2>/dev/null
    [ ! -s "$run/jobs/.$name" ] || mv "$run/jobs/.$name" "$run/logs/$name.log"
}

# --- Knowing our processes -------------------------------------------------------------------
# A mark is a number that every descendant inherits, whether or not it calls setsid. It is kept
# in the environment and in the soft limit on resident memory, which Linux ignores and which
# survives `env -i` and servers that overwrite their environment with a process title.

new_mark() {
    sum=$(printf %s "$1" | cksum)
    mark=$(((1099511627776 + ${sum%% *}) * 1024))
}

wear_mark() {
    export TESTYARD_MARK="$1"
    ulimit -S -m $(($1 / 1024)) 2>/dev/null
}

# Set $pids to the living processes that wear a mark listed in the file $1.
find_marked() {
    pids=
    [ -s "$1" ] || return 0
    for file in $(grep -l -s -F -f "$1" /proc/[0-9]*/limits /proc/[0-9]*/environ); do
        pid=${file#/proc/} && pid=${pid%/*}
        { read -r stat <"/proc/$pid/stat"; } 2>/dev/null || continue
        case "${stat##*) }" in Z* | X*) continue ;; esac
        case "$pids " in *" $pid "*) ;; *) pids="$pids $pid" ;; esac
    done
}

kill_marked() {
    tries=0
    while find_marked "$1" && [ -n "$pids" ]; do
        [ $tries -lt 150 ] || fail "these processes would not die:$pids"
        if [ $tries = 0 ]; then
            kill -TERM $pids 2>/dev/null
        else
            [ $tries -lt 10 ] || kill -KILL $pids 2>/dev/null
            sleep 0.1
        fi
        tries=$((tries + 1))
    done
}

# With KillUserProcesses, systemd-logind kills all that a login started once its connection closes.
logout_kills() {
    [ -n "$XDG_SESSION_ID" ] && [ "$(logind KillUserProcesses)" = "b true" ] || return 1
    me=\"$(id -un)\"
    case $(logind KillExcludeUsers) in *"$me"*) return 1 ;; "as 0") [ "$me" != '"root"' ] || return 1 ;; esac
    case $(logind KillOnlyUsers) in "as 0" | *"$me"*) ;; *) return 1 ;; esac
}

logind() {
    busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager "$1" 2>/dev/null
}

# --- Verbs -----------------------------------------------------------------------------------

do_claim() {
    lock
    advance_token
    [ ! -d "$run" ] || return 0
    (clean_runs 30) || exit # A borrowed machine may come with what its last cleaning missed.
    new_mark "$run"
    mkdir -p "$run.new/work" "$run.new/logs" && mkdir -p -m 700 "$run.new/private" "$run.new/jobs" &&
        echo "$mark" >"$run.new/marks" && mv "$run.new" "$run" || fail "cannot write to $root"
}

do_probe() {
    receive
    cat /proc/sys/kernel/random/boot_id || echo
    for tool in flock setsid timeout tar find xargs; do
        command -v $tool >/dev/null || fail "$tool is not installed"
    done
    ! logout_kills || [ "$(loginctl show-user "$(id -un)" -p Linger)" = Linger=yes ] ||
        fail "systemd would kill the tests at logout (KillUserProcesses); run: loginctl enable-linger $(id -un)"
    echo probe >"$root/probe" || fail "cannot write to $root"
    [ -z "$health" ] || bounded "$1" "$health" >&2 || fail "(the health command ended with status $?)"
}

# A sender may freeze half way, so this holds no lock while it reads. The mark lets cleaning end it.
do_put() {
    lock
    check_token
    read -r mark <"$run/marks"
    wear_mark "$mark"
    unlock
    confined mkdir -p "$1" && confined tar -xof - -C "$1"
}

# Unpack the tar file called $1 once. A sender that wakes from a pause then overwrites nothing.
do_deliver() {
    lock
    check_token
    delivery=$run/jobs/.delivery-$1
    [ ! -e "$delivery/done" ] || return 0
    kill_marked "$delivery/marks"
    new_mark "$delivery"
    mkdir -p "$delivery" && echo "$mark" >"$delivery/marks" && echo "$mark" >>"$run/marks" ||
        fail "cannot write to $run"
    wear_mark "$mark"
    unlock
    confined tar -x"$2"of - -C "$run/work" || exit
    lock
    check_token
    : >"$delivery/done"
}

do_confine() {
    receive
    lock
    check_token
    [ ! -f "$run/sandbox" ] || return 0
    printf %s "$sandbox" >"$run/sandbox.new" && sh "$run/sandbox.new" true || exit $NO_SANDBOX
    mv "$run/sandbox.new" "$run/sandbox"
}

do_launch() {
    receive
    lock
    check_token
    job=$run/jobs/$1
    [ ! -e "$job/started" ] || return 0
    new_mark "$job"
    mkdir -p "$job" && printf %s "$script" >"$job/script" && printf %s "$on_timeout" >"$job/on_timeout" &&
        echo "$mark" >"$job/marks" && echo "$mark" >>"$run/marks" || fail "cannot write to $run"
    # The supervisor inherits this lock and the kernel drops it when that ends, however it ends.
    exec 8>"$job/alive" && flock 8 && : >"$job/started" || fail "cannot write to $run"
    read -r mark <"$run/marks"
    wear_mark "$mark"
    outlive=
    ! logout_kills || outlive="systemd-run --user --scope --quiet --collect"
    # The second setsid forks. `&` would too, but would leave the tests deaf to SIGINT.
    $outlive setsid setsid sh "$0" "$root" "$token" supervise "$@" </dev/null >>"$run/logs/$1.log" 2>&1 9>&-
    echo launched
}

do_supervise() {
    job=$run/jobs/$1
    read -r mark <"$job/marks"
    # Testyard's own jobs need no watching, and a sandbox hides its processes and files from a watcher.
    case $1 in probe-* | on_timeout | pack) watched= ;; *) watched=yes core_limit=$(debug prepare) ;; esac
    [ ! -f "$run/sandbox" ] || watched=
    { exec 8>&-; enforce_limit "$2" "$3"; } &
    enforcer=$!
    [ -z "$watched" ] || { exec 8>&-; debug watch "$1" >/dev/null 2>&1; } &
    (
        exec 8>&-
        [ -z "$core_limit" ] || ulimit -S -c "$core_limit" 2>/dev/null || ulimit -S -c "$(ulimit -H -c)"
        wear_mark "$mark"
        confined_by=
        [ ! -f "$run/sandbox" ] || confined_by=$run/sandbox
        exec setsid sh -c 'echo $$ >"$0/group"; exec ${1:+sh "$1"} sh <"$0/script"' "$job" "$confined_by"
    )
    result="exited $?"
    [ ! -e "$job/late" ] || { wait $enforcer; result=timed_out; }
    [ -z "$watched" ] || debug catch >/dev/null 2>&1
    echo "$result" >"$job/result.new" && mv "$job/result.new" "$job/result"
    kill -TERM 0
}

# Only the job's process group is ended: daemons stay up as part of the failed state.
enforce_limit() {
    sleep "$1"
    : >"$job/late"
    echo "${newline}testyard: timed out after $1 s"
    [ -z "$watched" ] || debug_into stacks stacks $SAMPLING_SECONDS
    find_marked "$job/marks"
    export TESTYARD_PIDS="${pids# }"
    bounded "$2" "$(cat "$job/on_timeout")" confined
    read -r group <"$job/group"
    kill -TERM "-$group" 2>/dev/null
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        kill -0 "-$group" 2>/dev/null || return 0
        sleep 0.2
    done
    kill -KILL "-$group" 2>/dev/null
}

# Prints the state, then the start and end as file times, which compare exactly with a report's.
do_status() {
    check_token
    job=$run/jobs/$1
    [ -e "$job/started" ] || { echo absent; return; }
    [ "$2" = 0 ] || timeout "$2" flock -s "$job/alive" true
    if flock -s -n "$job/alive" true; then state=lost; else state=running; fi
    if [ -s "$job/result" ]; then
        cat "$job/result" && stat -c %.9Y "$job/started" "$job/result"
    else
        echo $state && stat -c %.9Y "$job/started"
    fi
}

do_run() {
    receive
    check_token
    read -r mark <"$run/marks"
    wear_mark "$mark"
    bounded "$1" "$script" confined
    printf '\n%s' $?
}

do_read_log() {
    check_token
    [ ! -f "$run/logs/$1.log" ] || tail -c "+$(($2 + 1))" "$run/logs/$1.log" | head -c "$3"
}

# Lists the folder $1 as records of "kind size mtime text", each ended by a NUL. Each further argument
# is a letter and a pattern: `f` lists all at or under what it matches, while `r` and `x` name folders
# that must be readable or searchable, because a pattern passes over a closed one in silence.
# The kinds are find's, with `?` for a closed folder and `!` for find's complaints.
do_list() {
    check_token
    confined env LC_ALL=C sh -c '
        exec 3>&1
        IFS= inside=yes
        cd "$0" 2>/dev/null || { inside= && [ ! -d "$0" ] || printf "? 0 0 .\\0"; }
        for each; do
            pattern=${each#?}
            case $inside$pattern in .*) continue ;; esac
            for path in $pattern; do
                case $each in
                f*) [ -e "$path" ] || [ -L "$path" ] || continue
                    said=$(find -L "$path" ! -type d -printf "%y %s %T@ %p\\0" 2>&1 >&3) ||
                        printf "! 0 0 %s\\0" "${said:-find was killed}" ;;
                r*) [ ! -d "$path" ] || [ -r "$path" ] || printf "? 0 0 %s\\0" "$path" ;;
                x*) [ ! -d "$path" ] || [ -x "$path" ] || printf "? 0 0 %s\\0" "$path" ;;
                esac
            done
        done' "$@"
}

# tar complains of files that grow or vanish; the caller sees for itself which ones arrived.
do_pack() {
    check_token
    confined env TAR_OPTIONS=--no-unquote xargs -0 tar -chf - -C / || true
}

do_on_clean() {
    receive
    lock
    check_token
    # Jobs' names cannot start with a dot.
    printf %s "$message" >"$run/jobs/.on_clean.new" && mv "$run/jobs/.on_clean.new" "$run/jobs/.on_clean"
}

do_kill() {
    lock
    check_token
    kill_marked "$run/${1:+jobs/$1/}marks"
}

# Reads the cores for at most $1 seconds. $2 is "failed" or "timed_out" if the batch has. Prints the clock.
do_examine() {
    check_token
    [ "$2" != timed_out ] || [ -e "$run/jobs/.stacks" ] || [ -e "$run/logs/stacks.log" ] ||
        [ -f "$run/sandbox" ] || debug_into stacks stacks $SAMPLING_SECONDS
    [ -e "$run/logs/crashes.log" ] || debug_into crashes backtraces "$1"
    [ -e "$run/logs/crashes.log" ] || [ -z "$2" ] || debug_into crashes check_cores
    date '+%s.%N %z'
}

do_check_debugger() { debug check; }

do_kernel_log() {
    journalctl -q -k -b -1 -n 2000 --no-pager 2>/dev/null | grep . ||
        cat /sys/fs/pstore/dmesg* /var/lib/systemd/pstore/*/dmesg.txt 2>/dev/null | grep . ||
        tail -n 2000 /var/log/kern.log 2>/dev/null || true
}

# --- Cleaning --------------------------------------------------------------------------------

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }

stop_service() {
    if [ -d /run/systemd/system ]; then
        as_root systemctl stop "$1" 9>&-
        ! systemctl -q is-active "$1"
    else
        as_root service "$1" stop 9>&-
        ! service "$1" status >/dev/null 2>&1 9>&-
    fi || fail "the service $1 would not stop"
}

remove() {
    rm -rf "$1" 2>/dev/null || { [ -L "$1" ] || chmod -R u+rwX "$1"; rm -rf "$1"; }
    [ ! -e "$1" ] || fail "could not remove $1"
}

remove_declared() {
    IFS=$newline
    for path in $1; do
        for precious in "$root" "$HOME"; do
            case $precious/ in "$path"/*) echo "kept $path, which holds $precious" && continue 2 ;; esac
        done
        remove "$path"
    done
    unset IFS
}

# A suite's failed teardown is only reported: it says nothing about the machine.
clean_run() {
    teardown= services= paths=
    [ ! -f "$run/jobs/.on_clean" ] || . "$run/jobs/.on_clean"
    if [ -n "$teardown" ] && [ ! -e "$run/torn_down" ]; then
        : >"$run/torn_down"
        mkdir -p "$run/work" # The tests may have deleted it.
        (read -r mark <"$run/marks" && wear_mark "$mark"; bounded "$1" "$teardown" confined) ||
            echo "the teardown ended with status $?"
    fi
    # What ran in a sandbox can have started no service and written nowhere else.
    [ ! -f "$run/sandbox" ] || services= paths=
    for service in $services; do stop_service "$service"; done
    kill_marked "$run/marks"
    remove_declared "$paths"
    [ -f "$run/sandbox" ] || xargs -r -d '\n' -a "$run/private/cores/outside" rm -f 2>/dev/null
    remove "$run"
}

clean_runs() {
    for run in "$root"/[0-9]*; do
        [ ! -d "$run" ] || clean_run "$1"
    done
}

do_clean() {
    receive
    lock
    advance_token
    clean_runs "$1"
    [ -z "$reset" ] || bounded "$1" "$reset" >&2 || fail "(the reset script ended with status $?)"
}

root=$1 token=$2 verb=$3
run=$root/$token
shift 3
checked=
"do_$verb" "$@"
outcome=$?
# A verb that holds no lock can be overtaken by a cleaning, and what it saw is then worthless.
[ -z "$checked" ] || check_token
exit $outcome
