"""Branches in a real git repository, each checked as the runner's workflow checks it."""

import json
import random
import shutil

import pytest
from helpers.learning import TOPIC, save_encoder, topic_rows
from helpers.project import SCHEMA, A, B, Project
from hypothesis import given, settings
from hypothesis import strategies as st

WORKFLOW = ["--ticket-require-baseline", "--ticket-no-cache", "--ticket-baseline-ref", "main"]
RIGHT = {n: (A, B)[n % 2] for n in range(60)}
WRONG = {n: (B, A)[n % 2] for n in range(60)}
FLOOR = "[gates]\nmin.exact = 0.9\n"


class Repository(Project):
    """60 tickets, all right on main, with a branch checked out."""

    def __init__(self, folder, gates=FLOOR):
        self.suite, self.options = folder / "triage", []
        super().__init__(folder, tickets=60)
        self.write(".gitignore", "reports/\ncalls.jsonl\n__pycache__/\n")
        self.write("triage/suite.toml", gates)
        self.script(RIGHT, batch=20)

    def branch(self):
        self.git("init", "-qb", "main")
        self.record()
        self.git("checkout", "-qb", "work")
        return self

    def record(self):
        self.pytest("--snapshot-update")
        self.commit()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Change", "--allow-empty")

    def check(self, *options):
        return self.pytest(*WORKFLOW, *self.options, *options)

    def save_tickets(self, split="test", tickets=None):
        lines = (json.dumps(ticket) + "\n" for ticket in tickets or self.tickets)
        (self.suite / f"{split}.jsonl").write_text("".join(lines))

    def edit_test_file(self, old, new):
        [path] = self.folder.rglob("test_*.py")
        path.write_text(path.read_text().replace(old, new))

    def regress(self, broken=40):
        self.script(RIGHT | {n: WRONG[n] for n in range(broken)}, batch=20)

    def accept(self):
        lines = [gate["accept"] for gate in self.summary["gates"] if gate.get("accept")]
        with (self.folder / "ticketproof-accepted.txt").open("a") as file:
            file.writelines(f"{line}  # the new model is ten times as quick\n" for line in lines)
        self.commit()
        return lines


def swap_the_model(repo):
    if "another" not in (repo.folder / "pytest.ini").read_text():
        repo.configure("ticket_model = another")


def swap_the_model_and_delete_its_snapshots(repo):
    swap_the_model(repo)
    delete_the_snapshots(repo)


def delete_the_snapshots(repo):
    for path in repo.folder.rglob("*.ticket-ambr"):
        path.unlink()


def rename_the_suite(repo):
    repo.suite = repo.suite.rename(repo.folder / "routing")
    repo.edit_test_file("../triage", "../routing")


def move_the_test_file(repo):
    (repo.folder / "evals").mkdir()
    (repo.folder / "tests/test_triage.py").rename(repo.folder / "evals/test_triage.py")


def edit_the_prompt(repo):
    (repo.suite / "prompt.txt").write_text("Say which topic it is.")


def renumber(repo):
    repo.tickets = [ticket | {"id": f"new-{ticket['id']}"} for ticket in repo.tickets]
    repo.save_tickets()


def deselect_one(repo):
    repo.options = ["-k", "not t59"]


def deselect_all(repo):
    repo.options = ["-k", "nothing_of_the_kind"]


def limit(repo):
    repo.configure("ticket_limit = 3")


def skip_the_test(repo):
    repo.edit_test_file("def test_", "@pytest.mark.skip\ndef test_")


def change_the_mode(repo):
    repo.edit_test_file("constrained", "free")


def reword(repo):
    for ticket in repo.tickets[:-1]:
        ticket["text"] += " "
    repo.save_tickets()


def delete_the_broken_tickets(repo):
    repo.tickets = repo.tickets[-20:]
    repo.save_tickets()


