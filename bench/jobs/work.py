"""A job for the interpreter: recursion, JSON, regular expressions and a thread."""

import json
import re
import sys
import threading
import zlib
from pathlib import Path


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def work(rounds):
    text = Path("small.json").read_text()
    for _ in range(rounds):
        words = sorted(re.findall(r"[a-z]+", json.dumps(json.loads(text))))
    print(fib(18), zlib.crc32(" ".join(words).encode()), sum(i * i % 7 for i in range(20000 * rounds)))


threading.Thread(target=work, args=(int(sys.argv[1]),)).start()
