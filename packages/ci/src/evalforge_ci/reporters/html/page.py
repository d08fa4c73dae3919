"""Template rendering. Every interpolated value is sanitized and escaped."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from evalforge_ci.reporters.html.cases import build_case_list
from evalforge_ci.reporters.html.checks import build_cards
from evalforge_ci.reporters.html.figures import NumberFormat
from evalforge_ci.reporters.html.slices import Slices
from evalforge_core import Report, __version__
from evalforge_core import reporting as view

_PACKAGE = "evalforge_ci.reporters.html"
_ICONS = {"pass": "✓", "noise": "~", "warn": "!", "fail": "✕", "error": "?"}
_NUMBER = re.compile(r"([-+$]?\d[\d,.]*(?:e[-+]\d+)?%?(?: of \d[\d,]*)?)")


def render_page(report: Report) -> str:
    slices, numbers = Slices(report), NumberFormat(report)
    return render_template(
        "page.html",
        report=report,
        summary=view.summary_of(report),
        cases=build_case_list(report, slices),
        slices=slices,
        cards=build_cards(report, numbers),
        numbers=numbers,
        style=read_asset("report.css"),
        script=read_asset("report.js"),
    )


def render_template(name: str, **context: object) -> str:
    return _get_environment().get_template(name).render(context)


@cache
def _get_environment() -> Environment:
    jinja = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        finalize=lambda value: view.plain(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.globals.update(view=view, icons=_ICONS, version=__version__)
    jinja.filters.update(
        shorten=view.shorten,
        pluralize=view.counted,
        format_count="{:,}".format,
        split_numbers=_NUMBER.split,
        hash_source=_hash_source,
    )
    return jinja


def read_asset(name: str) -> Markup:
    return Markup(files(_PACKAGE).joinpath("templates", name).read_text(encoding="utf-8"))


def _hash_source(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
