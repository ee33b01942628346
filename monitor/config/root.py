"""The whole config."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from monitor.config.broker import Broker
from monitor.config.cluster import Cluster, check_database
from monitor.config.detection import Detection
from monitor.config.folder import Folder, Source
from monitor.config.groups import Group, Preset, detection_keys, overlay, preset_settings
from monitor.config.http import Http
from monitor.config.inputs import DEFAULT_INPUTS, Input
from monitor.config.layout import GroupFinder, Layout
from monitor.config.receivers import Heartbeat, Receivers
from monitor.config.values import Name, Names, PositiveDuration, Section, unless
from monitor.records import UserError

StationTable = dict[str, dict[str, str]]

_MOST_SHARDS = 64
_LONGEST_INDEXED = 600  # characters, of up to four bytes


class Bounds(Section):
    payload_bytes: int = Field(262_144, gt=0)
    table_bytes: int = Field(268_435_456, gt=0)  # of one that is dropped in a folder or posted
    nesting: int = Field(16, gt=0, le=100)
    name_length: int = Field(200, gt=0)
    stations: int = Field(100_000, gt=0)
    channels: int = Field(200, gt=0)


class Shard(Section):
    index: int = Field(0, ge=0)
    count: int = Field(1, ge=1)
    context_only: Names = ()  # stations that another shard watches, and this one takes context from

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if self.index >= self.count:
            raise ValueError("`index` counts from 0, so it must be less than `count`")
        return self


class Log(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["logfmt", "json"] = "logfmt"


class Config(Detection):
    mqtt: Broker = Broker()
    sources: tuple[Source, ...] = Field(DEFAULT_INPUTS, alias="inputs")
    timezone: ZoneInfo = ZoneInfo("UTC")
    groups: dict[Name, Group] = {}
    station_table: Path | None = None
    state_dir: Path = Path("state")
    database: SecretStr | None = None
    cluster: Cluster = Cluster()
    stated_retention: Annotated[PositiveDuration | None, unless("auto")] = Field(
        None, alias="retention"
    )
    bounds: Bounds = Bounds()
    shard: Shard = Shard()
    http: Http = Http()
    log: Log = Log()
    notify: Receivers = ()
    heartbeat: Heartbeat | None = None

    _database_is_a_url = field_validator("database")(check_database)

    @field_validator("timezone", mode="wrap")
    @classmethod
    def _zone_is_no_folder(cls, name: Any, validate: Callable[[Any], ZoneInfo]) -> ZoneInfo:
        try:
            return validate(name)
        except OSError:  # for `Europe`, before pydantic 2.14
            raise ValueError("write a time zone name such as UTC or Europe/Oslo") from None

    @property
    def retention(self) -> float:
        """For how many seconds history and closed alerts are kept."""
        return self.stated_retention or 90 * 86400.0

    def retention_at(self, step: float) -> float:
        """The same for a station's history. With long steps, last year's season is small enough."""
        return self.stated_retention or (400 * 86400.0 if step >= 900 else self.retention)

    @field_validator("notify")
    @classmethod
    def _our_broker_by_default(cls, receivers: Receivers, info: ValidationInfo) -> Receivers:
        broker = info.data.get("mqtt")  # absent if it has a mistake of its own
        return tuple(receiver.on(broker) for receiver in receivers) if broker else receivers

    @model_validator(mode="before")
    @classmethod
    def _complete_groups(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("groups"), dict):
            return data
        # Checked alone first, so that a mistake up here is not reported for every group too.
        Detection.model_validate(common := detection_keys(data))
        groups = {}
        for name, group in data["groups"].items():
            preset = group.get("preset") if isinstance(group, dict) else None
            base = (
                overlay(common, preset_settings(preset)) if preset in get_args(Preset) else common
            )
            groups[name] = overlay(base, group)
        return {**data, "groups": groups}

    @model_validator(mode="after")
    def _groups_can_work(self) -> Self:
        if not self.sources:
            raise ValueError("inputs: list at least one topic or folder, or leave the key out")
        places = [path.resolve() for path in (self.state_dir, *(f.folder for f in self.folders))]
        if len(set(places)) < len(places):
            raise ValueError("inputs: list each folder once, and keep it apart from `state_dir`")
        takes_all = None
        for name, group in self.groups.items():
            if not group.stations and not self.station_table:
                raise ValueError(f'groups.{name}.stations: list its stations, such as ["L*"]')
            if takes_all and group.stations:
                raise ValueError(
                    f"groups.{name}: no station can join, as `{takes_all}` takes them all first;"
                    " move it above that group"
                )
            takes_all = takes_all or (name if "*" in group.stations else None)
        if self.model.scope != "station" and not self.groups:
            raise ValueError('model.scope: pooling needs a group: groups: {all: {stations: "*"}}')
        return self

    @model_validator(mode="after")
    def _cluster_can_work(self) -> Self:
        if self.database is None:
            return self
        if self.shard.index or self.shard.context_only:
            raise ValueError(
                "shard: with `database`, nodes share out the shards; keep only `count`"
            )
        if self.shard.count > _MOST_SHARDS:
            raise ValueError(f"shard.count: a cluster has at most {_MOST_SHARDS}")
        if self.bounds.name_length > _LONGEST_INDEXED:
            raise ValueError(f"bounds.name_length: PostgreSQL can index at most {_LONGEST_INDEXED}")
        return self

    @property
    def inputs(self) -> tuple[Input, ...]:
        """What decodes a message. With no topic, the defaults serve captures and posted ones."""
        return tuple(each for each in self.sources if isinstance(each, Input)) or DEFAULT_INPUTS

    @property
    def folders(self) -> tuple[Folder, ...]:
        return tuple(each for each in self.sources if isinstance(each, Folder))

    @property
    def filters(self) -> list[str]:
        """What to subscribe to. If that is nothing, no broker is contacted."""
        return [each.filter for each in self.sources if isinstance(each, Input)]

    def with_table(self, table: StationTable) -> Self:
        """With a station table, whose `group` cells may differ in case but must name a group."""
        groups = {name.casefold(): name for name in self.groups}
        config = self.model_copy()
        config.__dict__["table"] = dict(table)
        for cached in ("_group_of", "layout"):
            config.__dict__.pop(cached, None)
        for station, facts in table.items():
            if self.groups and (group := facts.get("group")) and group not in self.groups:
                if group.casefold() not in groups:
                    raise UserError(
                        f"{self.station_table}: {station} is in the group {group!r}, which the"
                        f" config lacks; write one of {', '.join(self.groups)}, or add the group"
                    )
                config.table[station] = facts | {"group": groups[group.casefold()]}
        return config

    @cached_property
    def table(self) -> StationTable:
        """Empty until `with_table` gives it."""
        return {}

    def info_for(self, station: str) -> dict[str, str]:
        """The station's row in the station table."""
        return self.table.get(station, {})

    @property
    def table_columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.table.values() for column in row))

    def group_of(self, station: str) -> str | None:
        return self._group_of(station)

    @cached_property
    def _group_of(self) -> GroupFinder:
        return GroupFinder(self._patterns(), self._listed())

    def _patterns(self) -> dict[str, tuple[str, ...]]:
        return {name: group.stations for name, group in self.groups.items()}

    def _listed(self) -> dict[str, str]:
        rows = self.table.items()
        return {station: row["group"] for station, row in rows if row.get("group") in self.groups}

    @property
    def lenders(self) -> set[str]:
        """The stations that others take context from."""
        everyone = (self, *self.groups.values())
        return {station for settings in everyone for station, _ in settings.borrowed.values()}

    def settings_for(self, station: str) -> Detection:
        name = self.group_of(station)
        return self if name is None else self.groups[name]

    def watches(self, station: str) -> bool:
        shard = self.shard
        return station not in shard.context_only and (
            shard.count == 1 or self.layout.shard_of(station) == shard.index
        )

    @cached_property
    def layout(self) -> Layout:
        return self.own_layout()

    def own_layout(self) -> Layout:
        whole = [name for name, g in self.groups.items() if g.peers or g.model.scope != "station"]
        if self.shard.count == 1 or not whole:
            return Layout(self.shard.count)
        patterns, listed = self._patterns().items(), sorted(self._listed().items())
        return Layout(self.shard.count, tuple(whole), tuple(patterns), tuple(listed))

    def as_shard(self, layout: Layout, index: int) -> Self:
        """For one shard of a layout, which need not be this config's own."""
        config = self.model_copy(update={"shard": Shard(index=index, count=layout.count)})
        config.__dict__["layout"] = layout
        return config