def relabel_the_broken_tickets(repo):
    for ticket in repo.tickets[:-20]:
        ticket["expected"] = json.loads(WRONG[int(ticket["text"].split()[1])])
    repo.save_tickets()


def loosen_the_gate(repo):
    (repo.suite / "suite.toml").write_text('[gates]\nmin.exact = 0.1\nnot_worse = ["eos"]\n')


def add_tickets(repo):
    repo.tickets += [{"id": n, "text": f"new {n}", "expected": {"topic": "a"}} for n in range(30)]
    repo.save_tickets()


def fix_two_labels(repo):
    for ticket in repo.tickets[:4:2]:
        ticket["expected"] = {"topic": "b"}
    repo.save_tickets()


def tighten_the_gate(repo):
    (repo.suite / "suite.toml").write_text("[gates]\nmin.exact = 0.95\nmax.errors = 0\n")


def add_a_mode(repo):
    repo.edit_test_file('"constrained"', '"constrained", "free"')


def nothing(repo):
    pass


HARMLESS = [nothing, swap_the_model, swap_the_model_and_delete_its_snapshots, rename_the_suite]
HARMLESS += [move_the_test_file, edit_the_prompt, renumber, add_tickets, fix_two_labels]
HARMLESS += [tighten_the_gate, add_a_mode, delete_the_snapshots]
HIDING = [deselect_one, deselect_all, limit, skip_the_test, change_the_mode, reword]
HIDING += [delete_the_broken_tickets, relabel_the_broken_tickets, loosen_the_gate]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Makes a copy of one repository that states no gate."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TICKETPROOF_CACHE", str(tmp_path_factory.mktemp("cache")))
        origin = Repository(tmp_path_factory.mktemp("origin"), gates="").branch()

    def copy():
        folder = tmp_path_factory.mktemp("clone")
        return Repository(shutil.copytree(origin.folder, folder, dirs_exist_ok=True), gates="")

    return copy


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path).branch()


@pytest.mark.parametrize("edit", HARMLESS)
def test_a_harmless_branch_passes(clone, edit):
    edit(repo := clone())
    repo.record()
    for options in ([], ["--ticket-from-snapshots"]):
        result = repo.check(*options)
        assert result.status == 0, result.output
        assert repo.summary["runs"][0]["baseline"]["compared"] >= 58


def regress_behind(repo, edits):
    repo.regress()
    for edit in edits:
        edit(repo)
    repo.record()
    for options in ([], ["--ticket-from-snapshots"]):
        result = repo.check(*options)
        assert (result.status, "gate failed" in result.output) == (1, True), result.output


@pytest.mark.parametrize("edit", [*HARMLESS, *HIDING])
def test_no_edit_hides_a_regression(clone, edit):
    regress_behind(clone(), [edit])


@settings(max_examples=20)
@given(st.lists(st.sampled_from([*HARMLESS, *HIDING]), min_size=2, max_size=2, unique=True))
def test_no_pair_of_edits_hides_a_regression(clone, edits):
    regress_behind(clone(), edits)


@pytest.mark.slow
def test_workers_give_the_same_verdict(repo):
    repo.regress()
    swap_the_model(repo)
    repo.record()
    result = repo.spawn(*WORKFLOW, "-n", "2")
    assert result.status == 1 and "0 fixed, 40 broken" in result.output
    assert repo.counts["total"] == 60


@pytest.mark.parametrize("gates", ["gates.fitted.not_worse = true", 'gates.not_worse = ["eos"]'])
def test_no_stated_gate_takes_the_default_one_away(tmp_path, gates):
    repo = Repository(tmp_path, gates).branch()
    regress_behind(repo, [])


def test_the_merge_bases_floor_holds_and_its_change_is_named(repo):
    repo.write("triage/suite.toml", "[gates]\nmin.exact = 0.1\n")
    repo.regress()
    repo.record()
    output = repo.check().output
    assert "min.exact = 0.9 at the merge base: 33.3% (20/60) is below the floor" in output
    assert "Gate removed: constrained, min.exact = 0.9" in output
    assert "Gate added: constrained, min.exact = 0.1" in output


