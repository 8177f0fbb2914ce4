// The programs in docs/clients.md.
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { createDatabase, eventually, Program } from "./harness";

// Node.js looks for packages beside the program.
const FOLDER = "src/console/node_modules";

const page = readFileSync("docs/clients.md", "utf8");
const sql = createDatabase(
  "clients",
  "CREATE TABLE posts (id int); SELECT tornado.create_stream('posts')",
);
const write = (first: number, last: number) =>
  sql(`INSERT INTO posts SELECT generate_series(${first}, ${last}); SELECT tornado.sync()`);

for (const [file, interpreter] of [
  ["follow.py", process.env.PYTHON ?? "/usr/bin/python3"],
  ["follow.mjs", process.execPath],
] as const) {
  test(`${file} follows a query, and catches up after a pause`, async () => {
    const follow = (seq: string) =>
      new Program(interpreter, [`${FOLDER}/${file}`, file, seq], { PGDATABASE: "clients" });
    const feed = () =>
      sql(
        `SELECT format('%s %s %s', seq, op, replace(data::text, ' ', '')) FROM tornado.results('${file}')`,
      ).split("\n");
    const printed = (...programs: Program[]) =>
      programs.flatMap(({ lines }) => lines.map((line) => line.replace(": ", ":")));
    writeFileSync(
      `${FOLDER}/${file}`,
      new RegExp(`${file}\\n(.*?)\`\`\``, "s").exec(page)?.[1] ?? "",
    );

    sql(`SELECT tornado.register_query('${file}', 'SELECT id FROM posts')`);
    write(1, 2);
    const first = follow("0");
    await eventually(() => first.lines.length, 2);
    write(3, 3);
    await eventually(() => printed(first), feed());
    await first.stop();

    write(4, 2500);
    const second = follow(first.lines.at(-1)?.split(" ")[0] ?? "");
    await eventually(() => first.lines.length + second.lines.length, 2500);
    sql(`SELECT tornado.unregister_query('${file}'); SELECT tornado.sync()`);
    await eventually(() => printed(first, second), feed());
    await second.stop();
  });
}
