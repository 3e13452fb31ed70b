def test_the_demo_ends_as_it_should_and_leaves_nothing_behind(project):
    scratch = project.root / "tmp"
    scratch.mkdir()
    said = project.mendd("demo", "--headless", env=project.env | {"TMPDIR": str(scratch)}).stdout
    assert [line.split()[:2] for line in said.splitlines()[-7:]] == [
        ["ok", name]
        for name in ("web", "nightly", "ratings", "mailer", "ledger", "publisher", "scheduler")
    ]
    assert "restored mailer.py" in said
    assert list(project.root.rglob("*")) == [scratch]