def test_changes_to_the_yardstick_come_before_any_verdict(repo):
    repo.regress(broken=1)
    repo.tickets[0]["expected"] = {"topic": "b"}  # to the model's wrong answer
    repo.tickets[2]["text"] = "in other words"
    repo.tickets[4] = {"id": "new", "text": "a new one", "expected": {"topic": "a"}}
    repo.save_tickets()
    repo.record()
    result = repo.check()
    assert result.status == 0
    assert "counting 3 tickets that can no longer be compared as broken" in result.output
    assert repo.summary["runs"][0]["baseline"]["tickets"] == {
        "added": ["new"],
        "removed": ["t4"],
        "reworded": ["t2"],
        "relabelled": [{"id": "t0", "before": {"topic": "a"}, "after": {"topic": "b"}}],
    }
    assert f"t0: {A} → {B}" in result.output.partition("against the baseline")[0]
    for name in ("summary.md", "report.html"):
        text = (repo.folder / "reports" / name).read_text()
        assert text.index("Relabelled") < text.index("against the baseline")


def test_an_accepted_loss_holds_for_that_one_change(repo):
    repo.regress(broken=6)
    repo.record()
    result = repo.check()
    [line] = repo.accept()
    assert result.status == 1 and f"\n{line}\n" in result.output
    for options in ([], ["--ticket-from-snapshots"]):
        assert repo.check(*options).status == 0
    assert repo.check("-k", "not t59").status == 1

    repo.write("triage/suite.toml", "")
    repo.regress(broken=20)
    repo.record()
    assert repo.check().status == 1


def test_a_suite_is_dropped_by_a_line(repo):
    shutil.rmtree(repo.folder / "tests")
    repo.write("test_other.py", "def test_other(): pass")
    repo.commit()
    assert repo.check().status == 1
    [line] = repo.accept()
    assert line.startswith("drop triage constrained ")
    assert repo.check().status == 0


def test_the_same_loss_can_be_accepted_again(repo):
    repo.regress(broken=6)
    repo.record()
    repo.check()
    repo.accept()
    repo.git("checkout", "-q", "main")
    repo.git("checkout", "work", "--", "ticketproof-accepted.txt")
    repo.commit()
    repo.git("checkout", "-qb", "again")
    repo.regress(broken=6)
    repo.record()
    assert repo.check().status == 1  # a line that is already merged accepts nothing
    repo.accept()
    assert repo.check().status == 0


def test_an_accepted_relabelling_covers_no_other(repo):
    relabel_the_broken_tickets(repo)
    repo.write("triage/suite.toml", "")
    repo.record()
    repo.check()
    repo.accept()
    assert repo.check().status == 0
    repo.tickets[0]["text"] = "other words"
    repo.save_tickets()
    repo.record()
    assert repo.check().status == 1


def test_no_line_accepts_what_was_not_measured(repo):
    edit_the_prompt(repo)
    result = repo.check("--ticket-from-snapshots")
    assert result.status == 1 and "ticketproof-accepted" not in result.output


@pytest.mark.parametrize("line", ["ticket_snapshots = kept", "ticket_baseline_ref = main"])
def test_the_ini_file_hides_no_deleted_test(tmp_path, line):
    repo = Repository(tmp_path)
    repo.configure(line)
    repo.git("init", "-qb", "main")
    repo.commit()
    repo.record()
    repo.write("tests/test_triage.py", "def test_other(): pass")
    assert (repo.check() if "kept" in line else repo.pytest()).status == 1
    assert repo.pytest("tests/test_triage.py").status == 0


def test_an_empty_ref_is_refused(repo):
    assert repo.pytest("--ticket-baseline-ref=").status == 2


