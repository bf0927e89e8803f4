import base64
import json
import operator
from urllib.parse import quote, unquote

import pytest
from mast_stores import level2_store
from servers import served

from strikepoint.sources import read_shots
from strikepoint.sources.remote import servers

SHOTS = [
    {"shot_id": shot, "campaign": "M9" if shot >= 28390 else "M8", "plasma_max_current": shot % 900}
    for shot in range(28200, 28650)
]
SOURCES = [{"shot_id": shot, "name": "air" if shot % 3 == 0 else "ait"} for shot in range(28200, 28650)]
COMPARISONS = {"eq": operator.eq, "gte": operator.ge, "lt": operator.lt}


def table(rows):
    """Pages as the catalogue makes them: a cursor holds the last value of the sorting column."""

    def page(query):
        column = query.get("sort", "name")
        kept = sorted(rows, key=operator.itemgetter(column))
        for condition in filter(None, query.get("filters", "").split(",")):
            name, comparison, value = condition.replace("$", ":").split(":")
            kept = [row for row in kept if COMPARISONS[comparison](row[name], type(row[name])(value))]
        if "cursor" in query:
            kept = [row for row in kept if row[column] > json.loads(base64.b64decode(unquote(query["cursor"])))]
        items = kept[: min(100, int(query.get("size", 50)))]
        cursor = quote(base64.b64encode(json.dumps(items[-1][column]).encode())) if len(kept) > len(items) else None
        return json.dumps({"items": items, "next_page": cursor})

    return page


@pytest.fixture
def site(tmp_path, monkeypatch):
    with served(tmp_path) as url:
        url.pages["/json/shots"], url.pages["/json/level2/shots"] = table(SHOTS), table(SHOTS[::2])
        url.pages["/json/sources"] = table(SOURCES)
        monkeypatch.setenv("STRIKEPOINT_MAST_CATALOGUE", url)
        monkeypatch.setenv("STRIKEPOINT_MAST", url)
        monkeypatch.setenv("STRIKEPOINT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(servers, "PAUSES", (0.001,))
        yield url


def test_all_pages_are_read(site, command):
    site.fail("*cursor*", 502, times=1)
    assert json.loads(command("catalogue", "--level", 1, "--json")[1]) == SHOTS
    listed = command("catalogue", "--campaign", "m9", "--having", "ait", "--where", "plasma_max_current >= 500")[1]
    assert listed.split() == [str(shot) for shot in range(28400, 28650, 2) if shot % 3]


def test_its_list_is_imported_even_while_it_is_down(site, command, tmp_path):
    level2_store(tmp_path / "level2/shots/28202.zarr", 28202, groups=["summary"])
    (tmp_path / "shots.txt").write_text(command("catalogue", "--where", "shot_id<28205")[1])
    site.fail("/json/*", 503)
    status, output, error = command("catalogue")
    assert (status, output) == (1, "")
    assert "needs no catalogue" in error
    assert [shot.shot for shot in read_shots(f"mast:@{tmp_path}/shots.txt")] == [28202]


@pytest.mark.parametrize("page", ["<html>", "[]", '{"items": [], "next_page": "again"}'])
def test_an_answer_that_is_no_catalogue(site, command, page):
    site.pages["/json/level2/shots"] = lambda query: page
    assert "does not answer as the catalogue" in command("catalogue")[2]


@pytest.mark.parametrize(
    "option", [("--where", "heating"), ("--where", "a=1,b$eq:2"), ("--campaign", "M3"), ("--level", 3)]
)
def test_slips_are_refused_before_any_request(site, command, option):
    assert command("catalogue", *option)[0] == 1
    assert not site.log
