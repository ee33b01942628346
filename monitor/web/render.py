"""The templates of the page and the reports. Everything put in them is escaped."""

from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from monitor.records import format_duration
from monitor.web import chart, station_charts, text

STATIC = Path(__file__).with_name("static")


@pass_context
def _when(context: Context, moment: datetime | float, seconds: bool = False) -> str:
    return text.when(moment, context["zone"], seconds)


def _inline(name: str) -> Markup:
    return Markup((STATIC / name).read_text(encoding="utf-8"))


_templates = Environment(
    loader=PackageLoader("monitor.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    when=_when, ago=text.ago, number=text.number, quantity=text.quantity, duration=format_duration
)
_templates.tests["old"] = text.is_old
_templates.globals.update(
    channel_chart=station_charts.channel_chart,
    score_chart=station_charts.score_chart,
    key=chart.key,
    inline=_inline,
)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
