"""The order of the queue, with real locks and one step at a time."""

from contextlib import ExitStack, closing

import pytest

from accel_actions.claims import board, waiting
from accel_actions.claims.request import Request
from accel_actions.errors import Failure
from accel_actions.reporting import Reporter
from accel_actions.verification.requirements import Requirements

BOTH = ["a", "b"]


@pytest.fixture
def arrive(tmp_path, monkeypatch):
    monkeypatch.setattr(board, "_SECONDS_BEFORE_FIRST_USE", 0)
    with ExitStack() as stack:
        yield lambda job: stack.enter_context(closing(board.Board(tmp_path, job)))


def first(count, names, beside=()):
    return list(names[:count]) if len(names) >= count else []


class OneIsBusy:
    """Stands in for the candidates on a host where a process with no claim is on `b`."""

    usable, ready, busy, title = BOTH, ("a",), (), str
    choose = staticmethod(first)

    def count_for(self, asked, _usable):
        return asked


@pytest.mark.parametrize(("patience", "given"), [(3600, []), (0, ["a"])])
def test_a_job_that_an_unclaimed_process_long_holds_up_lets_others_by(arrive, monkeypatch, patience, given):
    monkeypatch.setattr(waiting, "_SECONDS_OF_PATIENCE", patience)
    large, small = arrive("large"), arrive("small")
    with pytest.raises(Failure, match="claim-timeout"):
        waiting.Waiter(large, OneIsBusy(), Request(2, 0, Requirements()), Reporter()).wait()
    assert small.take(1, ["a"], BOTH, first) == given
    small.put_back()
    assert large.take(2, BOTH, BOTH, first) == BOTH


def test_a_suspended_waiter_stops_holding_up_the_queue(arrive, monkeypatch):
    monkeypatch.setattr(board, "_TICKET_SECONDS", -1)
    assert arrive("suspended").take(2, ["a"], BOTH, first) == []
    assert arrive("later").take(1, BOTH, BOTH, first) == ["a"]


@pytest.mark.parametrize("half_restored", [False, True])
def test_a_device_whose_file_goes_in_the_middle_of_a_try_is_not_free(arrive, monkeypatch, half_restored):
    holder, waiter = arrive("holder"), arrive("waiter")
    assert holder.take(1, ["a"], ["a"], first) == ["a"]
    monkeypatch.setattr(waiter, "_make_files", lambda _devices: None)
    holder.file("a").unlink()
    if half_restored:
        holder.file("a").touch()
    assert waiter.take(1, ["a"], ["a"], first) == []


def test_a_command_cannot_join_a_claim_that_has_passed_on(arrive):
    assert arrive("next").take(1, ["a"], ["a"], first) == ["a"]
    assert not arrive("command").join("a", "last")
