"""However an export was saved, it gives the same rows."""

import io
import json
import unicodedata
from pathlib import Path

import openpyxl
import pytest
from helpers.exports import COLUMNS, as_csv, desk_fixture, tickets_of  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st

from ticketproof.data.columns import is_blank, ticket_text
from ticketproof.data.readers import Export
from ticketproof.modes.fitted.replies import own_words
from ticketproof.modes.fitted.words import readable

HEADER = ["Id", "Text", "Label"]
ROWS = [
    ["007", 'Café "Müller"; 49,90 €\nsecond line', "Billing"],
    ["008", "I was charged £20 and then £30 for the delivery, not £50", "Delivery"],
    ["009", "=1+1 {text} charset=koi8-r", "Billing"],
]
CLEAN = as_csv([HEADER, *ROWS])
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def workbook(*sheets, merge=None):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    if merge:
        sheet.merge_cells(merge)
    book.save(data)
    return data.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": as_csv([HEADER, *ROWS, [""] * 3], delimiter=";").encode("cp1252"),
    "unicode.txt": as_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "old-mac.CSV": CLEAN.replace("\r\n", "\r").replace("\n", "\r"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "titled.csv": "sep=,\nTickets; January\n\n" + as_csv([["ID ", "text", " LABEL"], *ROWS]),
    "spaced.csv": "\n".join(
        ", ".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in [HEADER, *ROWS]
    ),
    "joined.csv": as_csv([HEADER, ROWS[0]]) + "\ufeff" + as_csv([HEADER, *ROWS[1:]]),
    "jira.csv": as_csv(
        [["Id", "Text", "Text", "Custom field (Label)"], *([i, "", t, c] for i, t, c in ROWS)]
    ),
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "no-suffix": LINES,
    "array.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"users": [{"Name": "x"}] * 9, "tickets": RECORDS}, indent=1),
    "book.xlsx": workbook([["Notes"]], [["Tickets"], [], HEADER, *ROWS]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_tickets(desk, name):
    desk.init(SAVED[name], "--id", "Id", name=name)
    assert [[t["id"], t["text"], t["expected"]["Label"]] for t in tickets_of()] == ROWS


def test_the_public_exports_give_one_suite(desk, shared):
    suites = {}
    for path in (shared / "exports").iterdir():
        if path.suffix != ".md":
            columns = [
                c.replace("Subject", "Summary") if "jira" in path.name else c for c in COLUMNS
            ]
            desk("init", path.name, "--from", path, *columns)
            names = ("schema.json", "dev.jsonl", "test.jsonl")
            suites[path.name] = [Path(path.name, name).read_bytes() for name in names]
    assert len(suites) > 1
    assert suites == dict.fromkeys(suites, suites["clean.csv"])


def two_tickets(first, second, encoding):
    return as_csv([["Text", "Label"], [first, "billing"], [second, "login"]]).encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "first", "second"),
    [
        (
            "cp1250",
            "Przesyłka nie dotarła, proszę o zwrot pieniędzy. Faktura zawiera błąd w nazwie.",
            "Nie mogę się zalogować, chociaż zmieniłem hasło. Proszę o pomoc, bo już tracę czas.",
        ),
        ("cp1250", "Faktura má špatnou částku, vraťte mi peníze.", "Nemůžu se přihlásit k účtu."),
        ("cp1251", "Заказ не пришёл вовремя", "Верните деньги"),
        ("cp1254", "Kargom ulaşmadı, lütfen iade yapın.", "Hesabıma giriş yapamıyorum."),
        ("shift_jis", "注文した商品がまだ届きません。", "アカウントにログインできません。"),
        ("mac_roman", "I can’t find the “invoice” page.", "It doesn’t let me log in – why?"),
    ],
)
def test_a_code_page_is_recognised(desk, encoding, first, second):
    assert "by a guess" in desk.init(two_tickets(first, second, encoding))
    assert [ticket["text"] for ticket in tickets_of()] == [first, second]


def test_a_named_encoding_wins(desk):
    desk.init(two_tickets("From Иван", "No login", "koi8-r"), "--encoding", "koi8-r")
    assert tickets_of()[0]["text"] == "From Иван"


@pytest.mark.parametrize(
    "texts",
    [
        ["I paid £5 twice.", "The café’s manager cannot log in since Monday."],
        ["Où est le reçu de 12 € ?", "Je n’accède plus à mon compte."],
        ["Há um erro na cobrança.", "Você não pode ver as informações?"],
    ],
)
def test_western_text_needs_no_name(desk, texts):
    assert "by a guess" in desk.init(two_tickets(*texts, "cp1252"))
    assert [ticket["text"] for ticket in tickets_of()] == texts


def test_a_dotted_name_reaches_into_json(desk):
    issues = [{"fields": {"summary": text, "kind": {"name": kind}}} for _, text, kind in ROWS]
    Path("jira.json").write_text(json.dumps({"issues": issues}))
    columns = ["--text", "fields.summary", "--label", "fields.kind.name"]
    desk("init", "suite", "--from", "jira.json", *columns)
    assert [t["expected"]["fields.kind.name"] for t in tickets_of()] == [row[2] for row in ROWS]


def test_a_workbook_keeps_merged_labels_and_stored_numbers(desk):
    rows = [HEADER, [1, "first", 1.234], [2, "second one"], [3, "and a third", "#N/A"]]
    output = desk.init(workbook(rows, merge="C2:C3"), "--id", "Id", name="book.xlsx")
    assert [(t["id"], t["expected"]["Label"]) for t in tickets_of()] == [("1", 1.234), ("2", 1.234)]
    assert "spreadsheet error (line 4)" in output


