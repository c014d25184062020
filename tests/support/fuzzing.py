"""Seeded fuzzing of wx's own parsers: any input gives values or a WxError, quickly and in little
memory. With WX_FUZZ_SECONDS set, a test goes on for so long in place of its count of inputs."""

import itertools
import os
import random
import time
import tracemalloc

from wx_training import WxError

_EXTREME_WORDS = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\x80\0\0\0", b"\0\0\0\1"]


def fuzz(make_input, parse, *, count=1000, most_seconds=2.0, most_bytes=64 << 20):
    """Call `parse(make_input(generator))` again and again. Returns how many inputs gave values.

    Input number n comes from `random.Random(n)`, so a failure can be repeated alone. The caps are
    on each input's CPU time, and on what Python and NumPy allocate for it.
    """
    seconds = float(os.environ.get("WX_FUZZ_SECONDS", 0))
    deadline = time.monotonic() + seconds
    accepted = 0
    _is_accepted(parse, make_input(random.Random(0)))  # Imports would count against the caps.
    tracemalloc.start()
    try:
        for seed in itertools.count():
            if time.monotonic() > deadline if seconds else seed == count:
                break
            given = make_input(random.Random(seed))
            tracemalloc.reset_peak()
            held, started = tracemalloc.get_traced_memory()[0], time.process_time()
            try:
                accepted += _is_accepted(parse, given)
                assert time.process_time() - started < most_seconds, "over the cap on time"
                assert tracemalloc.get_traced_memory()[1] - held < most_bytes, "over that on memory"
            except BaseException as error:
                error.add_note(f"Seed {seed} gave the input {given!r:.2000}")
                raise
    finally:
        tracemalloc.stop()
    print(f"{seed} inputs, of which {accepted} gave values")
    assert 0 < accepted < seed, "the inputs must reach both outcomes"
    return accepted


def _is_accepted(parse, given):
    try:
        parse(given)
    except WxError:
        return False
    return True


def mutated(content, generator, *, within=None):
    """Bytes with a few random changes, all among the first `within` if that is given."""
    content = bytearray(content)
    for _ in range(generator.randint(1, 4)):
        at = generator.randrange(max(min(len(content), within or len(content)), 1))
        change = generator.choice(["byte", "byte", "word", "word", "drop", "repeat", "cut"])
        if change == "byte":
            content[at : at + 1] = generator.randbytes(1)
        elif change == "word":
            content[at - at % 4 : at - at % 4 + 4] = generator.choice(_EXTREME_WORDS)
        elif change == "drop":
            del content[at : at + generator.randint(1, 16)]
        elif change == "repeat":
            content[at:at] = content[at : at + generator.randint(1, 64)]
        else:
            del content[at:]
    return bytes(content)
