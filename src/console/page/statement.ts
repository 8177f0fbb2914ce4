// The little that the page knows of a statement's text. The database is the judge of it.

export interface Token {
  kind: "comment" | "string" | "parameter" | "number" | "keyword" | "word" | "other";
  text: string;
  start: number;
}

const keywords = new Set(
  `activate all and array as asc between by case cross deactivate desc distinct else end except exists
   false from full group having ilike in inner intersect interval is join knn lateral left like limit
   master not null offset on or order outer query register right run select then true ts union using
   variadic when where with`.split(/\s+/),
);

const patterns: [Token["kind"], RegExp][] = [
  ["comment", /--.*|\/\*[^]*?(?:\*\/|$)/y],
  ["string", /[eE]'(?:\\[^]|[^'\\]|'')*'?|'[^']*'?|(?:"[^"]*"?)+|\$(\w*)\$[^]*?(?:\$\1\$|$)/y],
  ["parameter", /@[\p{L}_][\p{L}\d_]*/uy],
  ["number", /\d[\w.]*/y],
  ["word", /[\p{L}_][\p{L}\d_$]*/uy],
  ["other", /\s+|[^]/uy],
];

export function tokenize(statement: string): Token[] {
  const tokens: Token[] = [];
  let start = 0;
  while (start < statement.length) {
    for (const [kind, pattern] of patterns) {
      pattern.lastIndex = start;
      const text = pattern.exec(statement)?.[0];
      if (!text) continue;
      const isKeyword = kind === "word" && keywords.has(text.toLowerCase());
      tokens.push({ kind: isKeyword ? "keyword" : kind, text, start });
      start += text.length;
      break;
    }
  }
  return tokens;
}

const significant = (statement: string) =>
  tokenize(statement).filter((token) => token.kind !== "comment" && token.text.trim());

const papersSigns = [
  /^(register|run|master|activate|deactivate) /,
  / knn \. (k|focal) | ts join /,
  / \[ (now|\d[\d.]* ?[a-z]+) \]/,
  /[^.)] (contains|overlaps|inside|within_distance|related) \( /,
];

export function isPapersLanguage(statement: string) {
  const words = significant(statement).map((token) =>
    token.kind === "string" ? "''" : token.text,
  );
  const text = `${words.join(" ").toLowerCase()} `;
  return papersSigns.some((sign) => sign.test(text));
}

/** The verb and the name of "REGISTER QUERY name AS" or "RUN QUERY name AS". */
export function headingOf(statement: string) {
  const [verb, query, name] = significant(statement);
  if (!verb || !name || !/^(register|run) query$/i.test(`${verb.text} ${query?.text ?? ""}`))
    return;
  const isQuoted = name.text.startsWith('"');
  return {
    verb,
    nameToken: name,
    name: isQuoted
      ? name.text.slice(1, -1).replaceAll('""', '"')
      : name.text.replace(/[A-Z]/g, (letter) => letter.toLowerCase()),
  };
}

export const quoteName = (name: string) =>
  /^[a-z_][a-z\d_]*$/.test(name) && !keywords.has(name) ? name : `"${name.replaceAll('"', '""')}"`;

/** The button that was pressed decides, whichever heading the statement has. */
export function withHeading(statement: string, verb: "RUN" | "REGISTER", name: string) {
  const written = headingOf(statement)?.verb;
  if (!written) return `${verb} QUERY "${name.replaceAll('"', '""')}" AS ${statement}`;
  return (
    statement.slice(0, written.start) + verb + statement.slice(written.start + written.text.length)
  );
}

/** Writes another text in place of each token that passes the test. */
export const replaceTokens = (statement: string, test: (token: Token) => boolean, text: string) =>
  tokenize(statement)
    .map((token) => (test(token) ? text : token.text))
    .join("");

/** A SELECT of the names of a SELECT's columns, in their order, which reads none of its rows. */
export function selectColumns(select: string) {
  const body = replaceTokens(select, ({ text }) => text === ";", "");
  return `SELECT ARRAY(SELECT json_object_keys(to_json(nulls.*))) AS names
    FROM (SELECT q.* FROM (SELECT) one LEFT JOIN (${body}\n) q ON false) nulls`;
}

export const hasWord = (statement: string, word: RegExp) =>
  significant(statement).some(({ kind, text }) => kind !== "string" && word.test(text));

/** Does it use the parameter? The papers write some without an @, and in any letter case. */
export function mentions(statement: string, parameter: string) {
  const bare = isPapersLanguage(statement) ? parameter.toLowerCase() : undefined;
  return tokenize(statement).some(
    ({ text }) => text === `@${parameter}` || text.toLowerCase() === bare,
  );
}