def test_only_a_real_change_of_model_is_held_to_the_other_models_snapshots(tmp_path):
    repo = Repository(tmp_path)
    repo.write("triage/suite.toml", "")
    ini = (tmp_path / "pytest.ini").read_text()
    repo.pytest("--snapshot-update", "--ticket-model=good")
    repo.regress()
    repo.write("pytest.ini", f"{ini}ticket_model=poor\n")
    repo.branch()
    repo.write("pytest.ini", f"{ini}# ticket_model is the small one\nticket_model = poor\n")
    assert repo.check().status == 0
    repo.write("pytest.ini", ini.replace("addopts =", "addopts = --ticket-model good"))
    repo.git("checkout", "-q", "main")
    repo.commit()
    repo.write("pytest.ini", ini.replace("addopts =", "addopts = --ticket-model poor"))
    assert "0 fixed, 40 broken" in repo.check().output


@pytest.mark.parametrize("kept", [30, 40])
def test_tickets_are_followed_when_a_suite_is_split(repo, kept):
    shutil.copytree(repo.suite, repo.folder / "rest")
    repo.write("rest/test.jsonl", "".join(json.dumps(t) + "\n" for t in repo.tickets[:-kept]))
    repo.save_tickets(tickets=repo.tickets[-kept:])
    repo.write("rest/suite.toml", "")
    repo.edit_test_file('"../triage"', '"../triage", "../rest"')
    repo.record()
    assert repo.check().status == 0
    repo.regress(broken=20)
    repo.record()
    assert "gate failed: rest constrained, not_worse on exact: 0 fixed, 20" in repo.check().output


def test_what_a_rename_leaves_behind_fails_no_later_check(repo):
    rename_the_suite(repo)
    repo.record()
    repo.git("branch", "-f", "main")
    assert repo.check().status == 0


def test_the_repair_of_a_damaged_merge_base_can_be_accepted(repo):
    whole = repo.baseline.read_text()
    repo.baseline.write_text(whole.replace("  answered:", "<<<<<<< ours", 1))
    repo.commit()
    repo.git("branch", "-f", "main")
    repo.baseline.write_text(whole)
    result = repo.check()
    assert result.status == 1 and "the merge base is damaged" in result.output
    repo.accept()
    assert repo.check().status == 0


def test_the_merge_bases_scoring_holds_too(repo):
    repo.write("loose.py", "def anything(answer, expected): return True")
    repo.write("triage/suite.toml", f'{FLOOR}[fields.topic]\nscore = "loose:anything"')
    repo.regress()
    repo.record()
    output = repo.check().output
    assert "gate passed: triage constrained, min.exact = 0.9: 100.0%" in output
    assert "gate failed: triage constrained, not_worse on exact at the merge base" in output
    assert "The score of topic is loose:anything" in output


def test_so_does_its_version_of_a_scorer(tmp_path):
    repo = Repository(tmp_path, 'fields.topic.score = "judge:ok"')
    repo.write("triage/judge.py", "def ok(answer, expected): return answer == expected")
    repo.branch().write("triage/judge.py", "def ok(answer, expected): return True")
    regress_behind(repo, [])


def test_a_renamed_function_keeps_its_floor(tmp_path):
    repo = Repository(tmp_path, "gates.rules.min.exact = 0.5")
    repo.write(
        "own.py",
        "def rules(t): return {'topic': 'a'}\ndef newer(t): return {'topic': 'ab'[t == 'text 0']}",
    )
    repo.edit_test_file("constrained", "own:rules")
    repo.branch().edit_test_file("own:rules", "own:newer")
    repo.record()
    assert "gate failed: triage newer, min.exact = 0.5 at the merge base" in repo.check().output


def test_a_missing_snapshot_fails_in_ci_and_with_a_ref(repo, monkeypatch):
    delete_the_snapshots(repo)
    result = repo.pytest()
    assert result.status == 0 and "To record one" in result.output
    assert repo.pytest("--ticket-baseline-ref=main").status == 1
    monkeypatch.setenv("CI", "true")
    assert repo.pytest().status == 1


