import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx
import orjson
import psutil

from monitor.records import format_time
from simulators.demo import Story
from tests.support.daemon import stationwatch
from tests.support.demo import running_demo
from tests.support.programs import free_port, is_listening, wait_until


def test_an_announced_fault_fires_and_ctrl_c_leaves_nothing(tmp_path):
    with ExitStack() as stack:
        with suppress(OSError):  # it is taken either way
            stack.enter_context(socket.create_server(("127.0.0.1", 9464)))
        demo = stack.enter_context(running_demo(tmp_path, "--speed", 3000))
        assert not demo.url.endswith(":9464")
        station = demo.wait_for(r"injected +(S\d+): closed valve")[1]
        demo.wait_for(rf"FIRING +{station}\b.*\n +http")
        demo.wait_for(r"heat_power [\d.]+ kW")
        metrics = httpx.get(f"{demo.url}/metrics", trust_env=False).text
        assert f'stationwatch_alert_firing{{kind="anomaly",station="{station}"}} 1.0' in metrics
        assert "Toad Hall" in metrics
        report = httpx.get(f"{demo.url}/report", trust_env=False).text
        assert re.search(r"<big>[1-9]\d*</big>alerts", report)

        children = psutil.Process(demo.process.pid).children(recursive=True)
        os.killpg(demo.process.pid, signal.SIGINT)
        assert demo.process.wait(30) == 0
        wait_until(lambda: not any(map(alive, children)), what="the workers to end")
        assert not list((tmp_path / "tmp").iterdir())
        assert "Traceback" not in demo.output()


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_sigterm_during_the_start_is_a_clean_exit(tmp_path):
    port, broker = free_port(), free_port()
    with running_demo(tmp_path, "--port", port, "--broker-port", broker) as demo:
        assert demo.url == f"http://127.0.0.1:{port}" and is_listening(broker)
        demo.process.terminate()
        assert demo.process.wait(30) == 0, demo.output()
        assert not list((tmp_path / "tmp").iterdir())


def test_a_chosen_port_that_is_taken_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = stationwatch("demo", "--port", taken.getsockname()[1], check=False)
    assert done.returncode == 1
    assert "Choose another --port" in done.stderr


def test_the_story_is_the_same_in_any_season_and_its_fault_comes_just_before_now():
    def opening(now):
        story = Story(now)
        faults = [f for f in story.scenarios[0].faults if f.kind == "closed_valve"]
        assert now - 4 * 3600 < faults[0].start + story.shift < now - 3 * 3600
        return orjson.loads(next(story.messages(1, lambda _: None))[1])

    winter, summer = opening(1_704_100_000), opening(1_720_000_000)
    assert [m["values"] for m in winter] == [m["values"] for m in summer]
    assert format_time(1_704_100_000 - 25 * 86400) <= winter[0]["time"]


def test_without_its_extra_the_demo_says_what_to_install():
    program = "import sys; sys.modules['amqtt'] = None; from monitor.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "pip install '.[demo]'" in done.stderr
