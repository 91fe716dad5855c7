"""Compare the answers in a table of cohorts, whether they come from decoders or from programs."""

import numpy as np

from winze.diff.cohorts import Cohorts
from winze.diff.programs.judging import judge_programs

_ROWS_AT_ONCE = 8192


def judge_cohorts(cohorts: Cohorts, thorough: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each cohort's verdict, and each target's camp, which is the position of the camp's first member.

    Unless it is thorough, the camps differ only in what the verdict's kind names.
    """
    if cohorts.panel.comparison != "decodings":
        return judge_programs(cohorts, thorough)
    # These bring Numba, which most passes do without.
    from winze.diff.answers import from_table
    from winze.diff.x86.judging import judge

    # Slices whose texts fit in the processor's cache are quicker.
    slices = [*cohorts.table.iter_slices(_ROWS_AT_ONCE)] or [cohorts.table]
    verdicts, camps = zip(
        *(judge(from_table(cohorts.with_table(each)), thorough) for each in slices), strict=True
    )
    return np.concatenate(verdicts), np.concatenate(camps)
