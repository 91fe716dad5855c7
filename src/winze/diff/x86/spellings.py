"""The words of Intel syntax, and the ways in which decoders spell one thing differently."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

# What a word is, before the mnemonic or among the operands.
NAME, FILLER, SIZE, SEGMENT, PREFIX, BROADCAST, FAR_WORD, RIP, NO_INDEX = range(9)
LOCKED, REPEATED, REPEATED_WHILE_UNEQUAL, ELIDED, FAR_BRANCH = 1, 2, 4, 8, 16
NO_SEGMENT, FS, GS = 1, 2, 3

# The rules that a mnemonic follows.
(
    BRANCH,
    RELATIVE,  # its number is a target or a displacement
    FAR,
    STRING,
    COMPARES,  # rep and repne differ
    WIDE_IMMEDIATE,  # as wide as its first operand
    WORD_IMMEDIATE,
    SHIFT,  # a count of 1 may be left out
    COMMUTES,
    STACK,  # st0 may be left out
    STACK_ARITHMETIC,  # st0 may be left out as the destination only
    UNSIZED,  # the size of its memory operand says nothing
    ADDRESS_ONLY,  # nor does its segment
    HINT,  # operands after the first may be left out
    WIDENS,  # its 32-bit destination may be written as the 64-bit one
    NARROWS,  # it reads a fixed part of its general register, whichever width is written
    NEXT_ON_STACK,  # st1 may be left out too
    GATHERS,  # its mask may be written as an operand
    SIZED_BY_NAME,
    ADDRESS_IN_REGISTER,  # its first operand may be written as the memory that it points to
    BLOCK,  # its second operand is four aligned registers
) = (1 << bit for bit in range(21))

SLOTS = 1 << 13
_CONDITIONS = "o no b/c/nae ae/nb/nc e/z ne/nz be/na a/nbe s ns p/pe np/po l/nge ge/nl le/ng g/nle"
_SIZES = {
    "byte": 1,
    "word": 2,
    "dword": 4,
    "fword": 6,
    "qword mmword": 8,
    "tbyte xword tword": 10,
    "xmmword oword dqword": 16,
    "ymmword qqword yword": 32,
    "zmmword zword": 64,
}
_SUFFIX_BYTES = {"b": 1, "w": 2, "d": 4, "q": 8}
_FILLERS = "ptr short near rel offset opaque k0} fpuenv14 fpuenv28 fpustate94 fpustate108"
_ACCUMULATOR = "al ax eax rax"

# The first of each is the name that stands for all.
_ALIASES = """
    mov/movabs/movzxd shl/sal ret/retn/retq/retnq int1/icebp xlat/xlatb wait/fwait loope/loopz loopne/loopnz
    salc/setalc ud1/ud2b ud2/ud2a fcomip/fcompi fucomip/fucompi jmp/jmpq call/callq
    fstp/fstpnce/fstp1/fstp8/fstp9 fcom/fcom2 fcomp/fcomp3/fcomp5 fxch/fxch4/fxch7
    fneni/feni8087_nop/fneni8087 fndisi/fdisi8087_nop fnsetpm/fsetpm287_nop
    prefetch/prefetche/prefetch_exclusive/prefetch_reserved prefetchw/prefetchm/prefetch_modified
    pmulhrw/pmulhrwa pfrcpit1/pfcpit1 pfrsqrt/pfsqrt pcmpestri/pcmpestriq/pcmpestri64
    pcmpestrm/pcmpestrmq/pcmpestrm64 vpcmpestri/vpcmpestriq/vpcmpestri64 vpcmpestrm/vpcmpestrmq/vpcmpestrm64
    pcmpistri/pcmpistri64 vpcmpistri/vpcmpistri64 getsec/getsecq
"""
# objdump marks an unusual operand size with a letter, which the others leave to the bytes.
_WITH_SIZE_LETTER = """
    push pop call jmp ret enter leave xbegin sgdt sidt lgdt lidt fldenv fnstenv frstor fnsave
