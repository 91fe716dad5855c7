"""What a comparison finds in one cohort. It says who differs and in what, never who is right."""

import numpy as np

from winze.diff.cohorts import Panel

# The kind of a disagreement is the first of these that applies.
AGREED, CRASHED, VALIDITY, LENGTH, CONTENT = range(5)
# What differs between two decodings of one length.
ASPECTS = (None, "mnemonic", "register", "immediate", "address", "size", "segment", "decoration", "prefix")
SAME, MNEMONIC, REGISTER, IMMEDIATE, ADDRESS, SIZE, SEGMENT, DECORATION, PREFIX = range(9)

VERDICT = np.dtype(
    [
        ("symptom", "i8"),  # the kind, the sides, the aspect and the subject together; 0 if all reject
        ("sides", "i8"),  # who is with whom, in what the kind names
        ("bulk", "i8"),  # of two cohorts with one symptom, the better example has less
        ("kind", "u1"),
        ("decoded", "?"),  # every target accepts
        ("lone", "?"),  # all but one of three or more agree; known only if the verdict is thorough
        # The rest is for decoders.
        ("stem", "i8"),  # the symptom, less the options
        ("options", "u2"),
        ("aspect", "u1"),
        ("flow", "?"),
        ("longest", "u1"),  # how many bytes the answers need
        ("prefix_count", "u1"),
        ("modrm", "u1"),
        ("prefixes", "u2"),
        ("opcode", "u2"),
    ],
    align=True,
)


def kind_name(kind: int, panel: Panel) -> str:
    content = "operands" if panel.comparison == "decodings" else "output"
    return ("", "crash", "validity", "length", content)[kind]
