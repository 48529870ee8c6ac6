"""Why an answer is not exact. This names the fault; it never repairs it."""

from json import JSONDecodeError

from ticketproof import strict
from ticketproof.scoring.run import Row
from ticketproof.suite import Contract

# In the order in which they are looked for: an answer gets the first that applies.
FAILURES = {
    "error": "the backend failed, timed out or gave no answer",
    "truncation": "cut by the token limit",
    "fence": "wrapped in a Markdown code fence",
    "prose": "text before, after or instead of the object",
    "broken JSON": "empty, or starts as JSON and does not parse",
    "not an object": "valid JSON of another type",
    "wrong key": "a key is missing, or is not in the contract",
    "value outside the contract": "the right keys, with a value that is not allowed",
    "wrong label": "valid, but not the expected answer",
}


def failure(row: Row, contract: Contract) -> str | None:
    verdict = row.verdict
    if verdict.exact:
        return None
    if verdict.errored:
        return "error"
    if verdict.truncated:
        return "truncation"
    if verdict.schema_valid:
        return "wrong label"
    return _invalid(row.answer.raw, contract)


def _invalid(raw: str, contract: Contract) -> str:
    try:
        value = strict.decode(raw)
    except ValueError as error:
        if "```" in raw:
            return "fence"
        trails = isinstance(error, JSONDecodeError) and error.msg == "Extra data"
        starts_as_json = raw.lstrip("\ufeff \t\r\n")[:1] in ("", "{", "[")
        return "broken JSON" if starts_as_json and not trails else "prose"
    if not isinstance(value, dict):
        return "not an object"
    missing = any(field.required and name not in value for name, field in contract.fields.items())
    extra = contract.closed and not value.keys() <= contract.fields.keys()
    return "wrong key" if missing or extra else "value outside the contract"