"""
# Without a letter for their operand size, these do not say what it is.
_WITH_OPTIONAL_SIZE = "retf lret iret pushf popf sysret sysexit"
_GATHERS = " ".join(
    f"v{verb}{index}{element}"
    for verbs, elements in [
        ("gather scatter gatherpf0 gatherpf1 scatterpf0 scatterpf1", ("ps", "pd")),
        ("pgather pscatter", "dq"),
    ]
    for verb, index, element in itertools.product(verbs.split(), "dq", elements)
)
_RULES = {
    BRANCH: "ret iret",
    SIZED_BY_NAME: "iret pushf popf sysret sysexit",
    GATHERS | UNSIZED: _GATHERS,
    NEXT_ON_STACK: "fxch fcom fcomp fcompp fucom fucomp fucompp faddp fmulp fsubp fsubrp fdivp fdivrp",
    NARROWS: "pinsrb pinsrw vpinsrb vpinsrw vpbroadcastb vpbroadcastw lldt ltr verr verw lmsw",
    NARROWS | WIDENS: "lar lsl tpause umwait",
    ADDRESS_IN_REGISTER: "movdir64b enqcmd enqcmds umonitor",
    BLOCK: "v4fmaddps v4fmaddss v4fnmaddps v4fnmaddss vp4dpwssd vp4dpwssds",
    BRANCH | RELATIVE: "jmp call loop loope loopne jrcxz jecxz jcxz xbegin jkzd jknzd",
    WIDE_IMMEDIATE: "add or adc sbb and sub xor cmp test mov imul push",
    WORD_IMMEDIATE: "ret enter",
    SHIFT: "shl shr sar rol ror rcl rcr",
    COMMUTES: "xchg test",
    STACK: """
        fld fst fstp fild fist fistp fisttp fbld fbstp fxch ffree ffreep fcom fcomp fcompp fcomi fcomip fucom
        fucomp fucompp fucomi fucomip ficom ficomp fiadd fimul fisub fisubr fidiv fidivr faddp fmulp fsubp
        fsubrp fdivp fdivrp fcmovb fcmove fcmovbe fcmovu fcmovnb fcmovne fcmovnbe fcmovnu
    """,
    STACK_ARITHMETIC: "fadd fmul fsub fsubr fdiv fdivr",
    UNSIZED: """
        prefetch prefetchw prefetchwt1 prefetchnta prefetcht0 prefetcht1 prefetcht2 prefetchit0 prefetchit1
        clflush clflushopt clwb cldemote invlpg fldenv fnstenv frstor fnsave fxsave fxsave64 fxrstor fxrstor64
        xsave xsave64 xsavec xsavec64 xsaves xsaves64 xsaveopt xsaveopt64 xrstor xrstor64 xrstors xrstors64
        sgdt sidt lgdt lidt
    """,
    UNSIZED | ADDRESS_ONLY: "lea nop bndmk bndcl bndcu bndcn bndldx bndstx",
    HINT: "nop",
    WIDENS: """
        movmskps movmskpd pmovmskb pextrb pextrw extractps vmovmskps vmovmskpd vpmovmskb vpextrb vpextrw
        vextractps pextrd vpextrd
    """,
}
_IMPLICIT = {
    "xmm0": "pblendvb blendvps blendvpd sha256rnds2",
    "eax rax ecx edx": "vmrun vmload vmsave skinit invlpga clzero monitor monitorx mwait mwaitx",
    "eax ebx ecx edx": "mwaitx",
    "edx eax": "tpause umwait",
    "segment": "maskmovq maskmovdqu vmaskmovdqu monitor monitorx umonitor clzero movdir64b enqcmd enqcmds",
    "eax": "hreset",
    "ax": "fnstsw",
    "al": "xlat",
}
_STRINGS = {
    "movs": "",
    "cmps": "",
    "scas": _ACCUMULATOR,
    "stos": _ACCUMULATOR,
    "lods": _ACCUMULATOR,
    "ins": "dx",
    "outs": "dx",
}
_FLOAT_PREDICATES = """
    eq/eq_oq lt/lt_os le/le_os unord/unord_q neq/neq_uq nlt/nlt_us nle/nle_us ord/ord_q eq_uq nge/nge_us
    ngt/ngt_us false/false_oq neq_oq ge/ge_os gt/gt_os true/true_uq eq_os lt_oq le_oq unord_s neq_us nlt_uq
    nle_uq ord_s eq_us nge_uq ngt_uq false_os neq_os ge_oq gt_oq true_us
