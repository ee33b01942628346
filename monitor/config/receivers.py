"""Where alerts go."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from email.utils import parseaddr
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitor.config.broker import Broker, Version
from monitor.config.values import Duration, Names, PositiveDuration, Section, one_or_many
from monitor.config.weekly import WeeklyField
from monitor.records import Alert, Kind, Severity

ReceiverType = Literal[
    "webhook",
    "alertmanager",
    "pagerduty",
    "slack",
    "teams",
    "dingtalk",
    "wecom",
    "feishu",
    "email",
    "mqtt",
]
PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"
FULL_HOST_NAME = re.compile(r"([a-z0-9](-*[a-z0-9])*\.)+[a-z](-*[a-z0-9])*", re.I | re.ASCII)

_HTTP = tuple(kind for kind in get_args(ReceiverType) if kind not in ("email", "mqtt"))
_SCHEMES = {"email": ("smtp", "smtps"), "mqtt": ("mqtt", "mqtts", "ws", "wss")}
_BROKER_KEYS = ("username", "password", "ca_file", "cert_file", "key_file", "version")
_ONLY_FOR = {  # the keys that only some types take
    "routing_key": ("pagerduty",),
    "secret": ("webhook", "dingtalk", "feishu"),
    "headers": _HTTP,
    "report": tuple(t for t in get_args(ReceiverType) if t not in ("alertmanager", "pagerduty")),
    **dict.fromkeys(["username", "password"], ("email", "mqtt")),
    **dict.fromkeys(["sender", "to", "tls", "helo", "oauth"], ("email",)),
    **dict.fromkeys(["topic", "cert_file", "key_file", "version"], ("mqtt",)),
}


def _check_url(url: SecretStr, schemes: Sequence[str] = ("http", "https")) -> SecretStr:
    text = url.get_secret_value().strip()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not text.isprintable() or " " in text:
        starts = " or ".join(f"{scheme}://" for scheme in schemes)
        raise ValueError(f"write a whole URL without spaces, starting with {starts}")
    return SecretStr(text)


def _check_address(text: str) -> str:
    address = parseaddr(text)[1]
    plain = re.fullmatch(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", address, re.ASCII)
    if not plain or not text.isprintable() or text.count("@") > 1:
        raise ValueError("write one address, such as ops@example.org, and several as a list")
    return text


def _check_headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise ValueError("write header names in letters, digits and hyphens")
        if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value.get_secret_value()):
            raise ValueError(f"write the value of {name} as one line of ASCII, without padding")
    return headers


Address = Annotated[str, AfterValidator(_check_address)]


class Endpoint(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    headers: Annotated[dict[str, SecretStr], AfterValidator(_check_headers)] = Field(default={})
    ca_file: Path | None = None  # else the system's authorities
    timeout: PositiveDuration = 15


class Heartbeat(Endpoint):
    url: Annotated[SecretStr, AfterValidator(lambda url: _check_url(url))]
    interval: PositiveDuration = 60


class OAuth(Section):
    """OAuth 2 client credentials, with which an e-mail receiver logs in by XOAUTH2."""

    model_config = ConfigDict(hide_input_in_errors=True)

    token_url: Annotated[SecretStr, AfterValidator(lambda url: _check_url(url, ["https"]))]
    client_id: str = Field(min_length=1)
    client_secret: SecretStr = Field(min_length=1)
    scope: str = "https://outlook.office365.com/.default"


class Receiver(Endpoint):
    type: ReceiverType = "webhook"
    name: str | None = None
    url: SecretStr | None = None
    secret: SecretStr | None = Field(None, min_length=1)  # signs requests
    routing_key: SecretStr | None = Field(None, min_length=1)
    repeat: Duration | None = None  # 0 is never
    report: WeeklyField | None = None
    alerts: bool = True

    username: str | None = None
    password: SecretStr | None = None
    sender: Address | None = Field(None, alias="from")
    to: Annotated[tuple[Address, ...], BeforeValidator(one_or_many)] = ()
    tls: bool = True
    helo: str | None = None  # the name that we greet the mail server with
    oauth: OAuth | None = None
    topic: str = "stationwatch/alerts"
    cert_file: Path | None = None
    key_file: Path | None = None
    version: Version = "5"

    # Limits on what it takes. An empty one limits nothing.
    kinds: Annotated[tuple[Kind, ...], BeforeValidator(one_or_many)] = ()
    severities: Annotated[tuple[Severity, ...], BeforeValidator(one_or_many)] = ()
    groups: Names = ()
    stations: Names = ()
    labels: dict[str, Names] = Field(default={})

    _broker: Broker | None = PrivateAttr(None)

    @field_validator("url")
    @classmethod
    def _url_of_its_type(cls, url: SecretStr, info: ValidationInfo) -> SecretStr:
        return _check_url(url, _SCHEMES.get(info.data.get("type", ""), ("http", "https")))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name is not None and not re.fullmatch(r"(?!heartbeat$)[\w. -]{1,64}", self.name):
            raise ValueError("write name as up to 64 letters, digits or hyphens, not 'heartbeat'")
        for key, types in _ONLY_FOR.items():
            if key in self.model_fields_set and self.type not in types:
                key = Receiver.model_fields[key].alias or key
                raise ValueError(f"remove {key}: it is for {', '.join(types)}, not {self.type}")
        if self.type == "pagerduty" and not self.routing_key:
            raise ValueError("set routing_key to the service's Events API v2 integration key")
        if not self.url and self.type not in ("pagerduty", "mqtt"):
            raise ValueError(f"set url: a receiver of type {self.type} needs one")
        if not (self.alerts or self.report):
            raise ValueError("set report, or it would be sent nothing")
        if self.type == "email":
            self._check_email()
        elif self.type == "mqtt":
            self._check_mqtt()
        if self.secret and self.type == "webhook" and len(self.signing_key) < 24:
            raise ValueError(
                "write secret as whsec_ and at least 24 bytes in base64, "
                "such as from: openssl rand -base64 32"
            )
        if self.type == "alertmanager" and not 0 < self.repeat_seconds <= 300:
            raise ValueError("set repeat to 5m or less: Alertmanager forgets unrefreshed alerts")
        return self

    def _check_email(self) -> None:
        if not (self.sender and self.to):
            raise ValueError("set from and to, such as ops@example.org")
        if "@" in self.address:
            raise ValueError("take the login out of the URL, and set username and password")
        login = [self.username, self.password and self.password.get_secret_value()]
        if self.oauth:
            if self.password or not re.fullmatch(r"[!-~]+", self.username or ""):
                raise ValueError("with oauth, set username to the mailbox, and no password")
        elif any(login) and not all(part and str(part).isascii() for part in login):
            raise ValueError("set both username and password, in ASCII")
        if self.helo is not None and not FULL_HOST_NAME.fullmatch(self.helo):
            raise ValueError("write helo as a full host name, such as watch.example.org")
        if not self.tls and (self.username or self.address.startswith("smtps")):
            raise ValueError("remove `tls: false`: a login and smtps:// both need TLS")

    def _check_mqtt(self) -> None:
        if not re.fullmatch(r"[^$+#{}][^+#{}]{0,999}", self.topic) or not self.topic.isprintable():
            raise ValueError("write topic as plain levels, such as stationwatch/alerts")
        given = {key: getattr(self, key) for key in _BROKER_KEYS if key in self.model_fields_set}
        if given and not self.url:
            raise ValueError(f"set url, or remove {', '.join(given)} to use the broker of `mqtt`")
        if self.url:
            try:
                self._broker = Broker(url=self.address, **given)
            except ValidationError as error:
                raise ValueError(error.errors()[0]["ctx"]["error"]) from None

    def on(self, broker: Broker) -> Self:
        """With that broker in place of none."""
        receiver = self.model_copy()
        if not self.url:
            receiver._broker = broker
        return receiver

    @property
    def broker(self) -> Broker:
        assert self._broker, "the config gives its own to a receiver that has no url"
        return self._broker

    @property
    def topics(self) -> tuple[str, ...]:
        """For alerts and for reports."""
        return (self.topic, f"{self.topic}/report") if self.type == "mqtt" else ()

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
        return _digest(self.type, self.address, key, *self.to, *self.topics)

    def takes(self, alert: Alert) -> bool:
        severities = self.severities or (("critical",) if self.type == "pagerduty" else ())
        if not (
            self.alerts and _fits(alert.kind, self.kinds) and _fits(alert.severity, severities)
        ):
            return False
        if alert.kind == "monitor":  # our own trouble leaves every station unwatched
            return True
        stations = alert.members if alert.station is None else (alert.station,)
        return (
            any(_fits(group, self.groups) for group in (alert.group, *alert.groups))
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
    else its destination. So a name outlasts reordering and, where it can, a new secret.

    Each address of an e-mail receiver becomes a receiver, so that a full mailbox stops no other.
    """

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
    named = {}
    for name, receiver in zip(chosen, receivers, strict=True):
        if len(receiver.to) < 2:
            named[name] = receiver
            continue
        for address in receiver.to:
            named[f"{name}-{_digest(address)[:6]}"] = receiver.model_copy(update={"to": (address,)})
    return named


def _check_names(receivers: tuple[Receiver, ...]) -> tuple[Receiver, ...]:
    by_name(receivers)
    return receivers


Receivers = Annotated[tuple[Receiver, ...], AfterValidator(_check_names)]
