"""Solve an input's compares: nudge each byte, see which operands move, and work out what they want."""

import itertools

import numpy as np

from winze.binary.template import Compare
from winze.fuzz.batches import Batches, Origin
from winze.fuzz.edits import EDIT, MAX_EDITS, Edits, apply_edits
from winze.fuzz.influence import INFLUENCE, find_influences, link_records
from winze.fuzz.proposals import propose_from_influences
from winze.fuzz.tokens import Tokens
from winze.run.protocol import CONSTANTS, CUT, TEXT_BYTES
from winze.run.runner import COMPARE, SEARCH
from winze.run.server import Role

_MAX_NUDGES = 512
_MAX_INFLUENCES = 1 << 15
_STAGE_WORK = 60_000_000  # what the nudges of one input may cost, and its edits again
_MIN_STAGE_RUNS = 64
_PADDINGS = (4, 16, 64, 256, 1024, 4096)
_MAX_CHAINS, _MAX_CHAIN_STEPS = 16, 64
_MAX_SEARCHES, _MAX_MATCHES = 256, 4
_FILLER = b"A"


class Solver:
    def __init__(
        self, batches: Batches, open_ways: np.ndarray, tokens: Tokens, random: np.random.Generator
    ) -> None:
        self._batches, self._memory, self._sites = (
            batches,
            batches.runner.memory,
            batches.runner.modules.sites,
        )
        self._open_ways, self._tokens, self._random = open_ways, tokens, random
        self._cursors = np.full(len(self._sites), -1, np.int32)
        self._influences = np.zeros(_MAX_INFLUENCES, INFLUENCE)
        self._edits = Edits()

    def solve(self, data: bytes, parent: bytes, origin: Origin, bit: int = 0) -> None:
        """Whatever this finds is left among the batches' candidates. `bit` is the one that nudges flip."""
        before = self._batches.runner.work
        logs = self._logs([data], origin)
        if not logs:
            return
        base, texts = logs[0], self._memory.texts[: self._memory.batch["texts"] + 1].copy()
        base["text"] %= len(texts)
        is_text = self._sites["kind"][base["site"]] >= Compare.STRINGS
        for side in ("left", "right"):
            base[side][is_text] = np.minimum(base[side][is_text], TEXT_BYTES)
        allowance = max(_MIN_STAGE_RUNS, _STAGE_WORK // (self._batches.runner.work - before))

        content = np.frombuffer(data, np.uint8).copy()
        places = self._places(content, parent, min(allowance, _MAX_NUDGES))
        next_of_site = np.zeros(len(base), np.int32)
        link_records(base, self._cursors, next_of_site)
        influences = self._nudge(content, places, bit, base, texts, next_of_site, origin)
        self._cursors[base["site"]] = -1

        # Compares with a way that nothing has taken come first, and the last of a run before its first.
        is_open = self._open_ways[base["site"]] > 0
        influences = influences[np.lexsort((-influences["record"], ~is_open[influences["record"]]))]
        self._edits.clear()
        propose_from_influences(self._edits.parts, content, influences, base, texts, self._sites)
        count = min(len(self._edits), 4 * allowance, MAX_EDITS)
        self._run_edits(SEARCH, content, self._edits.rows[:count], self._edits.texts, origin)

        guesses = [data + bytes(padding) for padding in _PADDINGS]
        if len(places) < len(data):
            guesses += itertools.islice(self._copy_wanted_values(data, base[is_open], texts), allowance)
        list(self._batches.run_inputs(SEARCH, guesses, origin))
        self._follow_chains(data, base, influences[next_of_site[influences["record"]] < 0], origin)
        self._tokens.learn(base, texts, influences, self._sites)

    def _places(self, content: np.ndarray, parent: bytes, limit: int) -> np.ndarray:
        """The bytes to nudge: all, or those at the start, those after the first change, and a sample."""
        if len(content) <= limit:
            return np.arange(len(content))
        shared = min(len(content), len(parent))
        change = int(np.append(content[:shared] != np.frombuffer(parent, np.uint8, shared), True).argmax())
        third = np.arange(limit // 3)
        sample = self._random.integers(len(content), size=len(third))
        return np.unique(
            np.concatenate([third, third + max(change - 8, 0), sample]).clip(max=len(content) - 1)
        )

    def _nudge(
        self,
        content: np.ndarray,
        places: np.ndarray,
        bit: int,
        base: np.ndarray,
        texts: np.ndarray,
        next_of_site: np.ndarray,
        origin: Origin,
    ) -> np.ndarray:
        """Flip a bit at each place, and add a byte at the end."""
        memory = self._memory
        nudged = content[places] ^ np.uint8(1 << bit)
        nudges = np.stack(
            [np.append(places, len(content)), np.append(nudged - content[places].astype(int), 1)], axis=1
        )
        rows = np.zeros(len(nudges), EDIT)
        rows["at"], rows["replaced"], rows["length"] = nudges[:, 0], 1, 1
        new_bytes = np.append(nudged, np.uint8(_FILLER[0])).reshape(-1, 1)
        done = filled = 0
        while done < len(rows):
            count = apply_edits(content, rows[done:], new_bytes[done:], memory.runs, memory.inputs)
            for first, stop in self._batches.run(COMPARE, count, origin):
                filled += find_influences(
                    *(
                        base,
                        texts,
                        next_of_site,
                        self._cursors,
                        self._sites,
                        nudges[done + first : done + stop],
                    ),
                    *(memory.runs[first:stop], memory.compares, memory.texts, self._influences[filled:]),
                )
            done += count
        return self._influences[:filled]

    def _run_edits(
        self, role: Role, content: np.ndarray, rows: np.ndarray, texts: np.ndarray, origin: Origin
    ) -> None:
        done = 0
        while done < len(rows):
            count = apply_edits(content, rows[done:], texts[done:], self._memory.runs, self._memory.inputs)
            self._batches.run_all(role, count, origin)
            done += count

    def _logs(self, inputs: list[bytes], origin: Origin) -> list[np.ndarray]:
        """The compares of each input, up to the first that overruns."""
        memory, logs = self._memory, []
        for done, (first, stop) in self._batches.run_inputs(COMPARE, inputs, origin):
            if done + first == len(logs):
                ends = memory.runs["compares_end"][first:stop].tolist()
                spans = (memory.compares[start:end] for start, end in itertools.pairwise([0, *ends]))
                logs += [span[span["site"] < len(self._sites)] for span in spans]
        return logs

    def _copy_wanted_values(self, data: bytes, records: np.ndarray, texts: np.ndarray):
        """Where an input is too long to nudge, look for one operand in it and put the other there."""
        pairs: dict[tuple[bytes, bytes], None] = {}
        for site, text, left, right in records[::-1][: 4 * _MAX_SEARCHES].tolist():
            if self._sites["kind"][site] >= Compare.STRINGS:
                pairs[texts[text, 0, :left].tobytes(), texts[text, 1, :right].tobytes()] = None
                continue
            left, right = (value % 256 ** int(self._sites["width"][site]) for value in (left, right))
            width = max(2, -(-max(left, right).bit_length() // 8))
            for order in ("little", "big"):
                pairs[left.to_bytes(width, order), right.to_bytes(width, order)] = None
        for pair in itertools.islice(pairs, _MAX_SEARCHES):
            for seen, wanted in (pair, pair[::-1]):
                at = -1
                for _ in range(_MAX_MATCHES if seen and seen != wanted else 0):
                    if (at := data.find(seen, at + 1)) < 0:
                        break
                    yield data[:at] + wanted + data[at + len(wanted) :]

    def _follow_chains(self, data: bytes, base: np.ndarray, last_visits: np.ndarray, origin: Origin) -> None:
        """A loop that compares byte by byte shows no new edge for most bytes, so follow it to its end."""
        rows = last_visits[last_visits["at"] < len(data)]
        records, seen = base[rows["record"]], np.frombuffer(data, np.uint8)[rows["at"]]
        left, right = records["left"].astype(np.uint8), records["right"].astype(np.uint8)
        heads = (left != right) & ((left == seen) | (right == seen))
        heads &= (self._sites["kind"][records["site"]] == Compare.INTEGERS) & ~self._sites["ordered"][
            records["site"]
        ]
        visits = np.bincount(base["site"])[records["site"]] if len(records) else records["site"]
        columns = (rows["at"], records["site"], visits, left ^ right ^ seen)
        chains = [
            (data, *each) for each in zip(*(c[heads][:_MAX_CHAINS].tolist() for c in columns), strict=True)
        ]
        for _ in range(_MAX_CHAIN_STEPS):
            inputs = [
                text[:at] + bytes([byte]) + (text[at + 1 : at + 2].strip(b"\0") or _FILLER) + text[at + 2 :]
                for text, at, _, _, byte in chains
            ]
            longer = []
            for (_, at, site, count, _), text, log in zip(
                chains, inputs, self._logs(inputs, origin), strict=False
            ):
                own = log[log["site"] == site]
                if (
                    len(own) == min(count + 1, CONSTANTS["HITS_PER_SITE"])
                    and text[max(at - 2, 0) : at + 1] != text[at : at + 1] * 3
                ):
                    operands = int(own["left"][-1]) & 255, int(own["right"][-1]) & 255
                    if text[at + 1] in operands:
                        longer.append(
                            (text, at + 1, site, count + 1, operands[0] ^ operands[1] ^ text[at + 1])
                        )
            if not (chains := longer):
                break
