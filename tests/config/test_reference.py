import re
from pathlib import Path

from monitor.config.load import parse_config, sections_in
from monitor.config.root import Config

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "config.md").read_text()
ELSEWHERE = {"mqtt": "broker", "inputs": "inputs", "notify": "receivers", "heartbeat": "receivers"}
ELSEWHERE |= {"worklist": "worklist", "http.tokens": "access", "http.proxy": "access"}


def keys(section, prefix=""):
    for name, field in section.model_fields.items():
        name = field.alias or name
        inner = next(sections_in(field.annotation), None)
        if prefix == "groups.NAME." and name in Config.model_fields:
            continue
        if inner is None or prefix + name in ELSEWHERE:
            yield prefix + name
        else:
            yield from keys(inner, f"{prefix}{name}{'.NAME' * (name in ('groups', 'channels'))}.")


def test_the_page_lists_exactly_the_keys_of_the_config():
    assert set(re.findall(r"^\| `([\w.]+)` \|", PAGE, re.M)) == set(keys(Config))


def test_the_defaults_on_the_page_are_the_defaults():
    rows = re.findall(r"^\| `([\w.]+)` \| `([^`]+)` \|", PAGE, re.M)
    assert len(rows) > 40
    for key, default in rows:
        if not key.startswith("groups"):
            *path, last = key.split(".")
            given, bare = (
                parse_config("".join(f"{{{part}: " for part in path) + leaf + "}" * len(path))
                for leaf in (f"{{{last}: {default}}}", "{}")
            )
            assert given == bare, key


def test_the_other_pages_name_every_key_of_their_sections():
    for name, page in ELSEWHERE.items():
        text = (DOCS / f"{page}.md").read_text()
        section = Config
        for part in name.split("."):
            fields = {field.alias or key: field for key, field in section.model_fields.items()}
            section = next(sections_in(fields[part].annotation))
        assert [key for key in section.model_fields if not re.search(rf"\b{key}\b", text)] == []
