"""Where a batch is stuck, from the samples of its processes' stacks that were taken at its time limit."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from failure_analysis.crashes.crash import DEADLOCK, HANG, SPIN, Crash, is_test_frame
from failure_analysis.stacks.threads import Thread, read_threads, waits_outside
from failure_analysis.stacks.tracebacks import Frame

# These lines are written by `machine_pool/drivers/debugger.sh`.
SAMPLED = "testyard: stacks of process "
_PROCESS = re.compile(SAMPLED + r"(\d{1,9}) \((.*)\)$")
_WAITS_FOR = re.compile(r"testyard: thread (\d{1,9}) waits for a lock held by (\d{1,9})$")
_ID = re.compile(r"(?:LWP|process) (\d{1,9})")
_ASLEEP = re.compile(
    r"futex|wait|sleep|poll|select|pause|accept|recv|join|lock|suspend|(?:^|_)read$|^syscall"
)
_LOCKING = re.compile(r"pthread_(?:mutex|rwlock)_\w*lock")
_SURELY_BUSY = 0.7  # of the samples


@dataclass(frozen=True)
class _Sampled:
    """One thread, as it was each time."""

    id: int
    samples: list[Thread]

    @property
    def is_busy(self) -> bool:
        tops = [sample.frames[0] for sample in self.samples]
        busy = sum(
            sample.own[0].function == top.function or not _ASLEEP.search(top.function)
            for sample, top in zip(self.samples, tops, strict=True)
        )
        return len(tops) > 2 and busy >= _SURELY_BUSY * len(tops)

    @property
    def steady(self) -> tuple[Frame, ...]:
        """The frames that every sample has. The innermost of them is the one that never returns."""
        levels = zip(*(sample.frames[::-1] for sample in self.samples), strict=False)
        frames: list[Frame] = []
        for level in levels:
            if len({frame.function for frame in level}) > 1:
                break
            frames.append(Counter(level).most_common(1)[0][0])
            if len({frame.line for frame in level}) > 1:
                break
        return tuple(frames[::-1] or self.samples[0].frames)

    def hang(self, kind: str, notes: Sequence[str] = ()) -> Crash:
        first = self.samples[0]
        return Crash(kind, stack=self.steady, notes=tuple(notes), first=first.first, last=first.last)


def sampled_hang(lines: Sequence[str]) -> Crash | None:
    headings = [(at, match) for at, line in enumerate(lines) if (match := _PROCESS.match(line))]
    hangs = [
        replace(hang, pid=int(heading[1]), command=heading[2])
        for (start, heading), (end, _) in pairwise([*headings, (len(lines), None)])
        if heading
        for hang in _hangs(lines[:end], start, int(heading[1]))
    ]
    return max((hang for hang in hangs if hang.site), key=gravity, default=None)


def gravity(hang: Crash) -> tuple[bool, ...]:
    """Of all that stands still, most is only waiting for the thread that ranks first here."""
    return (
        hang.kind == DEADLOCK,
        hang.kind == SPIN,
        any(_LOCKING.search(frame.function) for frame in hang.stack[:6]),
        not waits_outside(hang.stack),
        any(map(is_test_frame, hang.frames)),
        any(frame.function == "main" for frame in hang.frames),
    )


def _hangs(lines: Sequence[str], start: int, pid: int) -> Iterator[Crash]:
    samples = defaultdict(list)
    for sample in read_threads(lines, start):
        samples[int(match[1]) if (match := _ID.search(sample.heading)) else pid].append(sample)
    threads = {id: _Sampled(id, each) for id, each in samples.items()}
    holders = {int(match[1]): int(match[2]) for line in lines[start:] if (match := _WAITS_FOR.match(line))}
    # By name, so that of the threads in a deadlock the same one stands for it on every night.
    for thread in sorted(threads.values(), key=lambda each: each.samples[0].own[0].function):
        if thread.is_busy:
            note = f"It was running inside that call in all {len(thread.samples)} samples."
            yield thread.hang(SPIN, [note])
            continue
        chain = [thread.id]
        while (holder := holders.get(chain[-1], 0)) in threads and chain.count(chain[-1]) == 1:
            chain.append(holder)
        notes = [_waiting(threads, waiter, holder) for waiter, holder in pairwise(chain)]
        yield thread.hang(DEADLOCK if chain.count(thread.id) > 1 else HANG, notes)


def _waiting(threads: dict[int, _Sampled], waiter: int, holder: int) -> str:
    def named(id: int) -> str:
        return f"{id} ({threads[id].hang(HANG).where})"

    held = "it holds itself" if waiter == holder else f"thread {named(holder)} holds"
    return f"Thread {named(waiter)} waits for a lock that {held}."