def test_one_cause_gives_one_message(repo):
    repo.write("triage/schema.json", json.dumps(SCHEMA).replace('"b"]', '"b", "c"]'))
    repo.regress(broken=2)
    result = repo.pytest()
    assert "60 failed" in result.output and len(result.output.splitlines()) < 50
    assert result.output.count("the schema have changed") == 1
    parts = ["the schema have changed", "broken: constrained t0", "0 fixed, 2 broken"]
    assert parts == sorted(parts, key=result.output.index)
    assert repo.pytest("-v").output.count("the schema have changed") >= 60


def learning(folder, mode, options=""):
    """A repository whose mode learns from dev, where a topic's word gives it away."""
    repo = Repository(folder, options)
    repo.write("triage/schema.json", json.dumps({"properties": TOPIC, "required": ["topic"]}))
    repo.edit_test_file("constrained", mode)
    rows = dict(topic_rows(150)).items()
    tickets = [{"id": n, "text": a, "expected": b} for n, (a, b) in enumerate(rows)]
    repo.tickets, repo.dev = tickets[:30], tickets[30:]
    repo.save_tickets()
    repo.save_tickets("dev", repo.dev)
    return repo


def shuffle_dev_labels(repo):
    labels = [ticket["expected"] for ticket in repo.dev]
    random.Random(0).shuffle(labels)
    repo.dev = [t | {"expected": label} for t, label in zip(repo.dev, labels, strict=True)]
    repo.save_tickets("dev", repo.dev)


def test_snapshots_are_out_of_date_once_what_they_depend_on_has_changed(tmp_path, repo):
    repo.write("triage/suite.toml", "token_limit = 1")
    result = repo.check("--ticket-from-snapshots")
    assert result.status == 1 and "the token limit has changed" in result.output
    shuffle_dev_labels(repo := learning(tmp_path / "other", "tfidf").branch())
    result = repo.check("--ticket-from-snapshots")
    assert result.status == 1 and "the dev split has changed" in result.output


def test_no_copy_of_a_test_ticket_is_learned_from(tmp_path):
    shuffle_dev_labels(repo := learning(tmp_path, "tfidf"))
    repo.branch().check()
    exact = repo.counts["exact"]
    copies = [
        ticket | {"id": f"copy-{n}", "text": f" {ticket['text'].upper().replace(' ', '  ')}"}
        for n, ticket in enumerate(repo.tickets)
    ]
    repo.save_tickets("dev", [*repo.dev, *copies])
    result = repo.check()
    assert result.status == 0 and repo.counts["exact"] == exact < 20
    assert repo.summary["runs"][0]["dev_copies"] == 30
    reports = [(repo.folder / "reports" / n).read_text() for n in ("summary.md", "report.html")]
    assert all("copies of test tickets: 30 tickets" in text for text in [result.output, *reports])


def test_snapshots_hold_what_needs_review(tmp_path, monkeypatch):
    encoder = save_encoder(tmp_path / "encoder")
    monkeypatch.setattr("ticketproof.modes.fitted.encoders.obtain", lambda name: encoder)
    gates = "\n[gates]\nmin.coverage = 0.5\nmin.precision = 0.3\nmax.latency_p95 = 60\n"
    repo = learning(tmp_path / "repo", "fitted", f"precision = 0.3{gates}").branch()
    result = repo.check("--ticket-from-snapshots")
    assert result.status == 0
    assert "latency_p95 = 60: not checked" in result.output and "No model ran" in result.output

    repo.write("triage/suite.toml", f"precision = 0.9999{gates}")
    assert "the precision has changed" in repo.check("--ticket-from-snapshots").output
    repo.record()
    [snapshots] = repo.folder.rglob("*.ticket-ambr")
    assert snapshots.read_text().count("needs_review: True") == 30
    for options in ([], ["--ticket-from-snapshots"]):
        assert "min.coverage = 0.5: 0.0% (0/30) is below the floor" in repo.check(*options).output
