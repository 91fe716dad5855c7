"""The code map of real binaries, against binutils."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from iced_x86 import Decoder

from winze.binary import unwind
from winze.binary.codemap import code_map
from winze.binary.elf import Elf
from winze.binary.instructions import Flow
from winze.binary.x86_64.shapes import shapes
from winze.probes.loops import flow_order

LUA = Path("/usr/bin/lua5.4")


def output(*command):
    return subprocess.check_output(command, text=True)


def test_instructions_are_those_of_objdump():
    listed = re.findall(r"(?m)^ +([0-9a-f]+):\t", output("objdump", "-d", "--no-show-raw-insn", LUA))
    assert code_map(LUA).instructions.address.tolist() == [int(address, 16) for address in listed]


def test_a_stripped_programs_functions_are_its_unwind_entries_and_all_can_move():
    found = code_map(LUA)
    entries = {int(start, 16) for start in re.findall(r"pc=(\w+)\.\.", output("readelf", "-wf", LUA))}
    assert len(entries) > 500
    assert entries <= set(found.instructions.address[found.function_starts].tolist())
    assert set(found.unsafe) == set(np.flatnonzero(found.linker_stubs).tolist())


@pytest.mark.parametrize("flags", [("-O2",), ("-O2", "-no-pie", "-fno-pie", "-fexceptions")])
def test_a_switch_leads_to_each_of_its_cases(build, flags):
    found = code_map(build("awkward.c", *flags))
    (jump,) = {
        row
        for row in found.table_jumps.tolist()
        if "with_switch" in found.function_names(found.function_of[row])
    }
    assert found.table_sizes[jump] == 8
    assert (found.table_jumps == jump).sum() == 8


def test_exceptions_have_their_landing_pads(build):
    found = code_map(build("exceptions.cc", "-O2", compiler="g++"))
    assert len(found.landing_pads) >= 3
    assert not found.instructions.fallen_into[found.landing_pads].all()


@pytest.fixture(scope="module")
def table(build):
    """A program, and the address of its unwind table."""
    program = build("exceptions.cc", "-O2", compiler="g++")
    return Elf(program), int(re.search(r"\.eh_frame +\w+ +(\w+)", output("readelf", "-SW", program))[1], 16)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(100, 500), st.binary(min_size=1, max_size=12))
def test_a_damaged_unwind_table_gives_the_entries_before_the_damage(table, offset, damage):
    elf, start = table
    content = bytearray(elf.read(start))
    content[offset : offset + len(damage)] = damage

    def read(address):
        return memoryview(content)[address - start :] if address >= start else elf.read(address)

    intact = [frame for frame in elf.frames if frame.entry < start + offset][:-1]
    assert intact
    assert unwind.frames(read, None, start)[: len(intact)] == intact


def test_a_shape_is_its_instruction_but_for_the_distance():
    found = code_map(LUA)
    code, rows = found.instructions, np.arange(len(found.instructions))
    distinct, choice = shapes(found, rows)
    assert len(distinct) < len(rows) / 4
    for row, whole in enumerate(found.bytes_of(rows)):
        ours, theirs = (Decoder(64, each).decode() for each in (distinct[choice[row]], whole))
        if code.target[row]:
            ours.near_branch64 = theirs.near_branch64
        elif code.reference[row]:
            ours.memory_displacement = theirs.memory_displacement
        assert ours.eq_all_bits(theirs)


def test_the_flow_order_has_fewer_backward_edges_than_addresses_have():
    found = code_map(LUA)
    code = found.instructions
    order = flow_order(found, np.ones(len(code), bool))
    jumps = np.flatnonzero(code.flows(Flow.BRANCH, Flow.JUMP) & (code.target_row >= 0))
    steps = np.flatnonzero(code.fallen_into)
    backwards = (order[code.target_row[jumps]] <= order[jumps]).sum() + (
        order[steps] <= order[steps - 1]
    ).sum()
    assert 100 < backwards < (code.target_row[jumps] <= jumps).sum() / 2
