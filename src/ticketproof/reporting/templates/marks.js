"use strict";
// Marking where two texts differ. Text only ever enters the page as text nodes.

const TOKEN = /\s+|"(?:[^"\\\n]|\\.)*"|[\p{L}\p{N}_.+-]+|[^]/gu;
const INVISIBLE = /(?![\n ])[\p{C}\p{Z}]/gu;
const MAX_ALIGNED = 300; // tokens a side: aligning takes their product

function visible(text) {
  const unit = (c) => ({ "\r": "\\r", "\t": "\\t" })[c] ??
    "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replace(INVISIBLE, (found) => found.split("").map(unit).join(""));
}

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return node;
}

const tokensOf = (text) => text.match(TOKEN) ?? [];
const isBlank = (token) => /^[ \t\r\n]+$/.test(token); // as JSON has it: a byte-order mark is not

// The members of a JSON object, each with its key and the places of its tokens.
function members(tokens) {
  const found = [];
  let depth = 0;
  let open = null;
  tokens.forEach((token, place) => {
    if (token === "}" || token === "]") depth--;
    if (depth === 0 || (depth === 1 && token === ",")) open = null;
    else if (open) open.places.push(place);
    else if (/^".*"$/s.test(token)) found.push((open = { key: JSON.parse(token), places: [place] }));
    if (token === "{" || token === "[") depth++;
  });
  return found;
}

// For an answer that parses: order and spacing do not matter, only which fields are right.
function wrongMembers(tokens, right) {
  const wrong = members(tokens).filter(({ key }) => !right.includes(key));
  return new Set(wrong.flatMap(({ places }) => places));
}

// For two answers: the fields whose values differ or, unless both are objects, the tokens that do.
function differing(tokens, other) {
  const read = (all) => {
    try {
      return JSON.parse(all.join(""));
    } catch {
      return null;
    }
  };
  const [own, theirs] = [tokens, other].map(read);
  if (![own, theirs].every((value) => value && typeof value === "object" && !Array.isArray(value)))
    return unmatched(tokens, other);
  const same = (key) => JSON.stringify(own[key]) === JSON.stringify(theirs[key]);
  return wrongMembers(tokens, Object.keys(own).filter(same));
}

// For any other text: the tokens outside its longest common subsequence with `other`.
function unmatched(tokens, other) {
  const solid = (all) => [...all.keys()].filter((place) => !isBlank(all[place]));
  const [own, theirs] = [tokens, other].map((all) => solid(all).slice(0, MAX_ALIGNED));
  const table = Array.from({ length: own.length + 1 }, () => new Uint16Array(theirs.length + 1));
  const same = (i, j) => tokens[own[i]] === other[theirs[j]];
  for (let i = own.length - 1; i >= 0; i--)
    for (let j = theirs.length - 1; j >= 0; j--)
      table[i][j] = same(i, j) ? table[i + 1][j + 1] + 1 : Math.max(table[i + 1][j], table[i][j + 1]);
  const places = new Set(solid(tokens));
  for (let i = 0, j = 0; i < own.length && j < theirs.length; ) {
    if (same(i, j)) places.delete(own[i]), i++, j++;
    else if (table[i + 1][j] >= table[i][j + 1]) i++;
    else j++;
  }
  return places;
}

function marked(tokens, places, tone) {
  const code = element("code", tone);
  let mark = null;
  tokens.forEach((token, place) => {
    const blank = isBlank(token);
    if (!(blank ? mark && places.has(place + 1) : places.has(place))) mark = null;
    else mark ??= code.appendChild(element("mark", ""));
    (mark ?? code).append(visible(token));
    if (token === ",") (mark ?? code).append(element("wbr", ""));
  });
  if (!tokens.length) code.append(element("span", "quiet", "(no text)"));
  return code;
}
