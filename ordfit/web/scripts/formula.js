// Which columns a formula names. This only decides what the page offers: the service parses the formula.

const TOKEN = /`(?<quoted>(?:[^`\\]|\\.)+)`|"[^"]*"|'[^']*'|(?<name>[\p{L}\p{M}\p{N}_.]+)(?<call>\s*[(=])?|[~|]/gsu;
const PLAIN_NAME = /^[A-Za-z_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u00ff][\w.\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u00ff]*$/;

/** The `response`, unless it is a cbind() of counts, and the `others`. A dot stands for all of `columns`. */
export function namesIn(formula, columns) {
  const [left, right] = [[], []];
  let side = left;
  let counts = false;
  for (const { 0: text, groups } of formula.matchAll(TOKEN)) {
    if (text === "~" || text === "|") side = right;
    else if (groups.quoted) side.push(groups.quoted.replace(/\\([`\\])/g, "$1"));
    else if (groups.call) counts ||= side === left && groups.name === "cbind";
    else if (text === ".") right.push(...columns);
    else if (groups.name && !/^\.?\d/.test(text)) side.push(text);
  }
  const response = counts ? undefined : left[0];
  return { response, others: [...left, ...right].filter((name) => name !== response) };
}

/** A column's name as a formula writes it. */
export function inFormula(name) {
  return PLAIN_NAME.test(name) ? name : `\`${name.replace(/[`\\]/g, "\\$&")}\``;
}

/** The formula with one more column: first the response, then each predictor. */
export function withColumn(formula, name) {
  const start = formula.trimEnd();
  if (!start) return `${inFormula(name)} ~ `;
  const joint = /[(:/^]$/.test(start) ? "" : /[~+*|,-]$/.test(start) ? " " : start.includes("~") ? " + " : " ~ ";
  return start + joint + inFormula(name);
}
