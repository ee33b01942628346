"""The layouts of real products' exports. The expected readings are model-labelled."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from monitor.config.load import parse_config
from monitor.files.recordings import Recordings
from tests.support.decoding import readings

CASES = [*map(json.loads, Path(__file__).with_name("cases.jsonl").read_bytes().splitlines())]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_export(case, tmp_path):
    path = tmp_path / case["file_name"]
    path.write_bytes(bytes.fromhex(case.get("bytes_hex", "")) or case["text"].encode())
    recordings = Recordings([path], parse_config(json.dumps(case["config"])))
    series = defaultdict(list)
    for station, channel, time, value in readings(sample for _, sample in recordings):
        series[f"{station} {channel}"].append([time, value])
    assert sorted(series.values()) == sorted(map(sorted, case["expect"]["series"]))
    assert all(text in " ".join(series) for text in case["expect"].get("names_contain", ()))
