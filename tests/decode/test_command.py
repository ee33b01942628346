"""`decode`, on payloads of real device families and on the recipes of the manual."""

import json
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from monitor.cli.decode import decode

ROOT = Path(__file__).parents[2]
CASES = [
    json.loads(line)
    for line in Path(__file__).with_name("cases.jsonl").read_text("utf-8").splitlines()
]
PAGE = (ROOT / "docs/inputs.md").read_text("utf-8")
RECIPES = dict(part.split("\n", 1) for part in PAGE.split("\n## Recipes")[1].split("\n### ")[1:])
LINE = '{"tst":"2026-01-01T01:00:00.250000Z+0100","topic":"plant/s1/a","retain":0,"payload":"7"}\n'


def run(*arguments, stdin=None):
    app = typer.Typer()
    app.command()(decode)
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], input=stdin)
    assert result.exit_code == 0, result.exception
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def decode_capture(folder, config, messages):
    (folder / "config.yaml").write_text(config, "utf-8")
    (folder / "capture.jsonl").write_text("".join(json.dumps(m) + "\n" for m in messages))
    return run(folder / "capture.jsonl", "--config", folder / "config.yaml")[0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_device_payloads(case, tmp_path):
    def exact(readings):
        return [reading | {"time": datetime.fromisoformat(reading["time"])} for reading in readings]

    config = json.dumps(case["config"])
    assert exact(decode_capture(tmp_path, config, case["messages"])) == exact(case["readings"])


def test_the_manual_has_every_recipe():
    assert ", ".join(RECIPES) == (
        "Tasmota, zigbee2mqtt, Shelly, The Things Stack, ThingsBoard, Kepware, Neuron, "
        "wmbusmeters, Telegraf, Sparkplug"
    )


@pytest.mark.parametrize("name", RECIPES)
def test_recipe(name, tmp_path):
    config, sent, expected = re.findall(r"```\w+\n(.*?)```", RECIPES[name], re.DOTALL)
    key = "payload_hex" if name == "Sparkplug" else "payload"
    messages = [
        {"tst": "2026-01-01T00:00:30Z", "topic": topic, key: payload}
        for topic, payload in (line.split(" ", 1) for line in sent.splitlines())
    ]
    found = decode_capture(tmp_path, config, messages)
    assert ["{station} {channel} {time} {value:g}".format(**r) for r in found] == (
        expected.splitlines()
    )


def test_rejections_go_to_standard_error_and_stop_nothing():
    others = [LINE.replace("plant", "other"), "junk\n", LINE.replace('"7"', "null")]
    raw_bytes = LINE.encode().replace(b'"7"', b'"\xff\xfe"')
    too_long = b"x" * 4_000_000 + b"\n"
    found, errors = run("-", stdin="".join(others).encode() + raw_bytes + too_long + LINE.encode())
    assert found == [
        {"station": "s1", "channel": "a", "time": "2026-01-01T00:00:00.250Z", "value": 7}
    ]
    reasons = [line.split(": ")[1] for line in errors.splitlines()[:-1]]
    assert reasons == ["unmatched_topic", "bad_line", "no_reading", "malformed", "too_large"]


def test_a_table_takes_the_table_options(tmp_path):
    (tmp_path / "pump.csv").write_text("time,a,b\n03/04/2026 10:00,1,Bad\n")
    found, errors = run(tmp_path / "pump.csv", "--date-order", "mdy")
    assert [reading["time"] for reading in found] == ["2026-03-04T10:00:00Z"]
    assert "pump b: cells without a number: 1" in errors


def test_a_pipe_is_answered_line_by_line():
    script = "import typer; from monitor.cli.decode import decode; typer.run(decode)"
    # The alarm ends a child that waits for more input, and so fails the test in place of hanging.
    command = [sys.executable, "-c", f"import signal; signal.alarm(60); {script}", "-"]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdin.write(LINE.encode())
        child.stdin.flush()
        assert json.loads(child.stdout.readline())["value"] == 7
    assert child.returncode == 0