def test_a_sheet_must_be_chosen_among_equals(desk):
    book = workbook([HEADER, *ROWS], [HEADER, *ROWS[:2]])
    assert "--sheet" in desk.init(book, name="book.xlsx", status=2)
    assert "2 tickets" in desk.init(book, "--sheet", "Sheet2", name="book.xlsx")


def test_a_cell_of_a_megabyte(desk):
    desk.init(as_csv([HEADER, *ROWS, ["", "word " * 200_000 + "end", "Billing"]]))
    assert len(tickets_of()[-1]["text"]) == 1_000_003


def read(text):
    return Export(Path("x.csv")).table(io.BytesIO(text.encode()), ["Text"])


def test_commas_in_a_single_column_are_text():
    assert [row.cells for row in read('Text\nyes, no\n"a, b"\n').rows()] == [["yes, no"], ["a, b"]]


CELLS = st.text(st.sampled_from(list('ab ,;\t|"\n\r\0é£退')), max_size=8)


@given(st.lists(st.lists(CELLS, min_size=3, max_size=3), max_size=6), st.sampled_from(",;\t|"))
def test_any_cell_comes_back_as_written(rows, separator):
    table = read(as_csv([HEADER, *rows], delimiter=separator))
    assert [row.cells for row in table.rows()] == [row for row in rows if not is_blank(row)]


@given(st.lists(st.text(st.sampled_from(list("e\u0301 \xa0\r\nx")))))
def test_a_tickets_text_is_cleaned_once_and_for_all(cells):
    assert ticket_text([ticket_text(cells)]) == ticket_text(cells)


def test_quotes_in_an_unquoted_file_join_no_rows():
    lines = ['"Urgent: no picture\ta', "Lost\tb", 'My screen is 27"\ta', "Late\tb"]
    table = read("\n".join(["Text\tLabel", *lines]))
    assert ["\t".join(row.cells) for row in table.rows()] == lines


def test_a_workbook_gives_numbers_as_they_are_shown(desk):
    book = openpyxl.Workbook()
    for row in [HEADER, [1234, "first", "a"], [7, "another", "b"]]:
        book.active.append(row)
    book.active["A2"].number_format, book.active["A3"].number_format = "00000", '"INV-"000'
    book.save(data := io.BytesIO())
    desk.init(data.getvalue(), "--id", "Id", name="book.xlsx")
    assert [ticket["id"] for ticket in tickets_of()] == ["01234", "INV-007"]


def test_nan_is_an_empty_cell(desk):
    lines = (json.dumps(record | {"score": float("nan")}) for record in RECORDS)
    assert "3 tickets" in desk.init("\n".join(lines), name="pandas.jsonl")


OUTLOOK = (
    '<html xmlns:o="urn:schemas-microsoft-com:office:office"><head><style><!-- p.MsoNormal '
    '{margin:0cm} --></style></head><body><p class="MsoNormal">My caf&eacute; order<o:p></o:p></p>'
    "<p>is&nbsp;<b>late</b></p></body></html>"
)
JIRA = {
    "type": "doc",
    "version": 1,
    "content": [
        {"type": "paragraph", "content": [{"type": "text", "text": "My café order"}]},
        {"type": "paragraph", "content": [{"type": "text", "text": t} for t in ("is ", "late")]},
    ],
}
GMAIL = '<div dir="ltr">My café order<div>is <i>late</i></div></div>'


@pytest.mark.parametrize("cell", [OUTLOOK, GMAIL, f"[code]{GMAIL}[/code]", JIRA, json.dumps(JIRA)])
def test_markup_becomes_words(cell):
    assert ticket_text([cell]).split() == ["My", "café", "order", "is", "late"]


@pytest.mark.parametrize(
    "text",
    [
        "if a < b and c > d it crashes",
        "<div> is not rendered on your checkout page",
        "Your widget prints <b>Total</b> with the tags",
        "<ana@example.com> wrote that &amp; shows up",
        '{"type": "error", "content": "no"}',
    ],
)
def test_text_with_a_tag_in_it_stays_as_typed(text):
    assert ticket_text([text]) == text


@pytest.mark.parametrize("last", ["Refund £25 please", "Refund €25 please", "It doesn’t work"])
def test_one_late_western_character_is_judged_with_the_rows_before_it(desk, last):
    rows = [[f"My parcel number {n} has not arrived, where is it?", "ab"[n % 2]] for n in range(9)]
    desk.init(as_csv([["Text", "Label"], *rows, [last, "a"]]).encode("cp1252"))
    assert tickets_of()[-1]["text"] == last


@pytest.mark.parametrize(
    "html",
    [
        '<div>Any news?</div><blockquote type="cite">Wrong total<br>again</blockquote>',
        'Any news?<br><div class="gmail_quote"><blockquote>Wrong total<p>again</blockquote></div>',
    ],
)
def test_a_blockquote_is_not_the_customers_own_words(html):
    assert "> Wrong total" in ticket_text([html])
    assert own_words(ticket_text([html])) == "Any news?"


@pytest.mark.parametrize(
    "end", ["Kind regards,\nAnn", "From: Support\nSent: Monday\nSubject: Order\n\nIt has shipped."]
)
def test_a_signature_or_an_earlier_mail_hides_no_later_column(end):
    text = ticket_text(["Laptop", f"Any news?\n\n{end}", "Now it smokes!", "Two\nlines", "End"])
    assert own_words(readable(text)) == "Laptop\n\nAny news?\n\nNow it smokes!\n\nTwo\nlines\n\nEnd"


def test_a_date_in_a_jira_document_is_kept():
    due = [
        {"type": "text", "text": "due"},
        {"type": "date", "attrs": {"timestamp": "1772582400000"}},
    ]
    assert ticket_text([{"type": "doc", "content": due}]) == "due 2026-03-04"
