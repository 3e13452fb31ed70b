import pytest
from msgspec.structs import replace

from mendd.lessons.archive import STARTER, read_archive
from support.bank import lesson

pytestmark = pytest.mark.usefixtures("workers")


async def meanings(host, crash=None):
    return [each.meaning for each in (await host.gate(crash)).precedents]


async def test_only_a_host_that_trusts_the_bank_takes_its_word_for_equivalent(host):
    await host().teach(replace(lesson(), meaning="equivalent"))
    assert await meanings(host()) == [""]
    assert await meanings(host(trust_equivalent=True)) == ["equivalent"]


@pytest.mark.parametrize(
    ("mark", "trusted", "heard"),
    [("choice", False, "choice"), ("equivalent", True, "equivalent"), ("equivalent", False, "")],
)
async def test_a_later_mark_reaches_a_host_that_has_the_precedent(host, mark, trusted, heard):
    a, b, taught = host(), host(trust_equivalent=trusted), lesson()
    await a.teach(taught)
    assert await meanings(b) == [""]
    a.precedents.mark(taught.id, mark)
    await a.bank.drain()
    assert await meanings(b) == [heard]


async def test_no_later_copy_takes_a_choice_out_of_the_bank(host):
    await host().teach(replace(lesson(), meaning="choice"))
    await host().teach(replace(lesson(), meaning="equivalent"))
    assert await meanings(host(trust_equivalent=True)) == ["choice"]


@pytest.mark.parametrize("claimed", ["", "equivalent"])
@pytest.mark.parametrize("name", ["xrange", "cgi-escape", "dict-changed-size"])
async def test_a_starter_entry_from_the_bank_has_the_packs_mark(host, server, name, claimed):
    (entry,) = read_archive(STARTER / f"{name}.toml").precedents
    await host().teach(replace(entry, scope="fleet"))
    (record,) = server.documents.values()
    lines = record["content"].splitlines(keepends=True)
    kept = "".join(line for line in lines if not line.startswith(("meaning =", "condition =")))
    mark = f'meaning = "{claimed}"\n' if claimed else ""  # A released host wrote none.
    record["content"] = kept.replace("origin = ", f"{mark}origin = ")
    record["tags"] = [tag for tag in record["tags"] if not tag.startswith("meaning:")]
    (found,) = (await host().gate(entry.crash)).precedents
    assert (found.meaning, found.condition) == (entry.meaning, entry.condition)
