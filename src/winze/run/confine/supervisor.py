"""Answers to the system calls that a filter cannot judge alone.

A call may proceed only on the strength of register arguments, which the target cannot change while it waits.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import resource
import struct
from collections.abc import Sequence

from winze.run.confine import attributes
from winze.run.confine.family import Family, group_of, status
from winze.run.confine.limits import MAX_THREADS
from winze.run.confine.syscalls import CREATE_TASK, SET_LIMIT

_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_SET_FLAGS = 0x40082104
_WAKE_ON_THIS_CORE = 1
_QUESTION = struct.Struct("=QI4xi12x6q")  # its id, the asking thread, the call, the arguments
_BLANK_QUESTION = bytes(_QUESTION.size)
_ANSWER = struct.Struct("=Q8xiI")

# A verdict is one of these two or an errno.
_PROCEED = -1
_SUCCEED = 0  # without the kernel making the call

_CLONE_THREAD = 0x10000
_CLONE_PARENT = 0x8000  # would make a child of winze's, which nobody reaps
_CLONE_NAMESPACES = 0x7E020000


class Supervisor:
    def __init__(
        self,
        listener: int,
        calls: dict[int, str],
        family: Family,
        max_processes: int,
        changer: attributes.AttributeChanger,
    ) -> None:
        self.listener = listener
        self.forks_by_children = 0
        self._calls = calls
        self._family = family
        self._changer = changer
        self._max_processes = max_processes
        # Exits go unseen, so these only fall. Counting again at zero keeps most forks free of a search.
        self._spare_processes = max_processes - 1
        self._spare_threads = MAX_THREADS
        # Threads that were granted a new task which may not exist yet, and whether that is a thread.
        self._granted: dict[int, bool] = {}
        with contextlib.suppress(OSError):  # Linux 6.6 and later
            fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)

    def answer(self) -> None:
        """Answer one question. Call it only when the listener is readable."""
        try:
            question = fcntl.ioctl(self.listener, _RECEIVE, _BLANK_QUESTION)
            ticket, task, number, *arguments = _QUESTION.unpack(question)
            verdict = self._judge(task, self._calls[number], arguments)
            answer = _ANSWER.pack(ticket, 0, 1) if verdict == _PROCEED else _ANSWER.pack(ticket, -verdict, 0)
            fcntl.ioctl(self.listener, _SEND, answer)
        except (FileNotFoundError, InterruptedError):
            pass  # the asker was interrupted or killed; or winze was interrupted, and polls again

    def members(self) -> list[int]:
        """The target's processes, without a search if none can have been born since the last."""
        family = self._family
        if self._granted:
            self._forget_finished_grants()
            return family.search()
        family.members = [pid for pid in family.members if group_of(pid) == family.leader]
        return family.members

    def _judge(self, task: int, call: str, arguments: Sequence[int]) -> int:
        if call in CREATE_TASK:
            return self._judge_new_task(task, arguments[0] if call == "clone" else 0)
        if call in attributes.CALLS:
            return self._changer.perform(task, call, arguments)
        first, second = (ctypes.c_int(argument).value for argument in arguments[:2])
        if call in SET_LIMIT:
            subject, limit = (0, first) if call == "setrlimit" else (first, second)
            verdict = self._judge_subject(subject)
            # Sanitizers lower the core limit to 0, at which the kernel would start a core handler again.
            return _SUCCEED if verdict == _PROCEED and limit == resource.RLIMIT_CORE else verdict
        if call == "setpriority":
            return self._judge_subject(second) if first == os.PRIO_PROCESS else errno.EPERM
        if call == "kill" and first == -self._family.leader:
            return _PROCEED
        return self._judge_subject(first)

    def _judge_subject(self, task: int) -> int:
        if task <= 0:
            return errno.EPERM if task else _PROCEED
        group = group_of(task)
        if group is None:
            return errno.ESRCH
        return _PROCEED if group == self._family.leader else errno.EPERM

    def _judge_new_task(self, task: int, flags: int) -> int:
        if flags & (_CLONE_NAMESPACES | _CLONE_PARENT):
            return errno.EPERM
        is_thread = bool(flags & _CLONE_THREAD)
        if not self._has_room(is_thread):
            self._granted.pop(task, None)  # it is asking again, so its last grant is spent
            self._count_again()
            if not self._has_room(is_thread):
                return errno.EAGAIN
        self._granted[task] = is_thread
        if is_thread:
            self._spare_threads -= 1
        else:
            self._spare_processes -= 1
            self.forks_by_children += task != self._family.leader
        return _PROCEED

    def _has_room(self, is_thread: bool) -> bool:
        return (self._spare_threads if is_thread else self._spare_processes) > 0

    def _count_again(self) -> None:
        self._forget_finished_grants()
        members = self._family.search()
        threads = sum(found.threads - 1 for pid in members if (found := status(pid)))
        granted_threads = sum(self._granted.values())
        self._spare_threads = MAX_THREADS - threads - granted_threads
        self._spare_processes = self._max_processes - len(members) - (len(self._granted) - granted_threads)

    def _forget_finished_grants(self) -> None:
        """From the answer to the end of its clone, a thread runs or sleeps uninterruptibly."""
        self._granted = {
            task: is_thread
            for task, is_thread in self._granted.items()
            if (found := status(task)) and found.state in b"RD"
        }
