"""Run one command under the guard again and again. This process is confined together with the program."""

import json
import os
import pickle
import socket
from pathlib import Path
from typing import NamedTuple

from winze.errors import WinzeError
from winze.guard.model import Model
from winze.guard.monitor.models import Models
from winze.guard.monitor.rules import Options
from winze.guard.monitor.supervisor import Alarm, Supervisor

CONTROL_FD, JOB_FD = 3, 4


class Job(NamedTuple):
    program: Path
    arguments: list[str]
    standard_input: str
    options: Options
    model: Model
    cache: str  # the only folder for it that can be written to


def serve() -> None:
    """Answer each byte on the control socket with the JSON of the run's first alarm, of an error, or null."""
    with open(JOB_FD, "rb") as file:
        job: Job = pickle.load(file)
    os.environ["XDG_CACHE_HOME"] = os.environ["NUMBA_CACHE_DIR"] = job.cache
    control = socket.socket(fileno=CONTROL_FD)
    control.set_inheritable(False)
    models = Models(job.options, job.model)
    while control.recv(1):
        if supervisor := os.fork():
            if os.waitpid(supervisor, 0)[1]:
                return
        else:
            try:
                control.send(json.dumps(_replay(job, models)).encode())
                os._exit(0)
            finally:
                os._exit(1)


def _replay(job: Job, models: Models) -> Alarm | str | None:
    os.dup2(os.open(job.standard_input, os.O_RDONLY), 0)
    alarms: list[Alarm] = []
    try:
        Supervisor(models, alarms.append).run(job.program, job.arguments)
    except WinzeError as error:
        return str(error)
    return alarms[0] if alarms else None


if __name__ == "__main__":
    serve()
