"""`benchmarks/public_suites.py`, on fictional rows in the layouts of the published files."""

import json
import subprocess
import sys

from helpers.exports import as_csv

from ticketproof.suite import load_suite


def publish(folder):
    def put(name, text):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    for split in ("train", "test"):
        rows = [["text", "category"], [f"Card lost, {split}", "lost_card"]]
        put(f"task-specific-datasets/banking_data/{split}.csv", as_csv(rows))
        rows = [["sentence", "label"], [f"Price, {split}?", "COST"]]
        rows += [["Hello", "NO_NODES_DETECTED"]] * (split == "test")
        put(f"HINT3/dataset/v2/{split}/sofmattress_{split}.csv", as_csv(rows))
    for n in range(20):
        money = {"amount_of_money": {"value": {"amount": 5.0, "currency": "ambiguous"}}}
        bank = [{"text": f"Refund 5, case {n}", "intents": ["refund"], "slots": money}]
        hotel = [{"text": f"Change booking {n}", "intents": ["booking", "change"]}]
        for domain, rows in (("banking", bank), ("hotels", hotel)):
            content = json.dumps([*rows, {"text": f"Hello {n}"}])
            put(f"task-specific-datasets/nlupp/data/{domain}/fold{n}.json", content)
    rows = [["Loan", "Fees" if n else "Rare", f"Complaint {n}"] for n in range(13)]
    header = ["Product", "Issue", "Consumer complaint narrative"]
    put("consumer_complaints/complaints_sample.csv", as_csv([header, *rows, ["Loan", "Fees", ""]]))


def test_every_suite_loads_with_its_rows(pytestconfig, tmp_path):
    publish(tmp_path)
    script = pytestconfig.rootpath / "benchmarks/public_suites.py"
    subprocess.run([sys.executable, script, tmp_path, tmp_path / "data"], check=True)
    suites = {path.name: load_suite(path) for path in (tmp_path / "data").iterdir()}
    assert {name: (len(s.read("dev")), len(s.read("test"))) for name, s in suites.items()} == {
        "banking77": (1, 1),
        "mattress": (1, 2),
        "tags": (24, 16),
        "hotels": (10, 10),
        "payments": (15, 15),
        "complaints": (6, 6),
    }
    assert suites["mattress"].read("test")[1].expected == {"intent": None}
    assert suites["hotels"].read("test")[0].expected["action"] == "change"
