// The tabs and the ticket table.

const PAGE_SIZE = 25;
const LONG_TEXT = 420;

function setUpTabs(nav) {
  const buttons = [...nav.children];
  const panels = document.querySelectorAll(nav.dataset.panels);
  const choose = (chosen) =>
    buttons.forEach((button, index) => {
      button.setAttribute("aria-pressed", button === chosen);
      panels[index].hidden = button !== chosen;
    });
  buttons.forEach((button) => button.addEventListener("click", () => choose(button)));
  choose(nav.querySelector("[data-first]") ?? buttons[0]);
}

function outcomes(answer) {
  const own = answer.failure ? ["not exact", answer.failure] : ["exact"];
  return [...own, answer.change, answer.review && "needs review"];
}

const tag = (text, tone) => element("span", `tag ${tone}`, text);
const line = (name, ...content) =>
  element("div", "line", element("span", "quiet", name), element("div", "", ...content));

function answerLines(answer, expected) {
  const raw = tokensOf(answer.raw);
  let wrong = new Set();
  if (answer.right) wrong = wrongMembers(raw, answer.right);
  else if (answer.failure) wrong = unmatched(raw, expected);
  const tags = [tag(answer.failure ?? "exact", answer.failure ? "failed" : "passed")];
  if (answer.change) tags.push(tag(answer.change, answer.change));
  if (answer.review) tags.push(tag("needs review", "skipped"));
  if ("confidence" in answer)
    tags.push(element("small", "", `confidence ${(answer.confidence * 100).toFixed(1)}%`));
  if (answer.remark) tags.push(element("small", "", answer.remark));
  const lines = [line(answer.mode, marked(raw, wrong, "wrong"), element("div", "tags", ...tags))];
  if (answer.change) {
    const before = tokensOf(answer.baseline);
    lines.push(line("↳ baseline", marked(before, unmatched(before, raw), "before")));
  }
  return lines;
}

function ticketRow({ ticket, answers }, slices) {
  const expected = tokensOf(ticket.expected);
  const missed = answers.flatMap(({ right }) => (right ? [...wrongMembers(expected, right)] : []));
  const about = slices.map(({ column }, i) => `${column}: ${ticket.slices[i]}`).join(" · ");
  const text = element("p", "", ticket.text.slice(0, LONG_TEXT).replace(/\p{Cs}$/u, ""));
  if (ticket.text.length > LONG_TEXT) {
    const more = text.appendChild(element("button", "link", "… read on"));
    more.addEventListener("click", () => text.replaceChildren(visible(ticket.text)));
  }
  return element("div", "ticket",
    element("div", "", element("b", "", ticket.id), " ", element("small", "", about), text),
    element("div", "",
      line("expected", marked(expected, new Set(missed), "wanted")),
      ...answers.flatMap((answer) => answerLines(answer, expected))));
}

function setUpTickets(article) {
  const [form, rows, count, more, source] = [
    ".filters", ".rows", ".count", ".more", ".tickets script",
  ].map((selector) => article.querySelector(selector));
  const { tickets, modes, slices } = JSON.parse(source.textContent);
  let found = [];

  const haystack = (ticket) => (ticket.haystack ??= [
    ticket.id, ticket.text, ticket.expected, ...ticket.slices,
    ...ticket.answers.flatMap((answer) => [answer.raw, answer.remark, answer.baseline]),
  ].join("\n").toLowerCase());

  function showMore() {
    const next = found.slice(rows.children.length, rows.children.length + PAGE_SIZE);
    rows.append(...next.map((match) => ticketRow(match, slices)));
    more.hidden = rows.children.length === found.length;
  }

  function filter() {
    const { search, mode, outcome, slice } = Object.fromEntries(new FormData(form));
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    const [column, value] = slice.split(":");
    const wanted = (answer) =>
      (!mode || answer.mode === modes[mode]) && (!outcome || outcomes(answer).includes(outcome));
    found = tickets
      .filter((ticket) => !slice || ticket.slices[column] === slices[column].values[value])
      .filter((ticket) => words.every((word) => haystack(ticket).includes(word)))
      .map((ticket) => ({ ticket, answers: ticket.answers.filter(wanted) }))
      .filter(({ answers }) => answers.length);
    const number = (items) => items.length.toLocaleString("en");
    count.textContent = `${number(found)} of ${number(tickets)} tickets`;
    rows.replaceChildren();
    showMore();
  }

  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", showMore);
  for (const link of article.querySelectorAll("[data-outcome], [data-slice]"))
    link.addEventListener("click", () => {
      form.reset();
      for (const [name, value] of Object.entries(link.dataset)) form.elements[name].value = value;
      filter();
      form.closest("section").scrollIntoView();
    });
  filter();
}

document.querySelectorAll(".tabs").forEach(setUpTabs);
document.querySelectorAll("article").forEach(setUpTickets);
