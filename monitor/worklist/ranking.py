"""Ranks substations by their excess flow over a period.

    cooling      = heat / (1.163 × volume)
    excess flow  = volume − heat / (1.163 × sound cooling)

Heat and volume are sums over the period. The sound cooling is a setting, or the peers' median.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, inf
from typing import Any, NamedTuple

import numpy as np

from monitor.config.root import Config
from monitor.config.unmatched import lookalike_stations
from monitor.records import UserError, format_time
from monitor.rules.wording import listing
from monitor.worklist.impact import (
    EXCESS_FLOW,
    Impact,
    by_formula,
    impact_text,
    per_year,
    table_numbers,
)
from monitor.worklist.usage import DAY, KWH_PER_M3_KELVIN, LEAST_PEERS, NO_METER, Usage

_COSTLY = 10  # stations whose savings are summed up
_MOST_NOTES = 20
_LEAST_HOURS = 12
_LEAST_MEDIAN, _MOST_COOLING = 2, 120  # K; beyond these, a unit must be wrong
NO_PEERS = "has no peers to be compared with; there must be three, or set `worklist.sound_cooling`"
_UNITS = "has a cooling that is not possible; check the `unit` of its energy and its volume"

# Since, until, and the column for peers.
RankingRequest = tuple[float | None, float | None, str | None]
# What peers share: a group and a cell of the station table, or a group, or only the fleet.
Peers = tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Ranked:
    """A substation's figures, or else the reason why it has none."""

    station: str
    cooling: float | None = None  # K
    sound_cooling: float | None = None
    heat: float | None = None  # kWh a day
    excess_flow: float | None = None  # m³ a day; negative where it cools better than is sound
    impact: Impact | None = None
    days: float = 0.0  # that its readings cover
    reason: str | None = None
    name: str | None = None  # in the station table
    peers: str | None = None  # what they have in common, if that is a cell of the station table

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__slots__}
        impacts = {"impact": self.impact, "impact_per_year": per_year(self.impact)}
        return fields | {name: impact and impact._asdict() for name, impact in impacts.items()}


class Ranking(NamedTuple):
    rows: list[Ranked]  # the most excess flow first, and those without figures last
    notes: list[str]  # why stations have no figures, or none by the config's formula
    first: float | None  # the period that the readings cover
    end: float | None

    @property
    def summary(self) -> str:
        """How many were ranked, and what mending the first ones would save."""
        ranked = [row for row in self.rows if row.excess_flow is not None]
        if not ranked:
            return "No substation could be ranked." if self.rows else "There are no stations yet."
        text = f"{len(ranked):,} of {len(self.rows):,} substations ranked."
        if not (costly := self.costly):
            return f"{text} None uses more water than a sound one."
        savings = [Impact(sum(row.excess_flow or 0 for row in costly), EXCESS_FLOW)]
        impacts = [row.impact for row in costly if row.impact]
        for unit in dict.fromkeys(impact.unit for impact in impacts):
            total = Impact(sum(impact.value for impact in impacts if impact.unit == unit), unit)
            savings.append(per_year(total) or total)
        first = f"first {len(costly)}" if costly[1:] else "first"
        saved = ", or ".join(map(impact_text, savings))
        return f"{text} At a sound cooling, the {first} would save {saved}."

    @property
    def costly(self) -> list[Ranked]:
        return [row for row in self.rows[:_COSTLY] if (row.excess_flow or 0) > 0]

    def to_json(self) -> dict[str, Any]:
        return {
            "since": self.first and format_time(self.first),
            "until": self.end and format_time(self.end),
            "summary": self.summary,
            "notes": self.notes,
            "stations": [row.to_json() for row in self.rows],
        }


class Metered(NamedTuple):
    station: str
    first_day: int  # since 1970
    daily: np.ndarray  # hours, heat and volume
    hours: float
    heat: float
    volume: float
    first: float  # its readings cover so much of the period
    end: float

    @property
    def cooling(self) -> float:
        return self.heat / self.volume / KWH_PER_M3_KELVIN


def check_request(config: Config, since: float, until: float, peers_by: str | None) -> None:
    if since >= until:
        raise UserError("`until` must be after `since`")
    if peers_by and peers_by not in config.table_columns:
        known = listing(config.table_columns) or "none; name a `station_table` in the config"
        raise UserError(f"the station table has no column {peers_by!r}. Its columns: {known}")


def rank(
    usages: Iterable[tuple[str, Usage | str]],
    config: Config,
    since: float = -inf,
    until: float = inf,
    peers_by: str | None = None,
) -> Ranking:
    """Each station comes with its usage, or with the reason why it has none."""
    return rank_metered(over_period(usages, since, until), config, peers_by)


def over_period(
    usages: Iterable[tuple[str, Usage | str]], since: float, until: float
) -> Iterator[tuple[str, Metered | str]]:
    """Reduces each station's usage to the sums that a ranking of this period needs."""
    for name, usage in usages:
        yield name, usage if isinstance(usage, str) else _over_period(name, usage, since, until)


def rank_metered(
    stations: Iterable[tuple[str, Metered | str]], config: Config, peers_by: str | None
) -> Ranking:
    unranked, metered = [], []
    for station, found in stations:
        if isinstance(found, str):
            unranked.append(Ranked(station, reason=found))
        else:
            metered.append(found)
    # Other plant is left out, unless it is all that there is.
    substations = [row for row in unranked if row.reason != NO_METER]
    unranked = substations if substations or metered else unranked
    sound = _sound_coolings(metered, config, peers_by)
    rows = unranked + [_row(one, config, *sound.get(one.station, ())) for one in metered]
    rows.sort(key=lambda row: (row.excess_flow is None, -(row.excess_flow or 0), row.station))
    rows = [replace(row, name=config.info_for(row.station).get("name")) for row in rows]
    first = min((one.first for one in metered), default=None)
    end = max((one.end for one in metered), default=None)
    return Ranking(rows, _notes(rows, config, peers_by), first, end)


