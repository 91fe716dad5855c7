"""iced-x86, which has no C interface. It is safe Rust, so it can run in winze's own process."""

from collections.abc import Callable

import numpy as np
from iced_x86 import Decoder, Formatter, FormatterSyntax, Instruction

from winze.diff.answers import CODE_BYTES, MAX_CODE, SIZE_AT, Said
from winze.diff.cohorts import CRASH, FAILURE, PARTIAL, SUCCESS

_PANICKED = 255


class IcedDecoder:
    name = "iced"

    def __init__(self) -> None:
        self._format = Formatter(FormatterSyntax.INTEL).format

    def decode(self, codes: np.ndarray, seconds: float) -> Said:
        # One decoder reads all the codes, since making one costs as much as decoding.
        decoder, instruction = Decoder(64, codes.tobytes()), Instruction()
        decode, spell = decoder.decode_out, self._format
        read, texts = bytearray(), []
        for decoder.position in range(0, codes.size, CODE_BYTES):
            decoder.ip = 0
            try:
                decode(instruction)
                texts.append(spell(instruction) if instruction else "")
                read.append(len(instruction))
            except BaseException as error:
                if type(error).__name__ != "PanicException":  # which cannot be imported
                    raise
                texts.append("")
                read.append(_PANICKED)
        joined = np.frombuffer("\0".join(["", *texts, ""]).encode(), np.uint8)
        bounds = (joined == 0).nonzero()[0] - np.arange(len(codes) + 1)
        lengths, sizes = np.frombuffer(read, np.uint8), codes[:, SIZE_AT]
        is_valid = bounds[1:] > bounds[:-1]
        statuses = np.where(is_valid, SUCCESS, FAILURE)
        statuses[(lengths > sizes) & (sizes < MAX_CODE)] = PARTIAL
        statuses[lengths == _PANICKED] = CRASH
        if (overread := is_valid & (statuses == PARTIAL)).any():  # it decoded the padding
            for row in overread.nonzero()[0].tolist():
                texts[row] = ""
            bounds[1:] -= np.cumsum(np.diff(bounds) * overread)
        text = np.frombuffer("".join(texts).encode(), np.uint8)
        return Said(statuses, lengths * (statuses == SUCCESS), bounds, text)

    def watch_coverage(self, announce: Callable[[str], None]) -> None:
        """Probes go only into targets."""

    def reach_new_code(self, codes: np.ndarray) -> np.ndarray:
        return np.zeros(len(codes), bool)
