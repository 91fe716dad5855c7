import random

import pytest
from diffing import COHORTS, cohort, diff, save


def kept(tmp_path, cohorts):
    return diff("pass", "filter-same-effects", save(tmp_path / "in", cohorts)).lines


@pytest.mark.parametrize(
    "row",
    [
        "83c0f8 | add eax, -8 | ADD eax, 0xfffffff8 | add eax,0FFFFFFF8h | add eax, 4294967288",
        "6a80 | push -0x80 | push 0xFFFFFFFFFFFFFF80",
        "ebf0 | jmp -0x10 | jmp 0xfffffffffffffff2 | jmp short 0FFFFFFFFFFFFFFF2h",
        "8b0408 | mov eax, [rax+rcx] | mov eax, dword ptr [rax+rcx*1+0x0] | MOV EAX,[RAX + RCX*0x1]",
        "8b40f8 | mov eax, [rax-8] | mov eax, ds:[rax + -0x8] | mov eax, [rax+riz*2+0xfffffffffffffff8]",
        "6690 | nop | xchg ax,ax | data16 nop",
        "0f1f00 | nop dword ptr [rax] | nop [rax], eax",
        "4891 | xchg rcx, rax | xchg rax, rcx",
        "dec1 | faddp | faddp st(1) | faddp st1, st0 | faddp st(1),st",
        "d8c1 | fadd st(1) | fadd st,st(1)",
        "f348ab | rep stosq | rep stos QWORD PTR es:[rdi],rax | rep stosq [rdi]",
        "f20fc2c101 | cmpltsd xmm0, xmm1 | cmpsd xmm0, xmm1, 0x01",
        "6bc005 | imul eax,5 | imul eax, eax, 5",
        "f3c3 | ret | repz ret | RETN",
        "ff18 | lcall [rax] | call far [rax] | call FWORD PTR [rax] | CALLF fword ptr [rax]",
        "62f17c9958c1 | vaddps zmm0 {k1} {z}, zmm0, zmm1, {rn-sae} | vaddps zmm0{k1}{z}{rne-sae},zmm0,zmm1",
        "62f17c585800 | vaddps zmm0, zmm0, dword ptr [rax]{1to16} | vaddps zmm0,zmm0,DWORD BCST [rax]",
    ],
)
def test_spellings_are_no_difference(row, tmp_path):
    assert not kept(tmp_path, [cohort(*row.split(" | "))])


@pytest.mark.parametrize(
    "row",
    [
        "4883c0f8 | add rax, -8 | add rax, 0xf8",
        "4883c0f8 | add rax, -8 | add rax, 0xfffffff8",
        "b001 | mov al, 1 | mov al, 0x101",
        "7405 | je 7 | je 9",
        "7405 | je 7 | jne 7",
        "8b0410 | mov eax, [rax+rdx] | mov eax, [rbx+rcx]",
        "8b0448 | mov eax, [rax+rcx*2] | mov eax, [rcx+rax*2]",
        "8b00 | mov eax, [rax] | mov eax, [eax]",
        "8b00 | mov eax, [rax] | mov eax, rax",
        "648b00 | mov eax, fs:[rax] | mov eax, [rax]",
        "ff00 | inc [rax] | inc dword ptr [rax] | inc word ptr [rax]",
        "f0ff00 | lock inc dword ptr [rax] | inc dword ptr [rax]",
        "f3a6 | repe cmpsb | repne cmpsb",
        "f3aa | rep stosb | rep stosb byte ptr [rbx], al",
        "f3aa | rep stosb | stosb",
        "dcc1 | fadd st(1), st | fadd st, st(1)",
        "d1e0 | shl eax | shl eax, 2",
        "87c0 | xchg eax, eax | nop",
        "29c8 | sub eax, ecx | sub ecx, eax",
        "f20fc2c101 | cmpltsd xmm0, xmm1 | cmpsd xmm0, xmm1, 2",
        "62f17c0958c1 | vaddps xmm0 {k1}, xmm0, xmm1 | vaddps xmm0 {k2}, xmm0, xmm1",
        "90 |  | ",
    ],
)
def test_another_meaning_is_kept(row, tmp_path):
    assert kept(tmp_path, [cohort(*row.split(" | "))])


