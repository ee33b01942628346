"""Readings that come by HTTP. Each function returns only once they are on disk."""

import time
from pathlib import Path

from monitor.config.folder import TableSettings
from monitor.daemon.service import Daemon
from monitor.files.text import unpacked
from monitor.records import Message, UserError
from monitor.web.models import Stored


def take_table(daemon: Daemon, path: Path, settings: TableSettings, named: bool) -> Stored:
    """`named` says that the sender chose the file's name, which may then name its station."""
    intake, stem = daemon.intake, unpacked(path).stem
    with intake.delivery(daemon.config, daemon.recorder.view.give_way) as delivery:
        try:
            table = delivery.add(path, settings)
            after_file = any(name.partition("/")[0] == stem for name in table.stations)
            if after_file and not (named or settings.station):
                raise UserError("the table names no station: add ?station= or ?station_column=")
        except UserError:
            intake.refused_tables += 1
            raise
        stored, last = intake.store(delivery, table.rejections.total())
    intake.wait_for(last)
    return Stored(rows=stored, repeated=table.rows - stored, left_out=table.left_out)


def take_payload(daemon: Daemon, topic: str, payload: bytes) -> Stored:
    rows, reasons = daemon.call(lambda _: daemon.take_message(Message(topic, payload, time.time())))
    if reasons and not rows:
        raise UserError("; ".join(reasons))
    return Stored(rows=rows, repeated=0, left_out=reasons)
