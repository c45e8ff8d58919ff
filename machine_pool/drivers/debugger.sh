# Core dumps and stacks: sh debugger.sh RUN CORE_PATTERN VERB [ARGUMENT...]
#
# RUN is a reservation's folder, and CORE_PATTERN the kernel's. No setting of the machine is changed.
# failure_analysis/crashes reads the lines that begin with "testyard:".
#
#   RUN/private/cores/N          a link to a core, so that neither the next crash nor a tidy harness removes it
#   RUN/private/cores/N.from     where the kernel put it
#   RUN/private/cores/folders    the working folders in which the reservation's processes have been seen
#   RUN/private/cores/outside    its cores outside RUN, which cleaning removes

MOST_CORES=24 MOST_PROCESSES=16 SAMPLES=30 MOST_BYTES=1000000

say() { printf '%s\n' "$@"; }
lacks() { say "testyard: for backtraces, $*"; }

# The values of arguments are left out: a string that is cut short would escape the mask for secrets.
debug() {
    limit=$1
    shift
    DEBUGINFOD_URLS= timeout -k 2 "$limit" gdb -nx -q -batch -iex 'set auto-load python-scripts off' \
        -iex 'set width 0' -iex 'set print frame-arguments none' -iex 'set print entry-values no' \
        -iex 'set print thread-events off' -iex 'set print inferior-events off' "$@" 2>&1
}

stamp() { touch -d '1 second ago' "$1"; } # file times are coarse
has_time() { left=$((deadline - $(date +%s))) && [ "$left" -gt 0 ]; }
free_kilobytes() { set -- $(df -Pk "$run/work" | tail -n 1) && echo "${4:-0}"; }
marked() { grep -l -s -F -f "$run/marks" /proc/[0-9]*/limits | cut -d / -f 3 | sort -rn; }

# --- Finding cores ---------------------------------------------------------------------------

is_core() {
    case $(od -An -tx1 -w18 -N18 "$1" 2>/dev/null) in
    ' 7f 45 4c 46 '*' 04 00' | ' 7f 45 4c 46 '*' 00 04') ;;
    *) false ;;
    esac
}

note_folders() {
    for pid in $(marked); do readlink "/proc/$pid/cwd"; done 2>/dev/null | cat - "$cores/folders" |
        grep -v -F "$run/work" | sort -u | head -n 200 >"$cores/folders.$$"
    mv "$cores/folders.$$" "$cores/folders"
}

# Prints the files that are named and placed as the kernel's cores are, newer than $1 and not yet linked.
candidates() {
    newer=$1
    case $pattern in /*) IFS= && exec find $glob -maxdepth 0 -type f -links 1 -newer "$newer" ;; esac
    set --
    while IFS= read -r folder; do set -- "$@" "$folder"; done <"$cores/folders"
    [ $# = 0 ] || find "$@" -maxdepth 1 -name "${glob##*/}" -type f -links 1 -newer "$newer"
    exec find "$run/work" -name "${glob##*/}" -type f -links 1 -newer "$newer"
} 2>/dev/null

catch_cores() {
    (candidates "$1") | while IFS= read -r file; do ! is_core "$file" || hold "$file" "$cores/found-$$"; done
}

