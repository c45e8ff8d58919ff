"""An attempt's life: claimed under a lease, renewed, and ended or tried again."""

import logging
import secrets
from dataclasses import asdict, dataclass, field

from sqlalchemy import ColumnElement, Connection, and_, select

from diagnosis_agent.protocol import Control, Ending, Orders, Reason, Update
from testyard.agent_tasks.attempt import Attempt, add_trace, load_attempt, lock_attempt, store_traces
from testyard.agent_tasks.creation import create_attempt, show_state
from testyard.agent_tasks.kinds import kind_named
from testyard.agent_tasks.states import MOVES, State
from testyard.agent_tasks.tables import agent_requests, attempts, sessions
from testyard.core import audit
from testyard.core.actor import SYSTEM
from testyard.core.concurrency import LeaseLost
from testyard.core.secrets import hashed
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard_base.sql import StateColumn, insert_if_new

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Claim:
    """The right to write to one attempt. The store keeps only the token's hash."""

    attempt_id: int
    token: str = field(repr=False)

    @property
    def token_hash(self) -> str:
        return hashed(self.token)

    def is_mine(self) -> ColumnElement[bool]:
        return and_(attempts.c.id == self.attempt_id, attempts.c.token_hash == self.token_hash)

    def holds(self, now: float) -> ColumnElement[bool]:
        return and_(self.is_mine(), attempts.c.state == State.RUNNING, attempts.c.lease_until > now)


def claim_attempt(yard: Yard, attempt_id: int) -> Claim | None:
    """An attempt is claimed once in its life, so it can never have two processes or two pods."""
    claim = Claim(attempt_id, secrets.token_urlsafe(32))
    with yard.store.write() as conn:
        lock_attempt(conn, attempt_id)
        attempt, now = load_attempt(conn, attempt_id), clock(conn)
        if attempt.state is not State.PENDING:
            return None
        lease = {"token_hash": claim.token_hash, "lease_until": now + yard.settings.agent.lease}
        _move(conn, attempt, State.RUNNING, **lease, started_at=now)
        show_state(conn, attempt.task_id, attempt.session_id, State.RUNNING)
        add_trace(conn, attempt_id, "state", f"Attempt {attempt.number} started")
    return claim


def renew(yard: Yard, claim: Claim) -> bool:
    with yard.store.write() as conn:
        now = clock(conn)
        renewal = (
            attempts.update().where(claim.holds(now)).values(lease_until=now + yard.settings.agent.lease)
        )
        return conn.execute(renewal).rowcount == 1


def is_held(conn: Connection, claim: Claim) -> bool:
    return conn.scalar(select(attempts.c.id).where(claim.holds(clock(conn)))) is not None


def held_attempt(yard: Yard, claim: Claim) -> Attempt:
    with yard.store.read() as conn:
        _require(conn, claim)
        return load_attempt(conn, claim.attempt_id)


def exchange(yard: Yard, claim: Claim, update: Update) -> Orders:
    """Stores what the bridge reports, and tells it what people and the supervisor have for the agent."""
    with yard.store.write() as conn:
        lock_attempt(conn, claim.attempt_id)
        if update.ending and _ended_by(conn, claim, update.ending):
            return Orders()  # the acknowledgement was lost, and the bridge asks again
        _require(conn, claim)
        if context := update.context:
            values = context.model_dump(exclude={"usage"}) | asdict(context.usage)
            conn.execute(attempts.update().where(claim.is_mine()).values(values))
        store_traces(conn, claim.attempt_id, update.traces)
        if update.ending:
            end(yard, conn, load_attempt(conn, claim.attempt_id), update.ending)
            return Orders()
        return _orders(conn, claim, update)


def give_up(yard: Yard, claim: Claim, ending: Ending) -> None:
    """The supervisor's word on an attempt whose agent stored no ending; otherwise nothing."""
    with yard.store.write() as conn:
        lock_attempt(conn, claim.attempt_id)
        if is_held(conn, claim):
            end(yard, conn, load_attempt(conn, claim.attempt_id), ending)


def end_unattended(yard: Yard, conn: Connection, attempt_id: int, ending: Ending) -> None:
    """Ends a new attempt whose work needed no agent, in the transaction that made it."""
    _move(conn, load_attempt(conn, attempt_id), State.RUNNING, started_at=clock(conn))
    end(yard, conn, load_attempt(conn, attempt_id), ending)


