"""The runtime's protocol header, read as constants and NumPy types."""

import re
from pathlib import Path

import numpy as np


def read_header(path: Path) -> tuple[dict[str, int], dict[str, np.dtype]]:
    header = re.sub(r"//.*", "", path.read_text())
    constants = {name: int(value) for name, value in re.findall(r"(\w+) = (\d+)", header)}
    scalars = {"u8": "u1", "u16": "u2", "u32": "u4", "u64": "u8", "i64": "i8"}
    types = {name: np.dtype(code) for name, code in scalars.items()}
    for struct, body in re.findall(r"struct (\w+) \{(.*?)\}", header, re.DOTALL):
        fields = []
        for kind, name, sizes in re.findall(r"(\w+) (\w+)((?:\[\w+\])*);", body):
            shape = tuple(constants.get(size) or int(size) for size in re.findall(r"\w+", sizes))
            fields.append((name, np.dtype(f"S{shape[0]}" if kind == "char" else (types[kind], shape))))
        types[struct] = np.dtype(fields, align=True)
    return constants, types


CONSTANTS, STRUCTS = read_header(Path(__file__).parent / "runtime" / "protocol.h")

EXITED, KEPT_MEMORY, CUT, SIGNALLED = (
    CONSTANTS[name] for name in ("EXITED", "KEPT_MEMORY", "CUT", "SIGNALLED")
)
FLAG_NEW, LIST_EDGES, PHRASES = CONSTANTS["FLAG_NEW"], CONSTANTS["LIST_EDGES"], CONSTANTS["PHRASES"]
PHRASE_COUNTERS, HITS_PER_SITE = CONSTANTS["PHRASE_COUNTERS"], CONSTANTS["HITS_PER_SITE"]
HASH_OUTPUT = CONSTANTS["HASH_OUTPUT"]
FIRST_COUNTER, TOP_BUCKET = CONSTANTS["FIRST_COUNTER"], CONSTANTS["TOP_BUCKET"]
MAX_BATCH, TEXT_BYTES = CONSTANTS["MAX_BATCH"], CONSTANTS["TEXT_BYTES"]
MAX_FORCED, FLAG_PHRASES = CONSTANTS["MAX_FORCED"], CONSTANTS["FLAG_PHRASES"]
MUTATE, UNTIL_CRASH = CONSTANTS["MUTATE"], CONSTANTS["UNTIL_CRASH"]
REJECTED = 0xFFFFFFFF  # a harness has returned -1
WORK_PER_FUEL = CONSTANTS["WORK_PER_FUEL"]
ENDLESS_FUEL = 1 << 60


def pack(struct: str, **fields: object) -> bytes:
    record = np.zeros((), STRUCTS[struct])
    for name, value in fields.items():
        record[name] = value
    return record.tobytes()