# Links the core $1, by way of the name $2: the link comes first, since the next crash may be moments away.
hold() {
    ln -f "$1" "$2" 2>/dev/null || ln -sf "$1" "$2"
    facts=$(stat -L -c '%d%i %s' "$2" 2>/dev/null) || return 0
    held=$cores/${facts% *}
    # A hard link keeps the space in use, so there must be plenty.
    [ "$(free_kilobytes)" -gt $((${facts#* } / 256)) ] || ln -sf "$1" "$2"
    [ -e "$held" ] || { say "$1" >"$held.from" && mv "$2" "$held"; }
    rm -f "$2"
    # Of too many, the first and the latest say most.
    set -- $(held_cores)
    [ $# -le $MOST_CORES ] || { shift $((MOST_CORES / 2)) && rm -f "$cores/$1" "$cores/$1.from"; }
}

# Where all cores have one name, each replaces the last. `tail -F` is the one usual tool that hears of it at once.
guard_folders() {
    case $pattern in *%* | */* | '|'* | @* | '') return ;; esac
    { say "$cores/since" && find "$run/work" -maxdepth 2 -name .git -prune -o -type d -printf "%p/$pattern\n"; } |
        head -n 200 | LC_ALL=C xargs -d '\n' tail -F -s 0.1 -c 0 2>&1 >/dev/null | while IFS= read -r said; do
        case $said in *'following new file') ;; *) continue ;; esac
        file=${said#*\'} heard=$((heard + 1))
        hold "${file%\'*}" "$cores/heard-$$-$heard" &
    done
}

held_cores() { ls -trL "$cores" 2>/dev/null | grep -x '[0-9]*'; }

# systemd keeps cores packed, under its journal.
ask_systemd() {
    while has_time && [ "$left" -gt 15 ] && systemctl -q is-active 'systemd-coredump@*'; do sleep 1; done
    since=@$(stat -c %Y "$cores/since")
    for pid in $(coredumpctl -q --no-pager --since="$since" -F COREDUMP_PID list | sort -n | tail -n $MOST_CORES); do
        has_time || break
        [ -e "$cores/$pid" ] || timeout "$left" coredumpctl -q --since="$since" -o "$cores/$pid" dump "$pid"
        echo "coredumpctl dump $pid" >"$cores/$pid.from"
    done
} >/dev/null 2>&1

# A process holds its environment, which names the working folder. Other batches may share this machine.
is_ours() {
    case $from in "$run"/*) return 0 ;; esac
    timeout "$left" grep -q -a -F "$run/work" "$1" || return 1
    case $from in /*) say "$from" >>"$cores/outside" ;; esac
}

# --- Reading cores ---------------------------------------------------------------------------

# Sets $pid, and $program to the file that holds the entry point. The process's name may be anything.
identify() {
    said=$(debug "$left" -c "$1" -ex 'info inferiors' -ex 'info auxv' -ex 'info proc mappings')
    pid=$(say "$said" | sed -n 's/^\* *1  *process \([0-9]*\).*/\1/p')
    entry=$(say "$said" | sed -n 's/.* AT_ENTRY .* \(0x[0-9a-f]*\)$/\1/p')
    program=$(say "$said" | grep '^ *0x[0-9a-f]\{1,15\}  *0x' | while read -r start end _ _ file; do
        [ $((start)) -gt $((${entry:-0})) ] || [ $((end)) -le $((${entry:-0})) ] || { say "$file" && break; }
    done)
    [ -f "$program" ] || program=
}

backtrace() {
    identify "$1"
    say "testyard: process ${pid:-0} left a core: $from"
    say "$1" "$program" >"$cores/process-${pid:-0}"
    has_time && debug "$left" ${program:+-e "$program" -s "$program"} -c "$1" -ex 'bt 64' \
        -ex 'echo testyard: all of its threads\n' -ex 'thread apply all bt 24' |
        grep '^#\|^Thread [0-9]\|^Core was\|^Program term\|^testyard: \|^$\|truncated' | cat -s | head -c $((MOST_BYTES / 5))
    echo
}

# --- Sampling --------------------------------------------------------------------------------

is_worth_sampling() {
    case ${1##*/} in
    '' | sh | dash | bash | busybox | sleep | timeout | tee | cat | tail | xargs | find | make | ssh | ctest | cargo) false ;;
    perl* | tclsh* | ruby* | node | gdb) false ;; # gdb would show only the interpreter
    esac
}

# A thread that waits for a mutex is in futex(address, FUTEX_WAIT, 2), and glibc keeps the owner 8 bytes on.
lock_questions() {
    for task in "/proc/$1/task"/*; do
        { read -r _ address operation value _ <"$task/syscall"; } 2>/dev/null || continue
        case $operation,$value in 0x80,0x2 | 0x0,0x2) ;; *) continue ;; esac
        say "printf \"testyard: thread ${task##*/} waits for a lock held by %d\\n\", *(int *) ($address + 8)"
    done
}

# gdb's numbers for the threads that are running, which it counts in the kernel's order.
running_threads() {
    number=0
    for task in $(ls -U "/proc/$1/task"); do
        number=$((number + 1))
        ! grep -q -s ') R ' "/proc/$1/task/$task/stat" || echo $number
    done | head -n 3
}

# One gdb takes all the samples, as it may need long to load the symbols. No process can block SIGSTOP.
sample() {
    running=$(running_threads "$1" | tr '\n' ' ')
    {
        say "attach $1" "thread apply all bt 100" "set language c"
        lock_questions "$1"
        say "set language auto" "handle SIGSTOP nopass"
        [ -z "$running" ] || for _ in $(seq $SAMPLES); do
            say "shell (sleep 0.02; kill -STOP $1) &" continue "thread apply $running bt 100"
        done
    } >"$cores/questions"
    debug "$left" -x "$cores/questions" | grep '^#\|^Thread [0-9]* (\|^testyard: \|^$\|^ptrace: ' | cat -s
    # If gdb ran out of time, its last signal was not caught.
    ! grep -q -s ') T ' "/proc/$1/stat" || [ -z "$running" ] || kill -CONT "$1"
}

sample_any() {
    case ${2##*/} in
    python*) ! command -v py-spy >/dev/null || timeout "$left" py-spy dump --pid "$1" 2>&1 | tail -n +2 ;;
    java) [ ! -x "${2%/*}/jstack" ] || timeout "$left" "${2%/*}/jstack" "$1" 2>&1 ;;
    *) if command -v gdb >/dev/null; then sample "$1"; else lacks "install gdb"; fi ;;
    esac
}

# --- Verbs -----------------------------------------------------------------------------------

# Prints the limit for a core, in blocks of 512 bytes: a quarter of the free space.
do_prepare() {
    mkdir -p "$cores" && : >>"$cores/folders" && { [ -e "$cores/since" ] || stamp "$cores/since"; }
    case $pattern in '|'*apport*) echo /var/lib/apport/coredump >>"$cores/folders" ;; esac
    echo $(($(free_kilobytes) / 2))
}

