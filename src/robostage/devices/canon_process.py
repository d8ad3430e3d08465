"""A `Canon` in a process of its own, which is killed if it doesn't answer."""

import signal
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Concatenate, cast

from robostage.devices.canon import BusyError, CameraError, Canon, in_words
from robostage.jobs import children

_PATIENCE_S = {"open": 60.0, "detect": 60.0, "movies": 60.0, "configure": 30.0}
_USUAL_PATIENCE_S = 10.0


class CanonProcess:
    """Use it from one thread. The process ends with that thread."""

    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            # The library prints each failed connection, and its errors come back as values anyway.
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], stdin=quiet, stdout=quiet, stderr=quiet, process_group=0
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call[**Arguments, ResultT](
        self, method: Callable[Concatenate[Canon, Arguments], ResultT], *args: Arguments.args, **_: Arguments.kwargs
    ) -> ResultT:
        patience_s = _PATIENCE_S.get(method.__name__, _USUAL_PATIENCE_S)
        try:
            self._pipe.send((method.__name__, args))
            if not self._pipe.poll(patience_s):
                self.kill()
                raise CameraError(f"it has not answered for {patience_s:g} s. Switch it off and on")
            result = self._pipe.recv()
        except (EOFError, OSError) as error:
            self.kill()
            raise CameraError(f"its driver has crashed, with status {self._process.returncode}") from error
        if isinstance(result, Exception):
            raise result
        return cast(ResultT, result)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()


def _serve(pipe: Connection) -> None:
    children.end_with_parent(signal.SIGKILL)
    canon = Canon()
    while True:
        name, args = pipe.recv()
        try:
            with in_words():
                result = getattr(canon, name)(*args)
        except (BusyError, CameraError) as error:
            result = error
        except Exception as error:
            result = CameraError(f"its driver failed in {name}: {error!r}")
        pipe.send(result)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
