"""Messages for chat services. The more alerts wait, the less is said of each; all are named."""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

import httpx

from monitor.config.receivers import Receiver
from monitor.notify.events import sign
from monitor.notify.notice import Notice, ReportNotice, describe, one_line
from monitor.notify.transport import Answer, Failure, Request, check_status, encode

_IN_FULL = 10  # up to so many waiting alerts are told in full, in several messages if need be
HEADING = "[Stationwatch]"  # also serves robots that insist on a keyword


@dataclass(frozen=True, slots=True)
class Chat:
    wrap: Callable[[Receiver, str, float], Request]
    max_bytes: int  # of the whole body, so that escaping counts

    def alerts(
        self, _name: str, receiver: Receiver, notices: Sequence[Notice], now: float
    ) -> tuple[Request, int]:
        def size(text: str) -> int:
            return len(self.wrap(receiver, text, now).body or b"")

        word = in_full
        if len(notices) > _IN_FULL:
            word = _brief if size(_brief(notices)) <= self.max_bytes else _names
        counts = range(1, len(notices) + 1)
        count = bisect_right(counts, self.max_bytes, key=lambda n: size(word(notices[:n]))) or 1
        return self._cut_to_fit(receiver, word(notices[:count]), now), count

    def report(self, _name: str, receiver: Receiver, notice: ReportNotice, now: float) -> Request:
        return self._cut_to_fit(receiver, f"{HEADING} {notice.title}\n{notice.text}", now)

    def _cut_to_fit(self, receiver: Receiver, text: str, now: float) -> Request:
        while len((request := self.wrap(receiver, text, now)).body or b"") > self.max_bytes:
            text = text[: len(text) * 9 // 10] + "…"
        return request


def in_full(notices: Sequence[Notice]) -> str:
    blocks = ([f"{HEADING} {n.title}", n.summary, n.link, *n.details()] for n in notices)
    return "\n\n".join("\n".join(filter(None, block)) for block in blocks)


def _brief(notices: Sequence[Notice]) -> str:
    lines = [f"{HEADING} {len(notices)} alerts"]
    for notice in notices:
        cause = [one_line(describe(cause, notice.alert.kind)) for cause in notice.alert.causes[:1]]
        lines += [" | ".join([notice.title, notice.summary, *cause]), notice.link]
    return "\n".join(filter(None, lines))


def _names(notices: Sequence[Notice]) -> str:
    lines = [f"{HEADING} {len(notices)} alerts", notices[0].external_url]
    for state, run in groupby(notices, lambda notice: notice.state):
        names = (notice.subject if notice.alert.station else notice.summary for notice in run)
        lines.append(f"{state}: {', '.join(names)}")
    return "\n".join(filter(None, lines))


def slack(receiver: Receiver, text: str, _now: float) -> Request:
    body = {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
    return Request(receiver.address, encode(body))


def teams(receiver: Receiver, text: str, _now: float) -> Request:
    blocks = []
    for line in filter(None, text.split("\n")):
        # Unlike a TextBlock, a TextRun is never read as Markdown.
        run: dict[str, object] = {"type": "TextRun", "text": line}
        if line.startswith(HEADING):
            run["weight"] = "Bolder"
        elif link := re.fullmatch(r"(?:runbook: )?(https?://\S+)", line):
            run["selectAction"] = {"type": "Action.OpenUrl", "url": link[1]}
        blocks.append({"type": "RichTextBlock", "inlines": [run]})
    card = {"type": "AdaptiveCard", "version": "1.2", "body": blocks}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return Request(receiver.address, encode({"type": "message", "attachments": [attachment]}))


def wecom(receiver: Receiver, text: str, _now: float) -> Request:
    return Request(receiver.address, encode({"msgtype": "text", "text": {"content": _inert(text)}}))


def dingtalk(receiver: Receiver, text: str, now: float) -> Request:
    url = httpx.URL(receiver.address)
    if receiver.secret:
        secret, stamp = receiver.secret.get_secret_value(), int(now * 1000)
        signature = sign(secret.encode(), f"{stamp}\n{secret}".encode())
        url = url.copy_merge_params({"timestamp": stamp, "sign": signature})
    return Request(str(url), wecom(receiver, text, now).body)


def feishu(receiver: Receiver, text: str, now: float) -> Request:
    body = {"msg_type": "text", "content": {"text": _inert(text)}}
    if receiver.secret:
        key = f"{int(now)}\n{receiver.secret.get_secret_value()}"
        body |= {"timestamp": str(int(now)), "sign": sign(key.encode(), b"")}
    return Request(receiver.address, encode(body))


def _inert(text: str) -> str:
    """These services read `<at …>`, `<@…>` and `<a …>` even in plain text, and have no escape."""
    return re.sub(r"<(?=[A-Za-z@/])", "＜", text)


@dataclass(frozen=True, slots=True)
class Codes:
    """Checks the answer of a service that reports failure in the body, even under HTTP 200."""

    field: str
    too_fast: Collection[int]
    bad_settings: Collection[int]

    def __call__(self, answer: Answer) -> None:
        try:
            code = int(json.loads(answer.body)[self.field])
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            check_status(answer)
            raise Failure(f"the answer holds no {self.field}: check the url") from None
        text = f"{self.field} {code}"
        if code in self.too_fast:
            raise Failure(f"{text}: over the rate limit", retry_after=answer.retry_after)
        if code in self.bad_settings:
            raise Failure(
                f"{text}: check the url, the secret, that the robot is enabled, and its keyword"
                " and address list"
            )
        if code < 0:
            raise Failure(f"{text}: the service is busy")
        if code and answer.status in (200, 400):
            text += ": look this code up in the service's manual"
            raise Failure(text, "message", answer.retry_after)
        check_status(answer)
