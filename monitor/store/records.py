"""The stored records, which are MessagePack maps. A change to one needs a migration.

A `Raw` field holds the working state of one part of the engine, as a map by field name. The store
does not look inside. `tests/store` opens a sample of each format, and fails if any part is lost.
"""

from msgspec import Raw, Struct

from monitor.records import Action, Alert, Sample


class Record(Struct, forbid_unknown_fields=True):
    pass


class StationRecord(Record):
    name: str
    stream: Raw
    alerts: Raw
    training: Raw
    rules: Raw  # a map by the rule's name
    rows: int  # steps closed so far
    channels: tuple[str, ...] = ()
    unjudged: bytes = b""  # the newest of those steps, which wait for a model: a table of float64
    last_score: tuple[float, float, float] | None = None
    judged: bytes = b""  # the steps before those: what the history lacks, and the model reads
    residuals: bytes = b""  # of its own model; a cache that makes a start faster
    unstored: int = 0  # how many of the judged steps the history lacks


class GroupRecord(Record):
    alerts: Raw
    training: Raw
    rules: Raw


class CheckpointRecord(Record):
    """The newest checkpoint that is whole."""

    generation: int
    journal: int  # the last journal row that it includes
    history: int  # the last block of history that belongs to it
    fleet: Raw
    groups: dict[str, GroupRecord]


# The journal holds the inputs since that checkpoint.


class Batch(Record, tag="batch"):
    """One turn of the daemon's loop."""

    now: float
    listened: float
    samples: list[Sample]


class Fitted(Record, tag="fitted"):
    key: str
    failure: str | None = None  # else the model is in its own table


class Acted(Record, tag="acted"):
    action: Action
    alert: Alert | None = None


class Undone(Record, tag="undone"):
    action: Action
    now: float


Entry = Batch | Fitted | Acted | Undone