def test_any_text_can_be_read(tmp_path):
    """Equal texts are the same, and the reader stays inside its arrays."""
    chance = random.Random(1)
    words = [
        *"[]{}()+-*:,# \n\0é",
        "st",
        "0x",
        "1",
        "h",
        "rax",
        "fs",
        "far",
        "k1",
        "rip",
        "1to8",
        "byte",
        "st(",
        ", 1",
    ]
    heads = [
        "imul",
        "jmp",
        "fadd",
        "movsd",
        "xchg",
        "nop",
        "vgatherdps",
        "shl",
        "cmpltps",
        "mov",
        "v4fmaddps",
    ]
    cohorts = []
    for _ in range(3000):
        text = f"{chance.choice(heads)} {''.join(chance.choices(words, k=chance.randrange(40)))}"
        cohorts.append(cohort(chance.randbytes(chance.randrange(1, 20)).hex(), text, text))
    assert not kept(tmp_path, cohorts)


def test_groups_fold_a_prefix_and_rank_branches_first(tmp_path):
    cohorts = [
        cohort("2e0fa2", "cpuid", None),
        cohort("0fa2", "cpuid", None),
        *(
            cohort(f"f0{byte}", None, f"lock {name}")
            for byte, name in [("f4", "hlt"), ("f5", "cmc"), ("f8", "clc")]
        ),
        cohort("7405", "je 7", "jne 7"),
        cohort("90", "nop", "NOP"),
        cohort("06", None, None),
    ]
    groups = diff("groups", save(tmp_path / "in", cohorts), "--json").json
    assert [(g["kind"], g["example"], g["count"], g["flow"]) for g in groups] == [
        ("operands", "7405", 1, True),
        ("validity", "f0f4", 3, False),
        ("validity", "0fa2", 2, False),
    ]
    assert groups[1]["answers"] == {"d0": "fail", "d1": "2 lock hlt"}
    assert groups[1]["instructions"] == ["clc", "cmc", "hlt"]


def test_groups_count_every_disagreement_once():
    groups = diff("groups", COHORTS, "--json").json
    undecided = diff("pass", "filter-same-effects", COHORTS).lines
    accepted = [each for each in undecided if any(o["status"]["value"] == 1 for o in each["outputs"])]
    assert sum(group["count"] for group in groups) == len(accepted)
    assert len(diff("groups", COHORTS).out.splitlines()) == len(groups) + 1


def test_a_decoders_words_stay_text(tmp_path):
    hostile = cohort("90", "<script>alert(1)</script>\x1b[2J", "nop")
    hostile["outputs"][0]["worker_so"] = '"><img src=x>.so'
    source = save(tmp_path / "in", [hostile | {"input": "<b>"}])
    page = diff("table", source).out
    assert "&lt;script&gt;alert(1)" in page
    assert not any(raw in page for raw in ("<script>alert", "<img", "<b>", "\x1b", "://"))
    assert "\x1b" not in diff("groups", source).out


@pytest.mark.parametrize(("limit", "rows"), [((), 400), (("-l", 7), 7), (("-l", 0), 0), (("-l", 999), 400)])
def test_the_table_has_as_many_rows_as_asked(limit, rows):
    assert diff("table", *limit, COHORTS).out.count("<tr><td>") == rows


def test_the_table_marks_camps_only_where_they_differ(tmp_path):
    page = diff(
        "table", save(tmp_path / "in", [cohort("90", "nop", "NOP", "nop"), cohort("91", "a", "b", "A")])
    ).out
    _, same, different = page.split("<tr><td>")
    assert "data-camp" not in same
    assert [part[0] for part in different.split('data-camp="')[1:]] == ["a", "b", "a"]
