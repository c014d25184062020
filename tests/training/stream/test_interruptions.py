"""Ctrl-C at every line that wx runs on the main thread, and in finalizers."""

import gc
import sys
import threading
from itertools import count

import numpy as np
import pytest
from archives import ROOT
from processes import wait_until

from wx_training import Stream, WxError
from wx_training.stream.reading.reader import KernelReader

OPTIONS = {"batch_size": 16, "backend": "numpy", "num_workers": 1, "timeout": 20}
STAGED = OPTIONS | {"backend": None, "num_devices": 1, "reader": "staged"}
WX_FILES = (str(ROOT / "wx_training"), str(ROOT / "wx_catalog"))


def interrupted(action, line):
    """Run `action` with a Ctrl-C at the `line`th line of wx. Return whether it came to that."""
    lines = count(1)
    raised = []

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(WX_FILES):
            return None
        if event == "line" and next(lines) == line:
            raised.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    assert not raised, "was swallowed"
    return False


@pytest.fixture(scope="module")
def unbroken(plain):
    """The state before each batch, and that batch's times."""
    with Stream(plain[1], **OPTIONS) as stream:
        return [(stream.state_dict(), next(stream).times) for _ in range(8)]


def assert_goes_on_from(stream, step, unbroken):
    for state, times in unbroken[step : step + 2]:
        assert stream.state_dict() == state
        np.testing.assert_array_equal(next(stream).times, times)


@pytest.mark.parametrize(("options", "step"), [(OPTIONS, 0), (OPTIONS, 2), (STAGED, 1)])
def test_next_hands_out_its_batch_or_stays_where_it_was(plain, unbroken, options, step):
    with Stream(plain[1], **options) as stream:
        for line in count(1):
            stream.load_state_dict(unbroken[0][0])
            for _ in range(step):
                next(stream)
            if not interrupted(lambda: next(stream), line):
                break
            assert_goes_on_from(stream, step, unbroken)
    assert line > 20


def test_a_failed_batch_is_not_skipped(plain, unbroken, monkeypatch):
    def fail(*_):
        raise WxError("unreadable")

    def take():
        with pytest.raises(WxError, match="unreadable"):
            next(stream)

    with Stream(plain[1], **OPTIONS) as stream:
        for line in count(1):
            stream.load_state_dict(unbroken[0][0])
            with monkeypatch.context() as patch:
                patch.setattr(KernelReader, "read", fail)
                if not interrupted(take, line):
                    break
            assert_goes_on_from(stream, 0, unbroken)


def test_a_state_is_loaded_wholly_or_not_at_all(plain, unbroken):
    later = Stream(plain[1], **OPTIONS | {"batch_size": 8})
    next(later)
    later.close()
    with Stream(plain[1], **OPTIONS) as stream, Stream(plain[1], **OPTIONS) as loaded:
        loaded.load_state_dict(later.state_dict(), allow="batch_size")
        moved = [(loaded.state_dict(), next(loaded).times) for _ in range(2)]
        state = later.state_dict()
        for line in count(1):
            stream.load_state_dict(unbroken[0][0])
            next(stream)
            if not interrupted(lambda: stream.load_state_dict(state, allow="batch_size"), line):
                break
            has_moved = stream.state_dict() == moved[0][0]
            assert_goes_on_from(stream, 0, moved if has_moved else unbroken[1:])


def test_window_leaves_the_position_alone(plain, unbroken):
    with Stream(plain[1], **OPTIONS) as stream:
        next(stream)
        for line in count(1):
            if not interrupted(lambda: stream.window("2001-12-25"), line):
                break
        assert_goes_on_from(stream, 1, unbroken)


def test_closing_again_finishes_the_job(plain, unbroken):
    others = set(threading.enumerate())
    for line in count(1):
        stream = Stream(plain[1], **OPTIONS)
        next(stream)
        if not interrupted(stream.close, line):
            break
        stream.close()
        assert stream.state_dict() == unbroken[1][0]
    wait_until(lambda: set(threading.enumerate()) <= others)


def test_dropping_a_batch_or_a_stream_runs_no_python(plain):
    """Python would discard a KeyboardInterrupt that it raised in such a line."""
    others = set(threading.enumerate())
    held = [Stream(plain[1], **OPTIONS)]
    held.append(next(held[0]))
    threads = set(threading.enumerate()) - others
    calls = []
    gc.disable()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    held.clear()
    sys.setprofile(None)
    gc.enable()
    assert calls == []
    wait_until(lambda: not any(thread.is_alive() for thread in threads))
