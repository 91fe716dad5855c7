"""Debian's programs, each with real work to do in a folder that `prepare` fills."""

import os
import random
import subprocess
from pathlib import Path

SEARCH_PATH = "/usr/bin:/usr/sbin"
NGINX_PORT = 18473

# Each is split as a shell would, and has the file `text` for standard input.
_COREUTILS = """
    b2sum text | base32 text | base64 text | basename a/b.c .c | cat -n text missing | chgrp -v {gid} text
    chmod -R u+w tree | chown {uid} text | cksum text | comm sorted sorted | cp -a tree copy | csplit text 5
    cut -c2-9 text | date -d yesterday | dd if=text of=blocks bs=1k | df -h . | dirname a/b | du -sh tree
    echo a | env A=1 printenv A | expand text | expr 2 + 3 | factor 1234567890123 | fmt text | fold -w20 text
    groups | head -n3 text | id | install -m600 text installed | join sorted sorted | ln -sf text link
    ls -lR tree | md5sum text | mkdir -p a/b/c | mkfifo fifo | mktemp -p . | mv text moved | nice sleep 0
    nl text | nproc | numfmt --to=si 123456 | od -x text | paste text text | pr text | printf %5s a
    readlink -f text | realpath text | rm -r tree | rmdir tree | seq 1000 | sha256sum text | shred -u text
    shuf text | sleep 0.01 | sort --parallel=2 -S100k -T. text | split -l500 text | stat text | sync text
    tac text | tail -n3 text | tee teed | timeout 0.2 sleep 5 | touch -d 2020-01-01 teed | tr a-z A-Z
    truncate -s1M teed | uname -a | uniq -c sorted | wc text | whoami
"""
_OTHERS = [
    "tar czf tree.tgz tree",
    "gzip -k text",
    "bzip2 -k text",
    "xz -T2 --block-size=16k -k text",
    "zstd -T2 -q text",
    "git -c user.name=a -c user.email=a@localhost -C repository commit -qam change",
    'python3 -c "{python}"',
    "sqlite3 data.db 'create table t(a); insert into t values(1); select * from t; vacuum'",
    "nginx -p . -e stderr -c nginx.conf",
    "djpeg -outfile out.ppm image.jpg",
    "cjpeg -outfile out.jpg image.ppm",
    "xmllint --format page.xml",
    "grep -rP 'a.*b' tree",
    "sed -i s/a/b/ sorted",
    "mawk '{{ n += NF }} END {{ print n }}' text",
    "find tree -name '1*' -exec wc -c {{}} +",
    "xargs -n3000 -P2 echo",
    "diff -u text sorted",
    "cmp text sorted",
    "dash -c 'for i in 1 2; do echo $i | cat; done; trap : USR1; kill -USR1 $$'",
    "bash -c 'x=$(echo a); read y < text; sleep 0.01 & wait; echo ~root $x'",
    "perl -MPOSIX -e 'eval {{ die }}; fork or exit; wait; print strftime(q(%c), localtime)'",
    "lua5.4 -e 'print(pcall(error), coroutine.wrap(function() return io.open([[text]]):read() end)())'",
    "make -j2 -s",
    "iconv -f UTF-8 -t EUC-JP text",
    "getent passwd root",
    "ps -o pid,user,cmd",
    "readelf -h /usr/bin/cat",
    "ldconfig -p",
    "curl -s file:///dev/null",
    "openssl dgst -sha256 text",
]
_PYTHON = (
    "import asyncio, ctypes, json, os, sqlite3, subprocess, threading;"
    "t = threading.Thread(target=os.getcwd); t.start(); t.join(); asyncio.run(asyncio.sleep(0.01));"
    "sqlite3.connect('p.db').execute('create table t(a)'); ctypes.CDLL(None).getppid();"
    "print(json.dumps(subprocess.run(['echo', 'a'], capture_output=True).returncode))"
)
_NGINX = f"""
daemon off; pid nginx.pid; worker_processes 2; events {{}}
http {{
    access_log access.log; sendfile on; gzip on;
    client_body_temp_path spool; proxy_temp_path spool; fastcgi_temp_path spool;
    uwsgi_temp_path spool; scgi_temp_path spool;
    server {{ listen 127.0.0.1:{NGINX_PORT}; root .; }}
}}
"""


def commands() -> list[str]:
    simple = [each.strip() for line in _COREUTILS.strip().splitlines() for each in line.split("|")]
    return [each.format(uid=os.getuid(), gid=os.getgid(), python=_PYTHON) for each in [*simple, *_OTHERS]]


def prepare(folder: Path) -> None:
    chance = random.Random(1)
    lines = [" ".join("".join(chance.choices("abcdefgh", k=6)) for _ in range(8)) + "\n" for _ in range(4000)]
    files = {
        "text": "".join(lines),
        "sorted": "".join(sorted(lines)),
        "page.xml": "<a><b c='d'>e</b></a>",
        "Makefile": "all: one two\none two:\n\techo $@\n",
        "nginx.conf": _NGINX,
        "repository/file": "first\n",
        **{f"tree/{number}": line for number, line in enumerate(lines[:20])},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    (folder / "image.ppm").write_bytes(b"P6 400 400 255\n" + chance.randbytes(400 * 400 * 3))
    for command in (
        "cjpeg -outfile image.jpg image.ppm",
        "git init -q repository",
        "git -C repository add file",
    ):
        subprocess.run(command.split(), cwd=folder, check=True)
