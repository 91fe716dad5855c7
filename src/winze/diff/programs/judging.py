"""Sort the programs of each cohort into camps that agree, and name the symptom."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from winze.diff.cohorts import CRASH, SUCCESS, Cohorts, input_bytes
from winze.diff.verdicts import AGREED, CONTENT, CRASHED, VALIDITY, VERDICT

_VARIABLE = re.compile(r"""(?<!\w)(['"`]).*?['"]|\S*/\S*""")  # quotations and paths
_WORD = re.compile(r"\b[A-Za-z]{3,}\b")
_WORDS_OF_A_REASON = 6
_CLASSES = re.sub(rb"[^!-~]", b" ", re.sub(rb"[A-Za-z]", b"a", re.sub(rb"[0-9]", b"0", bytes(range(256)))))
_REPEATS = re.compile(rb"(.)\1+")
_MAX_LOOK = 12
_Reason = tuple[str, list[str]]


def judge_programs(cohorts: Cohorts, thorough: bool) -> tuple[np.ndarray, np.ndarray]:
    width = len(cohorts.panel)
    verdicts, all_camps = np.zeros(len(cohorts), VERDICT), np.zeros((len(cohorts), width), np.int8)
    rows = cohorts.table.select("input", *cohorts.panel.columns("status"), *cohorts.panel.columns("result"))
    for row, (data, *answers) in enumerate(rows.iter_rows()):
        statuses, texts = answers[:width], [text or "" for text in answers[width:]]
        outputs = [
            text if status == SUCCESS else status == CRASH
            for status, text in zip(statuses, texts, strict=True)
        ]
        if CRASH in statuses:
            kind, stances = CRASHED, [status == CRASH for status in statuses]
        elif 0 < statuses.count(SUCCESS) < width:
            kind, stances = VALIDITY, [status == SUCCESS for status in statuses]
        else:
            kind, stances = CONTENT if len(set(outputs)) > 1 else AGREED, []
        sides: list[object] = [*outputs] if thorough or not stances else [*stances]
        all_camps[row] = camps = [sides.index(side) for side in sides]
        reasons = _reasons(data, statuses, texts)
        # With no words to tell disagreements apart, the look of the minimal input has to.
        look = b"" if kind == AGREED or _are_telling(reasons, statuses) else _look(data)
        verdict = verdicts[row]
        verdict["kind"], verdict["decoded"], verdict["bulk"] = kind, set(statuses) == {SUCCESS}, len(data)
        verdict["lone"] = width >= 3 and sorted(Counter(camps).values()) == [1, width - 1]
        verdict["symptom"] = verdict["stem"] = _number(kind, stances, camps, reasons, look)
    return verdicts, all_camps


def is_told_by_words(cohort: Cohorts) -> bool:
    """Whether the symptom of this one cohort follows from how the programs end and what they say."""
    statuses, texts = (
        cohort.table.select(cohort.panel.columns(field)).row(0) for field in ("status", "result")
    )
    return _are_telling(_reasons(cohort.table["input"].item(), statuses, texts), statuses)


def _reasons(data: str, statuses: Sequence[int], texts: Sequence[str]) -> list[_Reason]:
    blamed = {CRASH} if CRASH in statuses else set(statuses) - {SUCCESS}
    return [_reason(text, data) for status, text in zip(statuses, texts, strict=True) if status in blamed]


def _are_telling(reasons: list[_Reason], statuses: Sequence[int]) -> bool:
    return CRASH in statuses or any(words for _, words in reasons)


def _look(input_as_hex: str) -> bytes:
    """Its punctuation, with a mark for each run of digits, of letters or of other bytes."""
    return _REPEATS.sub(rb"\1", input_bytes(input_as_hex).translate(_CLASSES))[:_MAX_LOOK]


def _reason(text: str, input_as_hex: str) -> _Reason:
    """How a program ended, and its message without the places, quotations and echoes of the input."""
    ending, _, message = text.partition(": ")
    words = _WORD.findall(_VARIABLE.sub(" ", message))
    return ending, [word for word in words if word.encode().hex() not in input_as_hex][:_WORDS_OF_A_REASON]


def _number(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest()) | 1
