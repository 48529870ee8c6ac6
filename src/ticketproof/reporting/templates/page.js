// The view is in the address: #suite=support&run=free&show=wrong+label&at=tickets.

const PAGE_SIZE = 25;
const LONG_TEXT = 420;
const FILTERS = ["search", "run", "show", "slice"];

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const currentView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const addressOf = (view) => `#${new URLSearchParams(Object.entries(view).filter(([, v]) => v))}`;
const number = (count) => count.toLocaleString("en");
const tag = (text, tone) => element("span", `tag ${tone}`, text);
const line = (name, ...content) =>
  element("div", "line", element("span", "quiet", name), element("div", "", ...content));

// Without accents, letter case or curly quotes, which people do not type when they search.
const folded = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase()
    .replace(/[‘’ʼ`]/g, "'").replace(/[“”«»]/g, '"').replace(/œ/g, "oe").replace(/ß/g, "ss");

function answerTags(answer) {
  const tags = [tag(answer.failure ?? "exact", answer.failure ? "failed" : "passed")];
  if (answer.change) tags.push(tag(answer.change, answer.change));
  if (answer.review) tags.push(tag("needs review", "skipped"));
  if ("confidence" in answer)
    tags.push(element("small", "", `confidence ${(answer.confidence * 100).toFixed(1)}%`));
  if (answer.remark) tags.push(element("small", "", answer.remark));
  return element("div", "tags", ...tags);
}

// `rival` is another run's answer to stand beside it. Otherwise the baseline's does, if it differs.
function answerLines(name, answer, expected, rival) {
  const raw = tokensOf(answer.raw);
  if (rival || answer.change) {
    const other = tokensOf(rival ? rival.raw : answer.before);
    const names = rival ? [rival.name, name] : [`${name}, before`, `${name}, after`];
    return [
      line(names[0], marked(other, differing(other, raw), "before")),
      line(names[1], marked(raw, differing(raw, other), "after"), answerTags(answer)),
    ];
  }
  let wrong = new Set();
  if (answer.right) wrong = wrongMembers(raw, answer.right);
  else if (answer.failure) wrong = unmatched(raw, expected);
  return [line(name, marked(raw, wrong, "wrong"), answerTags(answer))];
}

class TicketList {
  constructor(article) {
    [this.form, this.rows, this.status, this.more, this.clear] =
      [".filters", ".rows", ".found", ".more", ".clear"].map((part) => article.querySelector(part));
    Object.assign(this, JSON.parse(article.querySelector(".tickets script").textContent));
    this.suite = article.dataset.name;
    this.groups = this.groups.map((own) => new Map(own.map(([name, ...rest]) => [name, rest])));
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.form.addEventListener("input", ({ target }) => {
      const view = { ...currentView(), suite: this.suite, ticket: "", at: "tickets" };
      // Typing makes one step of the history, not one for each letter.
      const step = target.name === "search" && view.search ? "replaceState" : "pushState";
      history[step]({}, "", addressOf({ ...view, [target.name]: target.value }));
      render();
    });
    this.more.addEventListener("click", () => this.showMore()?.querySelector("a").focus());
  }

  // The places of a run's tickets in a group, which are stored as steps from one to the next.
  members(which, group) {
    let place = 0;
    return new Set(this.groups[which].get(group)?.[1].map((gap) => (place += gap)));
  }

  show(view) {
    const { search = "", run = "", show = "", slice = "", ticket: id } = view;
    for (const name of FILTERS) this.fill(this.form.elements[name], view[name] ?? "");
    this.clear.hidden = !(id || FILTERS.some((name) => view[name]));
    const chosen = [...this.runs.keys()].filter((which) => !run || this.runs[which] === run);
    const members = this.runs.map((_, which) => show && this.members(which, show));
    const words = folded(search).split(/\s+/).filter(Boolean);
    this.rival = this.runs.findIndex((name) => show.endsWith(` against ${name}`));
    this.found = this.tickets
      .map((ticket, place) => ({
        ticket,
        runs: chosen.filter((n) => (show ? members[n].has(place) : ticket.answers[n] && (id || !ticket.gone))),
      }))
      .filter(({ ticket, runs }) => runs.length && (!slice || ticket.slices.includes(slice)))
      .filter(({ ticket }) => (!id || ticket.id === id) && words.every((w) => this.words(ticket).includes(w)));
    const whole = chosen.length === 1 && show && !(slice || search || id) && this.groups[chosen[0]].get(show)?.[0];
    const about = [run, show, slice].filter(Boolean).join(" · ");
    const among = this.found.some(({ ticket }) => ticket.gone) ? "" : ` of ${number(this.total)}`;
    this.status.replaceChildren(
      element("b", "", `${number(this.found.length)}${among} tickets`),
      visible(about && ` · ${about}`),
      whole > this.found.length ? `. There are ${number(whole)} in all; answers.jsonl has the rest.` : "");
    this.rows.replaceChildren();
    this.showMore();
  }

  // A menu shows what the address asks for, even if it does not offer it.
  fill(control, value) {
    if (control.options) {
      control.querySelector(".asked")?.remove();
      if (![...control.options].some((option) => option.value === value))
        control.append(Object.assign(element("option", "asked", value), { value }));
    }
    if (control.value !== value) control.value = value;
  }

  words(ticket) {
    const said = ticket.answers.flatMap((answer) => [answer?.raw, answer?.remark, answer?.before]);
    return (ticket.words ??= folded([ticket.id, ticket.text, ticket.expected, ...ticket.slices, ...said].join("\n")));
  }

  showMore() {
    const shown = this.rows.children.length;
    this.rows.append(...this.found.slice(shown, shown + PAGE_SIZE).map((match) => this.row(match)));
    this.more.hidden = this.rows.children.length === this.found.length;
    this.more.textContent = `Show more (${number(this.found.length - this.rows.children.length)} left)`;
    return this.rows.children[shown];
  }

  row({ ticket, runs }) {
    const expected = tokensOf(ticket.expected);
    const missed = runs.flatMap((n) => (ticket.answers[n].right ? [...wrongMembers(expected, ticket.answers[n].right)] : []));
    const rival = ticket.answers[this.rival] && { ...ticket.answers[this.rival], name: this.runs[this.rival] };
    const name = element("a", "name", ticket.id);
    name.href = addressOf({ suite: this.suite, ticket: ticket.id, at: "tickets" });
    const text = element("p", "", ticket.text.slice(0, LONG_TEXT).replace(/\p{Cs}$/u, ""));
    if (ticket.text.length > LONG_TEXT) {
      const more = text.appendChild(element("button", "link", "… read on"));
      more.addEventListener("click", () => text.replaceChildren(visible(ticket.text)));
    }
    const about = ticket.gone ? tag("as it was in the baseline", "changed") : element("small", "", ticket.slices.join(" · "));
    return element("div", "ticket",
      element("div", "", name, " ", about, text),
      element("div", "",
        line("expected", marked(expected, new Set(missed), "wanted")),
        ...runs.flatMap((n) => answerLines(this.runs[n], ticket.answers[n], expected, rival))));
  }
}

const lists = new Map();

function choose(panels, tabs, ...wishes) {
  const chosen = wishes.map((wish) => panels.find((p) => p.dataset.name === wish)).find(Boolean) ??
    panels.find((panel) => "first" in panel.dataset) ?? panels[0];
  panels.forEach((panel, index) => {
    panel.hidden = panel !== chosen;
    tabs[index]?.setAttribute("aria-current", panel === chosen);
  });
  return chosen;
}

function render() {
  const view = currentView();
  const article = choose(all("article"), all("[data-suite]"), view.suite);
  if (!article) return;
  const tabs = (name, ...wishes) =>
    choose(all(`[data-panel=${name}]`, article), all(`[data-set=${name}]`, article), view[name], ...wishes);
  tabs("labels", view.run);
  tabs("by", view.slice?.split(": ")[0]);
  for (const link of all("[data-set]", article)) {
    const at = link.closest("[data-at]")?.dataset.at;
    link.href = addressOf({ ...view, suite: article.dataset.name, at, [link.dataset.set]: link.dataset.to });
  }
  if (!lists.has(article)) lists.set(article, new TicketList(article));
  lists.get(article).show(view);
}

function goToSection() {
  const section = all("article:not([hidden]) [data-at]").find((s) => s.dataset.at === currentView().at);
  section?.scrollIntoView();
  section?.querySelector("[tabindex='-1']").focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.getAttribute("href") !== location.hash) {
    history.replaceState({ left: all("a").indexOf(link) }, "");
    history.pushState({}, "", link.getAttribute("href"));
  }
  render();
  if (!link.closest(".tabs")) goToSection();
});

// Back, Forward and a reload keep their own scroll position. A new address has no state yet.
function arrive() {
  render();
  if (history.state) return all("a")[history.state.left]?.focus({ preventScroll: true });
  history.replaceState({}, "");
  goToSection();
}
addEventListener("popstate", arrive);
arrive();
