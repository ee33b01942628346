"""Where alerts go."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from monitor.config.values import Duration, Names, PositiveDuration, Section, one_or_many
from monitor.records import Alert, Kind, Severity

ReceiverType = Literal[
    "webhook", "alertmanager", "pagerduty", "slack", "teams", "dingtalk", "wecom", "feishu"
]
PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"


def _check_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not text.isprintable() or " " in text:
        raise ValueError("write a whole URL without spaces, starting with http:// or https://")
    return SecretStr(text)


def _check_headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise ValueError("write header names in letters, digits and hyphens")
        if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value.get_secret_value()):
            raise ValueError(f"write the value of {name} as one line of ASCII, without padding")
    return headers


SecretUrl = Annotated[SecretStr, AfterValidator(_check_url)]


class Endpoint(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    headers: Annotated[dict[str, SecretStr], AfterValidator(_check_headers)] = Field(default={})
    ca_file: Path | None = None  # else the system's authorities
    timeout: PositiveDuration = 15


class Heartbeat(Endpoint):
    url: SecretUrl
    interval: PositiveDuration = 60


class Receiver(Endpoint):
    type: ReceiverType = "webhook"
    name: str | None = None
    url: SecretUrl | None = None
    secret: SecretStr | None = Field(None, min_length=1)  # signs requests
    routing_key: SecretStr | None = Field(None, min_length=1)
    repeat: Duration | None = None  # 0 is never

    # Limits on what it takes. An empty one limits nothing.
    kinds: Annotated[tuple[Kind, ...], BeforeValidator(one_or_many)] = ()
    severities: Annotated[tuple[Severity, ...], BeforeValidator(one_or_many)] = ()
    groups: Names = ()
    stations: Names = ()
    labels: dict[str, Names] = Field(default={})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name is not None and not re.fullmatch(r"(?!heartbeat$)[\w. -]{1,64}", self.name):
            raise ValueError("write name as up to 64 letters, digits or hyphens, not 'heartbeat'")
        if self.type == "pagerduty":
            if not self.routing_key:
                raise ValueError("set routing_key to the service's Events API v2 integration key")
        elif self.routing_key:
            raise ValueError("remove routing_key: only pagerduty takes one")
        elif not self.url:
            raise ValueError(f"set url: a {self.type} receiver needs one")
        if self.secret and self.type not in ("webhook", "dingtalk", "feishu"):
            raise ValueError("remove secret: only webhook, dingtalk and feishu sign requests")
        if self.secret and self.type == "webhook" and len(self.signing_key) < 24:
            raise ValueError(
                "write secret as whsec_ and at least 24 bytes in base64, "
                "such as from: openssl rand -base64 32"
            )
        if self.type == "alertmanager" and not 0 < self.repeat_seconds <= 300:
            raise ValueError("set repeat to 5m or less: Alertmanager forgets unrefreshed alerts")
        return self

    @property
    def address(self) -> str:
        """The URL in the clear."""
        return self.url.get_secret_value() if self.url else PAGERDUTY_URL

    @property
    def signing_key(self) -> bytes:
        """Of a Standard Webhooks secret; empty if there is none or it is malformed."""
        text = self.secret.get_secret_value().removeprefix("whsec_") if self.secret else ""
        try:
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            return b""

    @property
    def repeat_seconds(self) -> float:
        if self.repeat is not None:
            return self.repeat
        return 60 if self.type == "alertmanager" else 4 * 3600

    @property
    def fingerprint(self) -> str:
        """Tells destinations apart without revealing them."""
        key = self.routing_key.get_secret_value() if self.routing_key else ""
        return _digest(self.type, self.address, key)

    def takes(self, alert: Alert) -> bool:
        severities = self.severities or (("critical",) if self.type == "pagerduty" else ())
        if not (_fits(alert.kind, self.kinds) and _fits(alert.severity, severities)):
            return False
        if alert.kind == "monitor":  # our own trouble leaves every station unwatched
            return True
        stations = alert.members if alert.station is None else (alert.station,)
        return (
            _fits(alert.group, self.groups)
            and (not self.stations or any(_fits(name, self.stations) for name in stations))
            and all(
                _fits(alert.info.get(label), patterns)
                for label, patterns in self.labels.items()
                # A fleet alert stands for stations whose labels it may not carry.
                if alert.station is not None or label in alert.info
            )
        )


def _fits(value: str | None, patterns: Sequence[str]) -> bool:
    return not patterns or (value is not None and any(fnmatchcase(value, p) for p in patterns))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def by_name(receivers: Sequence[Receiver]) -> dict[str, Receiver]:
    """Names each receiver by the least that sets it apart: its type, else its host and limits,
    else its destination. So a name outlasts reordering and, where it can, a new secret."""

    def candidates(r: Receiver) -> list[str]:
        limits = (r.kinds, r.severities, r.groups, r.stations, sorted(r.labels.items()))
        digests = _digest(urlsplit(r.address).hostname, limits), _digest(r.fingerprint, limits)
        return [r.name] if r.name else [r.type, *(f"{r.type}-{d[:6]}" for d in digests)]

    options = [candidates(receiver) for receiver in receivers]
    uses = Counter(name for names in options for name in names)
    chosen = [next((name for name in names if uses[name] == 1), names[-1]) for names in options]
    for name, count in Counter(chosen).items():
        if count > 1:
            raise ValueError(f"two receivers are both {name}: remove one, or give each a name")
    return dict(zip(chosen, receivers, strict=True))


def _check_names(receivers: tuple[Receiver, ...]) -> tuple[Receiver, ...]:
    by_name(receivers)
    return receivers


Receivers = Annotated[tuple[Receiver, ...], AfterValidator(_check_names)]