# Looks ten times a second, or less often if that would take more than 3% of one CPU from the tests.
do_watch() {
    looked=$cores/looked-$1 rest=10 rested=0 turn=0 # in hundredths of a second
    touch -r "$cores/since" "$looked"
    guard_folders &
    while sleep "$((rest / 100)).$((rest / 10 % 10))"; do
        [ $((turn % 30)) != 5 ] || note_folders
        if [ -n "$(candidates "$looked")" ]; then
            stamp "$looked.new"
            catch_cores "$looked"
            mv "$looked.new" "$looked"
        fi
        read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ <"/proc/$$/stat" # its children's CPU time
        rested=$((rested + rest)) turn=$((turn + 1))
        rest=$(((user + system - 100) * 33 - rested))
        [ $rest -ge 10 ] || rest=10
    done
}

do_catch() {
    note_folders
    catch_cores "$cores/since"
}

do_backtraces() {
    deadline=$(($(date +%s) + $1))
    [ -e "$cores/since" ] || return 0
    catch_cores "$cores/since"
    case $pattern in '|'*systemd-coredump*) ask_systemd ;; esac
    for name in $(held_cores); do
        read -r from <"$cores/$name.from"
        has_time || { echo "testyard: there was no time to read the other cores" && break; }
        is_core "$cores/$name" && is_ours "$cores/$name" || { rm -f "$cores/$name" && continue; }
        command -v gdb >/dev/null || { lacks "install gdb. A core was left in $from" && break; }
        backtrace "$cores/$name"
    done
}

# The busy first, then the newest: an old process is more often a harness that waits for its child.
do_stacks() {
    deadline=$(($(date +%s) + $1)) count=0 busy= idle=
    for pid in $(marked); do
        is_worth_sampling "$(readlink "/proc/$pid/exe")" || continue
        if grep -q -s ') R ' "/proc/$pid/task"/*/stat; then busy="$busy $pid"; else idle="$idle $pid"; fi
    done
    for pid in $busy $idle; do
        program=$(readlink "/proc/$pid/exe") && [ $count -lt $MOST_PROCESSES ] && has_time || continue
        said=$(sample_any "$pid" "$program" | head -c $MOST_BYTES) count=$((count + 1))
        [ -z "$said" ] || printf 'testyard: stacks of process %s (%s)\n%s\n\n' "$pid" "$program" "$said"
        case $said in *"ptrace: Operation not"*) lacks "set kernel.yama.ptrace_scope to 0, or allow ptrace" ;; esac
    done
}

# What keeps this machine from giving backtraces.
do_check() {
    do_check_cores
    command -v gdb >/dev/null || lacks "install gdb"
    { read -r scope </proc/sys/kernel/yama/ptrace_scope; } 2>/dev/null || scope=0
    [ "$scope" = 0 ] || { [ "$(id -u)" = 0 ] && [ "$scope" != 3 ]; } || lacks "set kernel.yama.ptrace_scope to 0"
}

do_check_cores() {
    [ "$(ulimit -H -c)" != 0 ] || lacks "raise the hard limit on core files in /etc/security/limits.conf"
    case $pattern in
    '|'*systemd-coredump*) command -v coredumpctl >/dev/null || lacks "install coredumpctl" ;;
    '|'*apport* | '|'*abrt*) ;;
    '' | '|'* | @* | /dev/null) lacks "set kernel.core_pattern to core.%p. It is now '$pattern'" ;;
    /*%*/*) ;;
    /*) [ -w "${pattern%/*}/" ] || lacks "let $(id -un) write to ${pattern%/*}, which kernel.core_pattern names" ;;
    esac
}

# Runs gdb's commands on the core of the process $1, or on that process itself if it is the batch's.
do_ask() {
    pid=$1
    shift
    set -- -iex 'set print elements unlimited' -iex 'set print repeats unlimited' "$@"
    if { read -r core && read -r program; } 2>/dev/null <"$cores/process-$pid"; then
        debug 22 ${program:+-e "$program" -s "$program"} -c "$core" "$@"
    elif grep -q -s -F -f "$run/marks" "/proc/$pid/limits"; then
        debug 22 -p "$pid" "$@"
    else
        echo "Process $pid left no core, and is not a living process of this batch."
        return 1
    fi
}

run=$1 pattern=$2 verb=$3
cores=$run/private/cores
glob=$(printf %s "${pattern:-core}" | sed 's/%./*/g')*
case $pattern in '|'* | @*) glob='core*' ;; esac # apport and abrt also use the working folder
shift 3
"do_$verb" "$@" </dev/null
