"""Templates, and how they word times, numbers and causes. Everything put in them is escaped."""

import time
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from monitor.records import format_duration
from monitor.web import chart, figures
from monitor.web.models import AlertView, CauseView

STATIC = Path(__file__).with_name("static")


@pass_context
def _when(context: Context, moment: datetime | float) -> str:
    seconds = moment.timestamp() if isinstance(moment, datetime) else moment
    local = datetime.fromtimestamp(seconds, context["zone"])
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


def _ago(moment: datetime) -> str:
    seconds = time.time() - moment.timestamp()
    return "just now" if seconds < 5 else f"{format_duration(round(seconds))} ago"


def _number(value: float | None, figures: int = 9) -> str:
    return "–" if value is None or value != value else f"{float(f'{value:.{figures}g}'):,.12g}"


def _measure(cause: CauseView, alert: AlertView) -> str:
    """What a cause's figures are, where they are not the channel's level."""
    for phrase, measure in (("fluctuates by", "fluctuation"), ("changes by", "change per step")):
        if f" {cause.channel} {phrase} " in alert.summary:
            return measure
    return ""


_templates = Environment(
    loader=PackageLoader("monitor.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    when=_when, ago=_ago, number=_number, duration=format_duration, measure=_measure
)
_templates.globals.update(
    channel_chart=figures.channel_chart, score_chart=figures.score_chart, key=chart.key
)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
