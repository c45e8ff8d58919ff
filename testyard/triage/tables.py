"""Tests and their results, clusters and their sightings, and what people and agents made of them."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, Text, UniqueConstraint

from testyard.core.store.schema import Id, LongText, Name, Time, Word, id_column, table

# The catalogue: every test that a report or an import has named.
tests = table(
    "tests",
    id_column(),
    Column("project", Name, nullable=False),
    Column("suite", Name, nullable=False),
    Column("name", Text, nullable=False),  # classname::name
    Column("runner_id", Text, nullable=False),  # what to ask the suite's runner for
    Column("file", Text, nullable=False),  # empty where reports name none
    Column("duration", Double[float](asdecimal=False), nullable=False),
    Column("seen_at", Time),  # null while only unmerged changes have run it
    Index(None, "project", "suite"),
)

# A batch's results and failures count only once its row is here.
intakes = table(
    "intakes",
    Column("batch_id", Id, primary_key=True, autoincrement=False),
    Column("project", Name, nullable=False),
    Column("suite", Name, nullable=False),
    Column("configuration", Word, nullable=False),
    Column("branch", Name, nullable=False),
    Column("commit", Word),
    Column("at", Time, nullable=False),
    Column("mainline", Boolean, nullable=False),  # it speaks for its branch, unlike a merge request's
    Column("whole", Boolean, nullable=False),  # it ran to its end
    Column("sick", Boolean, nullable=False),  # a machine was at fault, so it says nothing of the tests
    *(Column(count, Integer, nullable=False) for count in ("passed", "failed", "errored", "skipped")),
    Index(None, "at"),
    Index(None, "suite", "commit"),
    Index(None, "suite", "branch", "batch_id"),
)

results = table(
    "results",
    Column("batch_id", Id, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),  # from 1, in results.ORDER
    Column("test_id", Id, nullable=False),
    Column("status", Word, nullable=False),
    Column("duration", Double[float](asdecimal=False), nullable=False),
    Column("message", LongText, nullable=False),
    Column("text", LongText, nullable=False),
    Index(None, "test_id", "batch_id"),
)

# A result's membership of a cluster. A failure of the batch as a whole has no test and no position.
failures = table(
    "failures",
    id_column(),
    Column("batch_id", Id, nullable=False),
    Column("position", Integer),
    Column("test_id", Id),
    Column("cluster_id", Id, nullable=False),
    Column("signature", Word, nullable=False),
    Column("test_signature", Word, nullable=False),
    Column("error", Text, nullable=False),
    Column("own_rerun", Word),  # passed or failed, if its batch ran it again
    Column("rerun", Word),  # likewise, counting the other batches of its commit and configuration
    Column("quarantined", Boolean, nullable=False),
    Index(None, "batch_id", "position"),
    Index(None, "cluster_id", "batch_id"),
    Index(None, "test_id", "batch_id"),
)
RESULT_OF_FAILURE = (results.c.batch_id == failures.c.batch_id) & (results.c.position == failures.c.position)

clusters = table(
    "clusters",
    id_column(),
    Column("project", Name, nullable=False),
    Column("key", Word, nullable=False),  # of the signature and the batch that founded it
    Column("title", Text, nullable=False),
    Column("why", Text, nullable=False),
    Column("first_seen", Time, nullable=False),
    Column("first_batch_id", Id, nullable=False),
    # As of the latest sighting.
    Column("last_seen", Time, nullable=False),
    Column("last_batch_id", Id, nullable=False),
    # Derived from its suites. The suite and owner are those that most need a person.
    Column("suite", Name, nullable=False),
    Column("owner", Name),
    Column("tests", Integer, nullable=False, default=0),
    Column("excused", Boolean, nullable=False, default=False),  # all its tests are quarantined
    Column("mark", Word),  # the most pressing of its branches'; null if it has been on none
    Column("rank", BigInteger, nullable=False, default=0),  # its place in the inbox
    Column("episode", Integer, nullable=False, default=1),  # one more each time it returns
    Column("opened_at", Time, nullable=False),  # when this episode began
    Column("reopened", Boolean, nullable=False, default=False),  # it returned after its diagnosis was made
    # The diagnosis that stands.
    Column("diagnosis_id", Id),
    Column("verdict", Word),
    Column("source", Word),
    Column("known_issue_id", Id, index=True),
    Column("ticket", Text),
    Column("claimed_by", Name),
    Column("curated", Boolean, nullable=False, default=False),  # a person split or merged it
    Column("merged_into", Id, index=True),
    Column("version", Integer, nullable=False, default=1),
    UniqueConstraint("project", "key"),
    Index(None, "rank"),
    Index(None, "project", "rank"),
    Index(None, "suite", "rank"),
    Index(None, "claimed_by", "rank"),
)

signatures = table(
    "signatures",
    Column("project", Name, primary_key=True),
    Column("key", Word, primary_key=True),
    Column("cluster_id", Id, nullable=False, index=True),
)

# Whoever changes a project's clusters holds its row, so batches that end together take turns.
cluster_locks = table(
    "cluster_locks",
    Column("project", Name, primary_key=True),
    Column("turns", BigInteger, nullable=False),
)

sightings = table(
    "sightings",
    Column("cluster_id", Id, primary_key=True, autoincrement=False),
    Column("batch_id", Id, primary_key=True, autoincrement=False, index=True),
    Column("tests", Integer, nullable=False),
    Column("mark", Word, nullable=False),
)

cluster_branches = table(
    "cluster_branches",
    Column("cluster_id", Id, primary_key=True, autoincrement=False),
    Column("branch", Name, primary_key=True),
    Column("mark", Word, nullable=False),
    Column("submission_id", Id, nullable=False),  # the one in which it last broke
    Column("first_bad_batch_id", Id, nullable=False),
    Column("first_bad_commit", Word),
    Column("last_good_commit", Word),
    Column("fixed_commit", Word),
    Column("fixed_batch_id", Id, nullable=False, index=True),  # 0 while it is open
)

cluster_suites = table(
    "cluster_suites",
    Column("cluster_id", Id, primary_key=True, autoincrement=False),
    Column("branch", Name, primary_key=True),
    Column("suite", Name, primary_key=True),
    Column("owner", Name),
    Column("mark", Word),  # null while only merge requests, reruns and the like have met it there
    Column("tests", Integer, nullable=False),
    Column("excused", Boolean, nullable=False),
    Column("last_seen", Time, nullable=False),
    Index(None, "mark", "branch"),
)

# What has failed on a branch and not passed since. A cluster with none left there is fixed.
red_tests = table(
    "red_tests",
    id_column(),
    Column("cluster_id", Id, nullable=False, index=True),
    Column("project", Name, nullable=False),
    Column("suite", Name, nullable=False),
    Column("branch", Name, nullable=False),
    Column("configuration", Word, nullable=False),
    Column("shard", Integer, nullable=False),
    Column("test_id", Id),
    Column("batch_id", Id, nullable=False),  # the latest in which it failed so
    Column("state", Word, nullable=False, server_default="failing"),
    Column("excused", Boolean, nullable=False, server_default="0"),  # by a quarantine
    Index(None, "project", "suite", "branch"),
)

due_diagnoses = table(
    "due_diagnoses",
    id_column(),
    Column("project", Name, nullable=False),
    Column("cluster_id", Id, nullable=False),
    Column("batch_id", Id, nullable=False),
    Column("problem", Text, nullable=False),
)

diagnoses = table(
    "diagnoses",
    id_column(),
    Column("cluster_id", Id, nullable=False),
    Column("batch_id", Id, nullable=False, index=True),  # whose logs the citations name
    Column("project", Name, nullable=False),
    Column("source", Word, nullable=False),
    Column("author", Name, nullable=False),
    Column("at", Time, nullable=False),
    Column("verdict", Word, nullable=False),
    Column("report", JSON, nullable=False),
    Column("attempt_id", Id),
    # On a person's verdict: the diagnosis that they judged, and how long the cluster had waited.
    Column("judged_source", Word),
    Column("judged_verdict", Word),
    Column("waited", Double[float](asdecimal=False)),
    Index(None, "cluster_id", "id"),
    Index(None, "source", "id"),
    Index(None, "source", "at"),
)

known_issues = table(
    "known_issues",
    id_column(),
    Column("project", Name, nullable=False, index=True),
    Column("cluster_id", Id, nullable=False),
    Column("title", Text, nullable=False),
    Column("verdict", Word, nullable=False),
    Column("ticket", Text, nullable=False),
    Column("owner", Name, nullable=False),
    Column("error", Text, nullable=False),
    Column("tests", Text, nullable=False),
    Column("saved_by", Name, nullable=False),
    Column("saved_at", Time, nullable=False),
    Column("closed_at", Time),
    Column("version", Integer, nullable=False, default=1),
)

# One row for each test that has passed and failed on one commit and configuration.
flaky_tests = table(
    "flaky_tests",
    Column("test_id", Id, primary_key=True, autoincrement=False),
    Column("flakes", Integer, nullable=False),  # the batches in which it did so
    Column("last_at", Time, nullable=False, index=True),
)

quarantines = table(
    "quarantines",
    Column("test_id", Id, primary_key=True, autoincrement=False),
    Column("project", Name, nullable=False),
    Column("owner", Name, nullable=False),
    Column("reason", Text, nullable=False),
    Column("until", Time, nullable=False, index=True),
    Column("signatures", JSON, nullable=False),  # the ways of failing that it excuses
    Column("version", Integer, nullable=False),
)

# What is known of why a cluster broke, in a batch where it was new or returned.
lineups = table(
    "lineups",
    id_column(),
    Column("project", Name, nullable=False),
    Column("cluster_id", Id, nullable=False, index=True),
    Column("batch_id", Id, nullable=False, index=True),
    Column("submission_id", Id, nullable=False),
    Column("branch", Name, nullable=False),
    Column("good_batch_id", Id),
    Column("good", Word),
    Column("bad", Word),
    Column("summary", Text, nullable=False, default=""),
    Column("stands_out", Boolean, nullable=False, default=False),
    Column("suspects", JSON, nullable=False, default=[]),
    Column("chances", JSON, nullable=False, default={}),  # by commit of the main line, to seed a bisection
    Column("differences", JSON, nullable=False, default=[]),
    Column("drifted", Boolean, nullable=False, default=False),
    Column("culprit", Word),
    Column("proof", JSON(none_as_null=True)),
    Column("culprit_files", JSON, nullable=False, default=[]),  # which later rankings learn from
    Index(None, "project", "culprit"),
)

fingerprints = table(
    "fingerprints",
    Column("batch_id", Id, primary_key=True, autoincrement=False),
    Column("machines", Text, nullable=False),
    Column("installed", Word, nullable=False),  # the digest of its `installed_versions`
)

installed_versions = table(
    "installed_versions",
    Column("digest", Word, primary_key=True),
    Column("versions", JSON, nullable=False),
)