"""
_INTEGER_TYPES = "b w d q ub uw ud uq"
# A stem, a predicate and a type spell the stem and the type with the predicate's number as last operand.
_PREDICATES = [
    ("cmp", _FLOAT_PREDICATES, "ps pd ss sd"),
    ("vcmp", _FLOAT_PREDICATES, "ps pd ss sd ph sh"),
    ("vpcmp", "eq lt le false neq nlt nle true", _INTEGER_TYPES),
    ("vpcom", "lt le gt ge eq neq false true", _INTEGER_TYPES),
]
_MULTIPLIED_HALVES = {"lqlq": 0x00, "hqlq": 0x01, "lqhq": 0x10, "hqhq": 0x11}

WORD = np.dtype(
    [
        ("key", "i8"),
        ("role", "i8"),
        ("value", "i8"),  # what it stands for; of a name, a well-mixed number
        ("size", "i8"),  # in bytes: of a general register, or of a string instruction's elements
        ("wide", "i8"),  # a general register's 64-bit name, or the first of a vector register's block
        ("family", "i8"),  # the same for all conditions of one instruction
        ("rules", "i8"),
        ("immediate", "i8"),  # that the mnemonic implies, plus one
        ("implicit", "i8"),  # one bit for each register that may be left out; a register's own bit
    ]
)


class Lexicon(NamedTuple):
    """Open hash tables. A word that is in neither stands for itself."""

    mnemonics: np.ndarray
    operands: np.ndarray


MULTIPLIER = 0x2545F4914F6CDD1D


def key_of(word: str) -> int:
    """As the compiled reader computes it, letter by letter."""
    key = 0
    for letter in word.encode():
        key = (key + letter) * MULTIPLIER % 2**64
    key = (key + 2**63) % 2**64 - 2**63
    return key ^ key >> 29


@functools.cache
def lexicon() -> Lexicon:
    return Lexicon(_hash_table(_PREFIXES | _mnemonics()), _hash_table(dict(_operand_words())))


_Entry = dict[str, int]
_IMPLICIT_BITS = {
    name: 1 << bit for bit, name in enumerate(f"{_ACCUMULATOR} dx ebx ecx edx xmm0 st0 segment".split())
}
STACK_TOP, ANY_SEGMENT = _IMPLICIT_BITS["st0"], _IMPLICIT_BITS["segment"]


def _hash_table(words: dict[str, _Entry]) -> np.ndarray:
    taken: dict[int, tuple[int, ...]] = {}
    for word, entry in words.items():
        key = key_of(word)
        slot = key % SLOTS
        while slot in taken:
            slot = (slot + 1) % SLOTS
        filled = {"key": key, "value": key, "family": entry.get("value", key)} | entry
        taken[slot] = tuple(filled.get(field, 0) for field in WORD.names or ())
    table = np.zeros(SLOTS, WORD)
    table[list(taken)] = list(taken.values())
    return table


def _operand_words() -> Iterator[tuple[str, _Entry]]:
    families = [
        *(f"{x}l {x}x e{x}x r{x}x" for x in "abcd"),
        *(f"{x}l {x} e{x} r{x}" for x in ("sp", "bp", "si", "di")),
        *(f"r{n}b r{n}w r{n}d r{n}" for n in range(8, 16)),
    ]
    for family in map(str.split, families):
        for size, name in zip((1, 2, 4, 8), family, strict=True):
            yield name, {"size": size, "wide": key_of(family[3]), "implicit": _IMPLICIT_BITS.get(name, 0)}
    for name in ("ah", "bh", "ch", "dh"):
        yield name, {"size": 1}
    for n in range(16):
        yield f"r{n}l", {"value": key_of(f"r{n}b"), "size": 1}
        yield f"db{n}", {"value": key_of(f"dr{n}")}
        yield f"mmx{n}", {"value": key_of(f"mm{n}")}
    for kind, n in itertools.product(("xmm", "zmm"), range(32)):
        yield (
            f"{kind}{n}",
            {"wide": key_of(f"{kind}{n & ~3}"), "implicit": _IMPLICIT_BITS.get(f"{kind}{n}", 0)},
        )
    for name in ("st", "st0"):
        yield name, {"value": key_of("st0"), "implicit": STACK_TOP}
    for names, size in _SIZES.items():
        yield from ((name, {"role": SIZE, "size": size}) for name in names.split())
    for name in ("cs", "ds", "es", "ss", "fs", "gs"):
        yield (
            name,
            {"role": SEGMENT, "size": {"fs": FS, "gs": GS}.get(name, NO_SEGMENT), "implicit": ANY_SEGMENT},
        )
    for name in _FILLERS.split():
        yield name, {"role": FILLER}
    for count in (2, 4, 8, 16, 32):
        yield f"1to{count}}}", {"role": BROADCAST, "size": count}
    yield "rne-sae}", {"value": key_of("rn-sae}")}
    yield "bcst", {"role": BROADCAST}
    yield "far", {"role": FAR_WORD}
    yield from (("rip", {"role": RIP, "size": 8}), ("eip", {"role": RIP, "size": 4}))
    yield from (("riz", {"role": NO_INDEX, "size": 8}), ("eiz", {"role": NO_INDEX, "size": 4}))


def _prefix_words() -> Iterator[tuple[str, _Entry]]:
    effects = {
        "lock": LOCKED,
        "rep repe repz": REPEATED,
        "repne repnz": REPEATED_WHILE_UNEQUAL,
        "xacquire xrelease": ELIDED,
    }
    without_effect = """
        bnd notrack dnt data16 data32 data64 bhalt addr16 addr32 rex rex64 o16 o32 o64 a32 a64 bht bhnt
        hint-taken hint-not-taken vex} vex2} vex3} evex} cs ds es ss fs gs
    """
    for names, effect in (effects | {without_effect: 0}).items():
        yield from ((name, {"role": PREFIX, "size": effect}) for name in names.split())
    for bits in range(1, 16):
        yield "rex." + "".join(letter for at, letter in enumerate("wrxb") if bits >> at & 1), {"role": PREFIX}


_PREFIXES = dict(_prefix_words())


def _mnemonics() -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}

    def add(name: str, field: str, bits: int) -> None:
        entry = entries.setdefault(name, {})
        entry[field] = entry.get(field, 0) | bits

    def alias(name: str, usual: str, **more: int) -> None:
        entries[name] = {"value": key_of(usual)} | entries.get(usual, {}) | more

    for rule, names in _RULES.items():
        for name in names.split():
            add(name, "rules", rule)
    for registers, names in _IMPLICIT.items():
        for name in names.split():
            add(name, "implicit", sum(_IMPLICIT_BITS[register] for register in registers.split()))
    for name, used in _STRINGS.items():
        add(name, "rules", STRING | (COMPARES if name in ("cmps", "scas") else 0))
        add(name, "implicit", sum(_IMPLICIT_BITS[register] for register in used.split()))
        for suffix, size in _SUFFIX_BYTES.items():
            alias(name + suffix, name, size=size)
    for stem, rules in (("j", BRANCH | RELATIVE), ("set", 0), ("cmov", 0), ("cmp{}xadd", 0)):
        spell = (stem if "{}" in stem else stem + "{}").format
        for usual, *others in (condition.split("/") for condition in _CONDITIONS.split()):
            for condition in (usual, *others):
                alias(spell(condition), spell(usual), rules=rules, family=key_of(spell("cc")))
    for usual, *others in (names.split("/") for names in _ALIASES.split()):
        for name in others:
            alias(name, usual)
    for stem, mode in [
        ("xstore", "rng"),
        *(("xcrypt", mode) for mode in ("ecb", "cbc", "ctr", "cfb", "ofb")),
    ]:
        for joint in ("", "-", "_"):
            alias(stem + joint + mode, stem if mode == "rng" else stem + mode)
    for name in _WITH_SIZE_LETTER.split():
        alias(f"{name}w", name)
    for usual in ("call", "jmp", "ret"):
        for name in (f"l{usual}", f"{usual}f"):
            alias(name, usual, rules=entries[usual]["rules"] | FAR | SIZED_BY_NAME * (usual == "ret"))
    for name in _WITH_OPTIONAL_SIZE.split():
        for suffix, size in {"w": 2, "d": 4, "l": 4, "q": 8, "64": 8}.items():
            alias(name + suffix, name, size=size)
    for stem, predicates, types in _PREDICATES:
        for number, spellings in enumerate(predicates.split()):
            for name, kind in ((name, kind) for name in spellings.split("/") for kind in types.split()):
                entries[stem + name + kind] = {"value": key_of(stem + kind), "immediate": number + 1}
    for halves, number in _MULTIPLIED_HALVES.items():
        for v in ("", "v"):
            alias(f"{v}pclmul{halves}dq", f"{v}pclmulqdq", immediate=number + 1)
    return entries


def mnemonic_in(text: str) -> str:
    """As the decoder spelled it, or empty if the text has only prefixes."""
    return next((word for word in text.lower().split() if word.lstrip("{") not in _PREFIXES), "")
