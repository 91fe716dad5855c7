"""Real instructions, and answers to them that are wrong in one place."""

import copy
import random
import re
import subprocess
from pathlib import Path
from typing import Any

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
_REGISTERS = [
    [*(f"r{x}" for x in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp")), *(f"r{n}" for n in range(8, 16))],
    [*(f"e{x}" for x in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp")), *(f"r{n}d" for n in range(8, 16))],
    ["ax", "bx", "cx", "dx", "si", "di"],
    ["al", "bl", "cl", "dl", "sil", "dil"],
    *([f"{kind}mm{n}" for n in range(32)] for kind in "xyz"),
]
_OTHERS = {name: [other for other in kind if other != name] for kind in _REGISTERS for name in kind}
_MNEMONICS = ["adc", "sbb", "rcl", "btc", "cmovo", "jo", "pxor", "cli"]
_PREFIX = re.compile(r"lock|rep\w*|notrack|dnt|bnd|data16|cs")


def instructions_in(*libraries: str) -> list[bytes]:
    """As objdump splits them."""
    command = ["objdump", "-d", "--insn-width=15", *(str(LIBRARIES / name) for name in libraries)]
    listing = subprocess.check_output(command, text=True)
    return list(map(bytes.fromhex, re.findall(r"^ *\w+:\t([0-9a-f ]+)\t", listing, re.MULTILINE)))


def changed(cohort: dict[str, Any], chance: random.Random) -> dict[str, Any]:
    """One decoder's answer gets another mnemonic, register or number."""
    cohort = copy.deepcopy(cohort)
    output = chance.choice(cohort["outputs"])
    text = output["result"].partition("#")[0].lower()
    words = list(re.finditer(r"\w+", text))
    mnemonic = next((word for word in words if not _PREFIX.fullmatch(word[0])), words[0])
    edits = [[(mnemonic, chance.choice([name for name in _MNEMONICS if name != mnemonic[0]]))]]
    edits.append([(word, chance.choice(_OTHERS[word[0]])) for word in words if word[0] in _OTHERS])
    edits.append(
        [(word, hex(_value(word[0]) ^ 1)) for word in words if re.fullmatch(r"\d[0-9a-fxh]*", word[0])]
    )
    word, replacement = chance.choice(chance.choice(list(filter(None, edits))))
    output["result"] = text[: word.start()] + replacement + text[word.end() :]
    output["len"] = len(output["result"])
    return cohort


def _value(number: str) -> int:
    return int(number.removesuffix("h"), 16 if number.endswith("h") or number.startswith("0x") else 10)