def reconcile(yard: Yard) -> None:
    """Ends the attempts whose supervisors fell silent."""
    lapsed = select(attempts.c.id).where(attempts.c.state == State.RUNNING)
    with yard.store.read() as conn:
        lapsed = lapsed.where(attempts.c.lease_until <= clock(conn))
        found = conn.scalars(lapsed).all()
    ending = Ending(reason=Reason.LOST, summary="Its supervisor stopped renewing the lease.")
    for attempt_id in found:
        try:
            with yard.store.write() as conn:
                lock_attempt(conn, attempt_id)
                if conn.scalar(lapsed.where(attempts.c.id == attempt_id).with_for_update()):
                    end(yard, conn, load_attempt(conn, attempt_id), ending)
        except Exception:  # one bad attempt must not keep the others from ending
            log.exception("attempt %d could not be ended", attempt_id)


def end(yard: Yard, conn: Connection, attempt: Attempt, ending: Ending) -> None:
    """Under the task's lock. A lost attempt gets a successor, up to the limit; any other ends its session."""
    if attempt.stop_requested_at and ending.reason is Reason.LOST:
        ending = Ending(reason=Reason.STOPPED, summary="Stopped on request.")
    outcomes = {Reason.FINISHED: State.SUCCEEDED, Reason.STOPPED: State.STOPPED}
    state, now, settings = outcomes.get(ending.reason, State.FAILED), clock(conn), yard.settings.agent
    _move(conn, attempt, state, reason=ending.reason, ended_at=now, lease_until=None, tool=None)
    conn.execute(agent_requests.delete().where(agent_requests.c.attempt_id == attempt.id))
    why = f": {ending.reason}" if state is State.FAILED else ""
    add_trace(conn, attempt.id, "state", f"Attempt {attempt.number} {state}{why}", ending.summary)
    if ending.reason is Reason.LOST and attempt.number < settings.max_attempts:
        due_at = now + settings.backoff * 2 ** (attempt.number - 1)
        create_attempt(conn, attempt.task_id, attempt.session_id, attempt.number + 1, due_at)
        return
    show_state(
        conn, attempt.task_id, attempt.session_id, state, **ending.model_dump(mode="json"), ended_at=now
    )
    kind_named(yard, attempt.kind).finish(yard, conn, attempt, ending)


def _move(conn: Connection, attempt: Attempt, state: State, **values: object) -> None:
    update = attempts.update().where(attempts.c.id == attempt.id).values(values)
    StateColumn(attempts.c.state, MOVES).move(conn, f"attempt {attempt.id}", state, update)
    subject = f"task:{attempt.task_id}"
    audit.record(conn, SYSTEM, f"attempt.{state}", subject, attempt.project, attempt=attempt.id)


def _require(conn: Connection, claim: Claim) -> None:
    if not is_held(conn, claim):
        raise LeaseLost(f"this token holds no lease on attempt {claim.attempt_id}")


def _ended_by(conn: Connection, claim: Claim, ending: Ending) -> bool:
    ended = select(attempts.c.id).where(claim.is_mine(), attempts.c.reason == ending.reason)
    return conn.scalar(ended) is not None


def _orders(conn: Connection, claim: Claim, update: Update) -> Orders:
    wishes = select(attempts.c.stop_requested_at, sessions.c.steering).join_from(attempts, sessions)
    stop_requested_at, steering = conn.execute(wishes.where(claim.is_mine())).one()
    answers = {}
    if update.requests:
        rows = [{**request.model_dump(), "attempt_id": claim.attempt_id} for request in update.requests]
        conn.execute(insert_if_new(agent_requests), rows)
        answered = select(agent_requests.c.nonce, agent_requests.c.answer).where(
            agent_requests.c.attempt_id == claim.attempt_id,
            agent_requests.c.nonce.in_([request.nonce for request in update.requests]),
            agent_requests.c.answer.is_not(None),
        )
        answers = {row.nonce: row.answer for row in conn.execute(answered)}
    return Orders(control=Control(stop=stop_requested_at is not None, steering=steering), answers=answers)
