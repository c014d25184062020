"""Run as a script: a push, a pull and a cached read, each killed again and again until it ends.

Each try is a fork, which saves the imports. It gets SIGKILL at a random one of its calls that open,
rename or link a file or make a connection, which Python reports to an audit hook.
"""

import os
import random
import signal
import sys
import traceback
from itertools import count

import gcsfs  # noqa: F401 - Imported before the forks.

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.opening import open_dataset
from wx_catalog.errors import WxError
from wx_catalog.storage import url
from wx_catalog.storage.location import locate
from wx_catalog.transfer.copying import CopyOptions, pull, push

_EVENTS = ("open", "os.rename", "os.link", "os.truncate", "socket.connect")


def with_kills(action, after_kill, under, most_calls):
    """Return how many tries were killed. Only files `under` a folder count."""
    chance = random.Random(0)
    for kills in count():
        last_call = chance.randrange(most_calls // 2) + kills * most_calls // 4
        if _in_fork(action, under, last_call) == 0:
            return kills
        assert _in_fork(after_kill, under, None) == 0
    return None


def _in_fork(action, under, last_call):
    child = os.fork()
    if child:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code
    calls = count()

    def hook(event, arguments):
        counts = event in _EVENTS and (event != "open" or str(arguments[0]).startswith(under))
        if counts and next(calls) == last_call:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    try:
        action()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def read_all(catalog, **options):
    store = artifacts_of(open_dataset(catalog, "era5", **options)).store
    return store.read(range(len(store.times)), range(len(store.channels)))


def main(built, bucket, pulled, cache):
    url._PAUSES = (0.001,) * 6
    truth = read_all(built).tobytes()

    def is_absent_or_whole(catalog):
        try:
            ds = open_dataset(catalog, "era5")
        except WxError as error:
            assert "holds no built dataset" in str(error)
        else:
            assert read_all(catalog, version=ds.version).tobytes() == truth

    def send():
        push(DatasetFolder.at(built, "era5"), locate(bucket), CopyOptions())

    def fetch():
        pull(locate(bucket), DatasetFolder.at(pulled, "era5"), CopyOptions())

    def read_through_cache():
        assert read_all(bucket, cache=cache).tobytes() == truth

    print(with_kills(send, lambda: is_absent_or_whole(bucket), built, 30))
    print(with_kills(fetch, lambda: is_absent_or_whole(pulled), pulled, 160))
    print(with_kills(read_through_cache, lambda: None, cache, 200))


if __name__ == "__main__":
    main(*sys.argv[1:])
