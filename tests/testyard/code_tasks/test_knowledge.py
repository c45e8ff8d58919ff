import pytest

from diagnosis_agent.knowledge.documents import load_library
from diagnosis_agent.knowledge.retrieval import SHORTLIST, retrieve
from testyard_base.errors import AgentError

FILES = {
    "how-to/full-disk.md": "---\ntitle: Free a full disk\n---\nSee [mounts](../mounts.md) and `secret.md`.",
    "how-to/replace-disk.md": "# Replace a disk\nOrder one.",
    "mounts.md": "# Mount points\nSee [deeper](deeper.md).",
    "deeper.md": "# Block layer",
    "quota.md": "---\npriority: 5\nowner: storage\nupdated: 2001-02-03\n---\n# Quotas\nLimits.",
    "secret.md": "---\nexperiment: tiering\n---\n# Tiering",
}


@pytest.fixture
def root(tmp_path):
    for path, text in FILES.items():
        file = tmp_path / "knowledge" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return tmp_path / "knowledge"


def paths(knowledge):
    return [document.path for document in knowledge.documents]


def test_bm25_alone_finds_the_how_to_and_what_it_cites_one_level_deep(root):
    found = retrieve(load_library(root), "the disk is full")
    assert paths(found) == ["how-to/full-disk.md", "mounts.md"]
    assert "title:" not in found.render()


def test_an_unrelated_question_gets_nothing(root):
    assert paths(retrieve(load_library(root), "kernel panic")) == []


def test_one_how_to_leads_and_priority_orders_the_rest(root):
    picks = ["deeper.md", "./how-to/full-disk.md", "how-to/replace-disk.md", "quota.md"]
    found = retrieve(load_library(root), "?", pick=lambda *_: picks)
    assert paths(found) == ["how-to/full-disk.md", "quota.md", "deeper.md", "mounts.md"]
    assert "2001-02-03, owned by storage" in found.documents[1].stale


def test_picks_outside_the_workspace_are_reported_and_not_read(root):
    (root.parent / "outside.md").write_text("private")
    (root / "link.md").symlink_to(root.parent / "outside.md")
    picks = ["../outside.md", "link.md", "secret.md", str(root.parent / "outside.md")]
    found = retrieve(load_library(root), "?", pick=lambda *_: picks)
    assert (found.documents, found.invalid_paths) == ([], picks)


def test_an_experiment_shows_its_documents_only_when_on(root):
    assert paths(retrieve(load_library(root), "tiering")) == []
    assert paths(retrieve(load_library(root), "tiering", experiments=["tiering"])) == ["secret.md"]


def test_a_long_table_of_contents_is_shortlisted(root):
    for number in range(100):
        (root / f"a{number}.md").write_text("# Filler")
    shown = []
    retrieve(load_library(root), "quotas", pick=lambda _, contents: shown.extend(contents.splitlines()) or [])
    assert len(shown) == SHORTLIST
    assert "- quota.md (reference): Quotas." in shown


def test_bm25_stands_in_for_a_failed_model(root):
    def fail(*_):
        raise AgentError("no model answered")

    found = retrieve(load_library(root), "quotas", pick=fail)
    assert (paths(found), found.picker_error) == (["quota.md"], "no model answered")


def test_a_document_goes_in_whole_or_not_at_all(root):
    found = retrieve(load_library(root), "quotas", max_chars=5)
    assert (found.documents, found.left_out) == ([], ["quota.md"])


def test_files_saved_on_windows_read_the_same_and_broken_ones_are_named(root):
    clean = load_library(root).documents
    (root / "quota.md").write_bytes(FILES["quota.md"].replace("\n", "\r\n").encode("utf-8-sig"))
    (root / "broken.md").write_text("---\ntitle: [\n---\n")
    (root / "odd.md").write_text("---\nupdated: soon\n---\n")
    library = load_library(root)
    assert library.documents == clean
    assert [problem.split(":")[0] for problem in library.problems] == ["broken.md", "odd.md"]


RUNBOOK = """---
Title: 3.10
description: When the café’s disk is full
owner: no
updated: 2026-03-01 10:00:00
experiment: tiering
---
# Disks
Run the “cleaner” first, then ask Zoë or André.

---
See [mounts](mounts.md).
"""  # noqa: RUF001


@pytest.mark.parametrize(
    "saved",
    [
        RUNBOOK.replace("\n", "\r").encode(),
        RUNBOOK.replace("\n", "\r\n").encode("utf-8-sig"),
        RUNBOOK.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        RUNBOOK.encode("utf-16"),
        RUNBOOK.encode("cp1252"),
    ],
    ids=["CR", "a mark and CRLF", "no-break spaces", "UTF-16", "Windows-1252"],
)
def test_a_document_reads_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "disks.md").write_bytes(saved)
    (document,) = load_library(tmp_path).documents
    about = document.about
    assert (about.title, about.owner, about.experiment) == ("3.10", "no", "tiering")
    assert str(about.updated) == "2026-03-01"
    assert document.body == RUNBOOK[RUNBOOK.index("# Disks") :].strip()


MERGE_BOMB = "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("head", "words"),
    [
        (f"{MERGE_BOMB}---", "aliases"),
        (f"tags: {'[' * 150_000}\n---", "nest"),
        ("experiment: tiering", "between two lines of ---"),
        ("experiment:tiering\n---", "`key: value`"),
    ],
    ids=["aliases", "nesting", "unclosed", "no mapping"],
)
def test_front_matter_that_cannot_be_read_is_never_passed_over(head, words, tmp_path):
    (tmp_path / "disks.md").write_text(f"---\n{head}\n# Disks\n")
    library = load_library(tmp_path)
    assert library.documents == []
    assert library.problems[0].startswith("disks.md: ") and words in library.problems[0]
