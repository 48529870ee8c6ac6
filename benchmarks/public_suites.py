"""Make the public suites from their published files: `python public_suites.py CLONES OUT`.

CLONES holds clones of PolyAI-LDN/task-specific-datasets, hellohaptik/HINT3 and
ZiyuYan9/consumer_complaints. docs/results.md has their credits and licences.
"""

import csv
import json
import random
import sys
from collections import Counter
from pathlib import Path

ACTIONS = {"make_open_apply_setup_get_activate": "new", "change": "change"}
ACTIONS |= {"cancel_close_leave_freeze": "cancel"}
HEADS = {"adults": "Number of adults", "kids": "Number of children", "rooms": "Number of rooms"}
HEADS |= {"people": "Number of people, when adults and children are not told apart"}
CURRENCIES = ["GBP", "USD", "EUR"]


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_folds(clones, domain, folds=range(20)):
    folder = clones / "task-specific-datasets/nlupp/data" / domain
    return [row for n in folds for row in json.loads((folder / f"fold{n}.json").read_bytes())]


def slot(row, name):
    return row.get("slots", {}).get(name, {}).get("value")


def shuffled(rows):
    return random.Random(0).sample(rows, len(rows))


def halves(rows):
    rows = shuffled(list(dict(rows).items()))
    return rows[: len(rows) // 2], rows[len(rows) // 2 :]


def listed(rows, field):
    return {"enum": sorted({label[field] for _, label in rows})}


def described(meaning, **schema):
    return {"description": f"{meaning}; null when not given.", **schema}


def banking77(clones):
    folder = clones / "task-specific-datasets/banking_data"
    dev, test = (
        shuffled([(row["text"], {"intent": row["category"]}) for row in read_csv(folder / name)])
        for name in ("train.csv", "test.csv")
    )
    return {"intent": listed(dev, "intent")}, dev, test


def mattress(clones):
    def read(split):
        rows = read_csv(clones / f"HINT3/dataset/v2/{split}/sofmattress_{split}.csv")
        unknown = {"NO_NODES_DETECTED": None}
        return [(r["sentence"], {"intent": unknown.get(r["label"], r["label"])}) for r in rows]

    dev = read("train")
    return {"intent": {"enum": [*listed(dev, "intent")["enum"], None]}}, dev, read("test")


def tags(clones):
    dev, test = (
        [(row["text"], {"tags": sorted(set(row.get("intents", ())))}) for row in rows]
        for rows in (read_folds(clones, "banking", folds) for folds in (range(12), range(12, 20)))
    )
    names = sorted({tag for _, label in dev + test for tag in label["tags"]})
    return {"tags": {"type": "array", "items": {"enum": names}, "uniqueItems": True}}, dev, test


def hotels(clones):
    rows = []
    for row in read_folds(clones, "hotels"):
        booking, counts = "booking" in row.get("intents", ()), {n: slot(row, n) for n in HEADS}
        actions = [ACTIONS[i] for i in row.get("intents", ()) if booking and i in ACTIONS]
        if len(actions) < 2 and (booking or any(counts.values())):
            rows.append((row["text"], {"action": actions[0] if actions else None, **counts}))
    count = {"type": ["integer", "null"], "minimum": 0, "maximum": 99}
    action = described("What the guest asks to do with a booking", enum=[*ACTIONS.values(), None])
    return {"action": action} | {n: described(HEADS[n], **count) for n in HEADS}, *halves(rows)


def payments(clones):
    named, others = [], []
    for row in read_folds(clones, "banking"):
        money = slot(row, "amount_of_money") or {}
        currency = money.get("currency") if money.get("currency") in CURRENCIES else None
        company = row.get("slots", {}).get("company_name", {}).get("text")
        label = {"amount": money.get("amount"), "currency": currency, "company": company}
        (named if money or company else others).append((row["text"], label))
    fields = {
        "amount": described("The amount of money", type=["number", "null"], minimum=0),
        "currency": described("Its currency", enum=[*CURRENCIES, None]),
        "company": described("The company, as written", type=["string", "null"], maxLength=60),
    }
    return fields, *halves(named + shuffled(others)[: len(named) // 2])


def complaints(clones):
    labels = {
        text: {"product": row["Product"], "issue": row["Issue"]}
        for row in read_csv(clones / "consumer_complaints/complaints_sample.csv")
        if (text := row["Consumer complaint narrative"].strip())
    }
    counts = Counter(pair for label in labels.values() for pair in label.items())
    rows = [(t, label) for t, label in labels.items() if min(map(counts.get, label.items())) >= 10]
    return {name: listed(rows, name) for name in ("product", "issue")}, *halves(rows)


def write(folder, fields, dev, test):
    folder.mkdir(parents=True)
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    (folder / "schema.json").write_text(json.dumps(schema | {"additionalProperties": False}))
    for split, rows in (("dev", dev), ("test", test)):
        with (folder / f"{split}.jsonl").open("w") as file:
            for number, (text, label) in enumerate(rows):
                ticket = {"id": f"{split}-{number:05}", "text": text, "expected": label}
                print(json.dumps(ticket), file=file)


if __name__ == "__main__":
    clones, out = map(Path, sys.argv[1:])
    for make in (banking77, mattress, tags, hotels, payments, complaints):
        write(out / make.__name__, *make(clones))
