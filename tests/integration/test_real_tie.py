"""A tie through the plugin, on a tiny model, with nothing stubbed."""

import json

import pytest
import torch
from helpers.contracts import tiny_vocabulary
from helpers.project import SCHEMA, A, B, Project
from helpers.tiny import save_model
from safetensors.torch import load_file, save_file

from ticketproof.snapshots.file import read_snapshots


@pytest.fixture
def project(tmp_path):
    """Its model gives `a` and `b` the same logit but for a hair. `c` is never close to either."""
    project = Project(tmp_path, tickets=1, scripted=False)
    schema = SCHEMA | {"properties": {"topic": {"enum": ["a", "b", "c"]}}}
    project.write("triage/schema.json", json.dumps(schema))
    path = save_model(tmp_path / "tiny") / "model.safetensors"
    weights, (a, b, c) = load_file(path), (tiny_vocabulary().encode(x)[0] for x in "abc")
    project.configure(f"ticket_model = {path.parent}\nticket_device = cpu")
    for sign in (1, -1):  # one of the two puts `c` last
        head = weights["lm_head.weight"]
        head[a] = sign * torch.ones_like(head[a])
        head[b], head[c] = head[a] * (1 + 1e-5), -head[a]
        save_file(weights, path)
        project.pytest("--snapshot-update")
        if project.rows[0]["raw"] in (A, B):
            break
    [project.baseline] = project.baseline.parent.iterdir()
    return project


def record(project, raw):
    """As if another machine had recorded `raw`."""
    [snapshot] = read_snapshots(project.baseline).snapshots.values()
    text = project.baseline.read_text()
    project.baseline.write_text(
        text.replace(f"answered: {snapshot.answer.raw!r}", f"answered: {raw!r}")
    )


def test_a_near_equal_answer_is_a_tie_and_a_distant_one_is_not(project):
    record(project, A)
    result = project.pytest()
    assert (result.status, "1 snapshot passed" in result.output) == (0, True)
    assert [(row["raw"], row["tie"]) for row in project.rows] == [(B, True)]

    record(project, '{"topic":"c"}')
    result = project.pytest()
    assert (result.status, "1 snapshot failed" in result.output) == (1, True)


def test_no_change_to_the_prompts_tokens_is_a_tie(project):
    record(project, A)
    project.baseline.write_text(
        project.baseline.read_text().replace("prompt_hash: '", "prompt_hash: '0")
    )
    result = project.pytest()
    assert (result.status, "tokens as sent have changed" in result.output) == (1, True)
