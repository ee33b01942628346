import json
from pathlib import Path

import pytest

from monitor.config.channels import formula
from monitor.config.load import load_config, parse_config
from monitor.config.values import Span
from monitor.records import UserError

CONFIGS = Path(__file__).parents[2] / "configs"


def test_an_empty_config_is_the_defaults():
    assert parse_config("# nothing\n") == parse_config("model:\nchannels:\n") == load_config(None)


def test_a_file_as_windows_saves_it(tmp_path):
    text = (CONFIGS / "heating.yaml").read_text()
    (tmp_path / "c.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert load_config(tmp_path / "c.yaml") == parse_config(text)


def test_names_stay_text():
    config = parse_config(
        "groups: {1.0: {stations: [007, no, 1e3, 10:30]}}\nchannels: {on: {max: 1}}"
    )
    assert config.groups["1.0"].stations == ("007", "no", "1e3", "10:30")
    assert config.group_of("007") == "1.0" and config.group_of("7") is None
    assert config.channel("on").max == 1


def test_durations_and_steps():
    model = parse_config(
        "model: {warmup: 1h30m, window: 12 steps, refit: 20, history: 1.5 d}"
    ).model
    assert (model.warmup, model.window) == (Span(seconds=5400), Span(steps=12))
    assert (model.refit, model.history) == (Span(steps=20), Span(seconds=129600))


def test_the_environment_fills_values_and_cannot_add_keys(monkeypatch):
    monkeypatch.setenv("FOLDER", "a: b\nc")
    config = parse_config("state_dir: /${FOLDER}\nstep: ${UNSET_STEP:-5s}")
    assert (str(config.state_dir), config.step) == ("/a: b\nc", 5)


def test_a_group_overrides_its_preset_which_overrides_the_top_level():
    config = parse_config("""
        channels: {pressure: {min: 1, max: 9}}
        model: {neighbours: 20, warmup: 1h, percentile: 70}
        groups:
          a: {stations: "L*", preset: heating, model: {percentile: 80},
              channels: {pressure: {max: 5}}}
          b: {stations: [L1, P1]}
    """)
    model = config.settings_for("L1").model
    assert (model.neighbours, model.warmup.seconds, model.percentile) == (20, 14 * 86400, 80)
    pressure = config.settings_for("L1").channel("pressure")
    assert (pressure.min, pressure.max) == (1, 5)
    assert config.settings_for("P1").model == config.settings_for("other").model == config.model


def test_the_station_table_can_name_the_group():
    config = parse_config("station_table: s.csv\ngroups: {a: {stations: '*'}, b: {peers: true}}")
    assert config.with_table({"x": {"group": "b"}}).group_of("x") == "b"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {warmpu: 1d}", "model.warmpu: unknown key. Did you mean `warmup`?"),
        ("groups: {g: {stations: a, season: {form: 1-1, to: 2-2}}}", "Did you mean `from`?"),
        ("channels: {x: {Max: 1}}", "channels.x.Max: unknown key. Did you mean `max`?"),
        ("channels: {x: {max:10}}", "channels.x.max:10: put a plain space after the colon"),
        ("channels: {x: {min: 2,5}}", "write a decimal point"),
        ("mqtt: {url: 'mqtt://x', host: x}", "mqtt.host: unknown key"),
        ("bogus:", "bogus: unknown key"),
        ("groups: {g: {stations: a, preset: ops, model: {bogus: }}}", "g.model.bogus: unknown"),
        ("mqtt: mqtt://localhost", "such as url"),
        ("step: 15", "step: write a duration with its unit"),
        ("model: {warmup: 0}", "model.warmup: must be more than zero"),
        ("model: {detector: lfo}", "model.detector: Input should be 'cblof', 'lof'"),
        ("channels: {x: {min: 5, max: 1}}", "channels.x: `min` is above `max`"),
        ("channels:\n  x:\n    max: 2,5", "channels.x.max: write a plain number"),
        ("channels: {x: {hold: 5m}}", "add `min` or `max`"),
        ("timezone: CEST+", "timezone: write a time zone name"),
        ("timezone: Europe", "timezone: write a time zone name"),
        ("step: 1s\nstep: 2s", "line 2: `step` is given twice"),
        ("model:\n\twarmup: 1d", "line 2: not valid YAML"),
        ("state_dir: ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("groups: {a: {stations: '*'}, b: {stations: x}}", "groups.b: no station can join"),
        ("groups: {g: {stations: a, season: {from: 15-10, to: 4-15}}}", "the month, then the day"),
        ("derived: {d: \"__import__('os').getcwd()\"}", "derived.d: write arithmetic"),
        ("http: {listen: 9464}", "http.listen: write an address and a port"),
        ("- a list", "expected `key: value` pairs"),
        ("a: &a [*a]", "nested too deeply"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(text, message):
    with pytest.raises(UserError) as error:
        parse_config(text)
    assert message in str(error.value)


SECRET_PLACES = [
    "http:\n  token: %s\n",
    "http: {token: %s}",
    "mqtt: {username: a, password: %s, version: 5}",
    "mqtt:\n  username: a\n  password: %s\n  version: 5",
    "notify: [{type: pagerduty, routing_key: %s}]",
    "notify: [{type: feishu, url: 'https://x.example', secret: %s}]",
    "heartbeat: {url: 'https://x.example', headers: {X-Key: %s}}",
]


@pytest.mark.parametrize("place", SECRET_PLACES)
def test_an_unquoted_secret_is_read_whole_or_refused_without_being_shown(place):
    marks = "!&*%@`|>#?-:,[]{}'\"~"
    secrets = [
        *(f"{mark}Zq7xxxxxxxxxxxxxxxx" for mark in [*marks, "!!", "!x!"]),
        *(f"xxxxxxxxxxxxxxxx{mark}Zq7" for mark in [*marks, ", ", ",a:", ": "]),
        *("!Zq7 Zq7", "&Zq7 Zq7", "[Zq7]", "{Zq7}", '"\\Zq7"'),
        *["x,Zq7: Zq7"] * ("headers" not in place),  # there it is a second header
    ]
    for secret in secrets:
        try:
            config = parse_config(place % secret)
        except UserError as error:
            assert "Z" not in str(error), secret
        else:
            assert config == parse_config(place % json.dumps(secret)), secret


@pytest.mark.parametrize("place", SECRET_PLACES)
@pytest.mark.parametrize("value", ["${EMPTY}", "${BLANK}", "", "~"])
def test_an_empty_secret_is_refused(place, value, monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("BLANK", " \n")
    with pytest.raises(UserError, match=r"is empty|expected text|valid string"):
        parse_config(place % (f'"{value}"' if "$" in value else value))


@pytest.mark.parametrize("text", ["http: {token:Zq7}", "heartbeat: {headers: {X-Key:Zq7}}"])
def test_a_secret_with_no_space_before_it_is_not_shown(text):
    with pytest.raises(UserError, match="space after the colon") as error:
        parse_config(text)
    assert "Zq7" not in str(error.value)


@pytest.mark.parametrize("tokens", ["{Zq7: viewer}", "{Zq7}", "{wall: Zq7}", "[Zq7]"])
def test_a_token_in_place_of_its_name_is_not_shown(tokens):
    with pytest.raises(UserError, match="tokens") as error:
        parse_config(f"http: {{tokens: {tokens}}}")
    assert "Zq7" not in str(error.value)


def test_anchors_type_tags_and_empty_defaults_still_work(monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    config = parse_config("""
        state_dir: ${EMPTY:-}/state
        channels: {a: &spare {max: &top 5, unit: !!str 1}, b: {max: *top}}
    """)
    assert (str(config.state_dir), config.channel("b").max) == ("/state", 5)


def test_a_formula():
    values = {"a.b": 10, "flow rate": 4, "温度": 1}
    assert formula("-(a.b - 'flow rate') / 2 * 温度 + 0.5")(values) == -2.5


def test_a_channel_matches_in_any_letter_case():
    config = parse_config("channels: {'*': {role: record}, pressure: {max: 10}}")
    assert config.channel("Pressure").max == 10


@pytest.mark.parametrize("name", ["heating", "machinery", "ops"])
def test_the_examples_in_a_starting_config_work_once_uncommented(name):
    config = parse_config((CONFIGS / f"{name}.yaml").read_text().replace("\n#  ", "\n  "))
    assert config.notify and config.channels


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(10))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALIASES, "aliases expand to over"),
        ("a: &a [*a]", "nested too deeply"),
        ("- " * 5000, "nested too deeply"),
        ("#" * (5 << 20), "too large"),
    ],
    ids=["aliases", "circle", "deep", "large"],
)
def test_a_config_is_bounded(text, message, tmp_path):
    (tmp_path / "plant.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "plant.yaml")


def test_a_config_saved_as_utf_16(tmp_path):
    (tmp_path / "plant.yaml").write_text("channels: {Rücklauf: {max: 60}}", "utf-16")
    assert load_config(tmp_path / "plant.yaml").channel("Rücklauf").max == 60
