"""From recorded data to the text of a config."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from monitor.config.folder import TableSettings
from monitor.config.groups import Preset, preset_settings, preset_text
from monitor.config.inputs import DEFAULT_INPUTS
from monitor.config.root import Config
from monitor.decode.topics import suggest_inputs
from monitor.files.capture import is_capture, read_capture
from monitor.files.recordings import Recordings
from monitor.files.text import open_bytes, require_file
from monitor.records import format_time
from monitor.rules.wording import listing
from monitor.starter import fleet, text
from monitor.starter.dataset import Channel, gather
from monitor.starter.meanings import guess_meanings
from monitor.starter.profile import Guess, Profile, profiles
from monitor.starter.readings import clean
from monitor.starter.registers import guess_registers
from monitor.starter.roles import guess_context, guess_unmeasured
from monitor.worklist.usage import LEAST_PEERS, RETURN

MAX_TOPICS = 20_000
PAYLOADS_PER_TOPIC = 50
MAX_PAYLOAD_BYTES = 64 << 20  # of all the examples together
MAX_INPUTS = 20

_ORDER = ("means", "unit", "counter", "missing", "role", "from")


def fit_preset(
    preset: Preset, paths: list[Path], options: TableSettings, progress: Callable[[float], None]
) -> tuple[str, list[str]]:
    """The config's text, and what the user should know of the files."""
    config, heating = preset_text(preset), preset == "heating"
    inputs, settings = _guess_inputs(paths)
    if inputs:
        config = text.with_section(config, "inputs", ["inputs:", *inputs])
    recordings = Recordings(paths, settings, options, progress)
    data, units, complete = gather(recordings)
    if not data:
        recordings.require_readings()
    channels, names = profiles(data, units), sorted(set[str]().union(*data.values()))
    stations = {station: {name for name in data if station in data[name]} for station in names}
    with np.errstate(all="ignore"):  # readings may be of any size
        step = fleet.guess_step(channels)
        clean(channels, all_zero_is_dead=heating)
        guess_unmeasured(channels)
        derived, meter_step = guess_registers(channels) if heating else ([], None)
        guess_meanings(channels, heating)
        guess_context(channels)
        groups = fleet.guess_groups(channels, stations, heating)
        silence = fleet.guess_silence(channels, groups)

    entries = [row for p in channels for row in text.entry(p.name, _channel_settings(p, preset))]
    config = text.with_section(config, "channels", ["channels:", *entries])
    measured = {profile.setting("means") for profile in channels} | data.keys()
    derived = [guess for guess in derived if guess.key not in measured]
    if derived and RETURN not in measured:
        config = text.with_section(config, "derived", text.entry("derived", derived, ""))
        step = meter_step or step
    if any(group.guesses for group in groups):
        config = text.with_section(config, "groups", ["groups:", *_group_entries(groups, heating)])
    if step:
        config = text.with_section(config, "step", [text.line(step)])
    if silence:
        config = text.with_setting(config, "alerts", silence)
    lacks = _lacks(channels, groups) if heating else []
    notes = [f"left out: {line}" for line in recordings.left_out()] + lacks
    heading = _heading(data, names, complete) + lacks
    return "\n".join([*map(text.comment, heading), config]), notes


def _lacks(channels: list[Profile], groups: list[fleet.Group]) -> list[str]:
    """What a substation is judged against, where the data has none of it."""
    if max(len(group.stations) for group in groups) >= LEAST_PEERS:
        return []
    lines = [
        f"There are no peers. Give the files of {LEAST_PEERS} or more substations together,",
        "or set `worklist: {sound_cooling: 30}`, in K, to have them ranked.",
    ]
    if any(profile.setting("means") == "outdoor_temp" for profile in channels):
        return lines
    return [
        *lines,
        "Nor is there weather, so a cold spell can pass for a fault. Add a file with the columns",
        "time, station and outdoor_temp, under a station of its own, such as `weather`.",
    ]


def _heading(data: dict[str, Channel], stations: list[str], complete: bool) -> list[str]:
    series = [one for channel in data.values() for one in channel.values()]
    first, *_, last = map(format_time, sorted(s.times[end] for s in series for end in (0, -1)))
    return [
        f"Fitted to {listing(stations, 4)}, from {first[:10]} to {last[:10]}.",
        *([] if complete else ["There is more data than was looked at."]),
        "Check each guess against its evidence. Those that are commented out are unsure.",
    ]


def _guess_inputs(paths: list[Path]) -> tuple[list[str], Config]:
    """The lines for `inputs`, and a config that reads the captures with them."""
    payloads: dict[str, list[bytes]] = {}
    size = 0
    for path in paths:
        require_file(path)
        with open_bytes(path) as file:
            messages = read_capture(file, path.name, Config(), lambda *_: None)
            for message in messages if is_capture(path) else ():
                topic, payload = message.topic, message.payload
                if size < MAX_PAYLOAD_BYTES and (topic in payloads or len(payloads) < MAX_TOPICS):
                    examples = payloads.setdefault(topic, [])
                    if len(examples) < PAYLOADS_PER_TOPIC:
                        examples.append(payload)
                        size += len(topic) + len(payload)
    suggestions = suggest_inputs(payloads)[:MAX_INPUTS]
    lines = []
    for settings, topics in suggestions:
        (_, topic), *others = settings.items()
        evidence = f"{len(topics):,} topics, such as {topics[0]}" if topics[1:] else topics[0]
        lines += [text.line(Guess("topic", topic, evidence), "  - ")]
        lines += [text.line(Guess(key, value, ""), "    ") for key, value in others]
    inputs = [suggestion.settings for suggestion in suggestions] or DEFAULT_INPUTS
    return lines, Config.model_validate({"inputs": inputs})


def _channel_settings(profile: Profile, preset: Preset) -> list[Guess]:
    """The guesses, and what the preset sets for a channel of that meaning."""
    own = [profile.guesses[key] for key in _ORDER if key in profile.guesses]
    own = [guess for guess in own if guess[:2] != ("means", profile.name.casefold())]
    meaning = str(profile.setting("means") or "")
    alias = meaning or ("any_temp" if profile.quantity == "temperature" else profile.name)
    if profile.setting("role"):
        return own
    settings = Config.model_validate({"channels": preset_settings(preset).get("channels")})
    given = settings.channel(alias).model_dump(exclude_defaults=True, by_alias=True)
    taken = {guess.key for guess in own}
    return own + [
        Guess(key, value, "as in the preset") for key, value in given.items() if key not in taken
    ]


def _group_entries(groups: list[fleet.Group], heating: bool) -> list[str]:
    lines = []
    for number, group in enumerate(groups, 1):
        largest = number == len(groups)
        sure = any(guess.sure for other in groups for guess in other.guesses)
        name = ("substations" if heating else "all") if largest else f"kind{number}"
        evidence = "" if largest else "unlike the others in their channels or their season"
        members = Guess("stations", ["*"] if largest else group.stations, evidence, sure)
        lines += text.entry(name, [members, *group.guesses])
    return lines
