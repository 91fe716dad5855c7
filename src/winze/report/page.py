"""The one HTML page: offline, light or dark, with every value escaped. Each view extends page.html."""

import base64
import hashlib
from collections.abc import Iterator
from pathlib import Path

import jinja2

from winze import __version__
from winze.report.terminal import printable

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> Iterator[str]:
    """The page in pieces, so that a long one needs no memory."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["printable"] = printable
    script = (_TEMPLATES / "page.js").read_text()
    # The page's policy lets this one script run, and nothing load.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).generate(
        values, version=__version__, script=script, digest=digest
    )
