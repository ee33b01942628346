"""Takes the pictures in docs/images again: `python -m docs.take_pictures [FOLDER]`.

Needs the extra `dev`, Chromium and the font Inter. The page is the demo's, and the report is of
`simulate`'s winter.
"""

import base64
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from playwright.sync_api import sync_playwright

from tests.support.daemon import stationwatch
from tests.support.demo import running_demo
from tests.support.programs import free_port, wait_until

_FLAGS = ["--disable-gpu", "--no-proxy-server", "--disable-background-networking"]


def shoot(browser, url, width, height, **options):
    with browser.new_context(viewport={"width": width, "height": height}, **options) as context:
        page = context.new_page()
        page.goto(url)
        return page.screenshot()


def side_by_side(browser, pictures):
    sources = (base64.b64encode(picture).decode() for picture in pictures)
    images = "".join(f'<img src="data:image/png;base64,{source}">' for source in sources)
    style = "margin: 20px 28px; display: flex; justify-content: space-between; background: #dfe3ea"
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_content(f'<body style="{style}">{images}')
    return page.screenshot()


def of_the_demo(browser, folder):
    with (
        running_demo(folder, "--port", free_port()) as demo,
        httpx.Client(base_url=f"{demo.url}/api/v1/", trust_env=False, timeout=30) as api,
    ):
        cold = demo.wait_for(r"injected +(S\d+): closed valve")[1]

        def listed():
            jobs = api.get("worklist").json()
            return jobs if cold in [job["station"] for job in jobs if job["urgent"]] else None

        jobs = wait_until(listed, 120, "the station without heat to be listed")
        fouled = next(job for job in jobs if job["faults"][:1] == ["fouling"] and job["alerts"])
        take = {"type": "take", "station": fouled["station"], "by": "van 2", "note": "Tuesday"}
        api.post("actions", json=take).raise_for_status()

        yield "worklist", shoot(browser, f"{demo.url}/worklist", 1280, 720)
        yield "alert", shoot(browser, f"{demo.url}/alerts/{fouled['alerts'][-1]}", 1280, 720)
        views = {"": "light", "alerts": "light", f"station?name={fouled['station']}": "dark"}
        phones = [
            shoot(browser, f"{demo.url}/{view}", 390, 760, color_scheme=scheme)
            for view, scheme in views.items()
        ]
        yield "phone", side_by_side(browser, phones)


def of_the_report(browser, folder):
    stationwatch("simulate", "--out", "winter.csv", cwd=folder)
    (folder / "heating.yaml").write_text(stationwatch("init", "heating").stdout, encoding="utf-8")
    stationwatch("replay", "winter.csv", "-c", "heating.yaml", "--report", "r.html", cwd=folder)
    yield "report", shoot(browser, (folder / "r.html").as_uri(), 1280, 1100)


def main(target):
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        for source in (of_the_demo, of_the_report):
            for name, picture in source(browser, Path(folder)):
                (target / f"{name}.png").write_bytes(picture)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("images"))