def peers_of(station: str, config: Config, column: str | None = None) -> list[Peers]:
    """Whom it is compared with: the first of these sets that is large enough."""
    group = config.group_of(station)
    if group is not None and not config.groups[group].peers:
        return []
    column = column or config.settings_for(station).worklist.peers_by
    cell = config.info_for(station).get(column or "")
    return [(group, cell), (group,), ()] if cell else [(group,), ()]


def _over_period(station: str, usage: Usage, since: float, until: float) -> Metered | str:
    if not usage.metered:
        return "has temperatures, but no channel that means `heat_power` or `flow`"
    first, end = max(float(usage.times[0]), since), min(float(usage.times[-1]), until)
    if first >= end:
        return "has no readings in this period"
    days = np.arange(floor(first / DAY), ceil(end / DAY) + 1)
    daily = np.array(usage.between(np.clip(days * DAY, first, end))[:3])
    hours, heat, volume = daily.sum(axis=1).tolist()
    if hours < _LEAST_HOURS:
        return f"has under {_LEAST_HOURS} hours of readings in this period"
    if not volume:
        return "used heat, but its volume stands still" if heat else "used no heat and no water"
    found = Metered(
        station, int(days[0]), daily.astype(np.float32), hours, heat, volume, first, end
    )
    return found if 0 <= found.cooling < _MOST_COOLING else _UNITS


def _sound_coolings(
    metered: list[Metered], config: Config, peers_by: str | None
) -> dict[str, tuple[float, str | None]]:
    """For each station that has peers: their cooling, and the cell that they share."""
    choices = {one.station: peers_of(one.station, config, peers_by) for one in metered}
    sets: defaultdict[Peers, list[Metered]] = defaultdict(list)
    for one in metered:
        for peers in choices[one.station]:
            sets[peers].append(one)
    found: dict[str, tuple[float, str | None]] = {}
    for peers, members in sorted(sets.items(), key=lambda item: -len(item[0])):
        if len(members) >= LEAST_PEERS and not all(one.station in found for one in members):
            seasons = _seasons(members)
            median = np.median(np.array([one.cooling for one in members]) / seasons)
            cell = peers[1] if len(peers) > 1 else None
            for one, season in zip(members, seasons, strict=True):
                found.setdefault(one.station, (float(median * season), cell))
    return found


def _seasons(peers: list[Metered]) -> np.ndarray:
    """For each station, a factor for how well its peers cool on the days that it has readings.

    A station that only has summer readings is thus compared with their summer. Where all have
    readings for the same days, the factors are equal, and the sound cooling is a plain median.
    """
    first = min(one.first_day for one in peers)
    spans = [
        slice(one.first_day - first, one.first_day - first + one.daily.shape[1]) for one in peers
    ]
    usual = np.median([one.hours for one in peers])
    shares = np.zeros((3, max(span.stop for span in spans)))
    for one, span in zip(peers, spans, strict=True):
        if one.hours >= usual and one.heat:
            shares[:, span] += one.daily / [[one.hours], [one.heat], [one.volume]]
    rates = shares[1:] / np.maximum(shares[0], 1e-300)
    sums = [rates[:, span] @ one.daily[0] for one, span in zip(peers, spans, strict=True)]
    return np.array([heat / volume if heat and volume else 1.0 for heat, volume in sums])


def _row(
    one: Metered, config: Config, sound: float | None = None, peers: str | None = None
) -> Ranked:
    settings, days = config.settings_for(one.station).worklist, one.hours / 24
    if settings.sound_cooling:
        sound, peers = settings.sound_cooling, None
    elif sound is None or sound < _LEAST_MEDIAN:
        reason = NO_PEERS if sound is None else _UNITS
        return Ranked(one.station, days=round(days, 1), reason=reason)
    excess = (one.volume - one.heat / KWH_PER_M3_KELVIN / sound) / days
    figures = {"cooling": one.cooling, "sound_cooling": sound, "heat": one.heat / days}
    figures["excess_flow"] = excess
    terms = table_numbers(config.info_for(one.station)) | figures
    impact = by_formula(settings, terms) or Impact(excess, EXCESS_FLOW)
    # Adding 0.0 turns a rounded -0.0 into 0.0.
    cooling, sound, heat, excess, value = (
        round(figure, 3) + 0.0 for figure in (*figures.values(), impact.value)
    )
    impact = impact._replace(value=value)
    return Ranked(one.station, cooling, sound, heat, excess, impact, round(days, 1), peers=peers)


def _notes(rows: list[Ranked], config: Config, peers_by: str | None) -> list[str]:
    stations: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        settings = config.settings_for(row.station).worklist
        if row.reason:
            stations[f"not ranked, as it {row.reason}"].append(row.station)
            continue
        if settings.impact and row.impact and row.impact.unit != settings.impact_unit:
            text = f"shown in m³, as `{settings.impact}` cannot be worked out from the four figures"
            stations[f"{text} and the station table"].append(row.station)
        if (column := peers_by or settings.peers_by) and not (row.peers or settings.sound_cooling):
            text = f"compared with stations of every kind, as too few stations share its `{column}`"
            stations[text].append(row.station)
    return station_notes(stations) + lookalike_stations(row.station for row in rows)


def station_notes(stations: Mapping[str, Sequence[str]]) -> list[str]:
    """A line for each text, after the first few of the stations that it is about."""
    notes = [f"{listing(sorted(names), 4)}: {text}" for text, names in stations.items()]
    return notes[:_MOST_NOTES]
