// The programs in docs/clients.md.
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { createDatabase, eventually, Program } from "./harness";

// Node.js looks for packages beside the program.
const FOLDER = "src/console/node_modules";
const PYTHON = process.env.PYTHON ?? "/usr/bin/python3";

const page = readFileSync("docs/clients.md", "utf8");
const sql = createDatabase(
  "clients",
  "CREATE TABLE posts (id int); SELECT tornado.create_stream('posts')",
);
const write = (first: number, last: number) =>
  sql(`INSERT INTO posts SELECT generate_series(${first}, ${last}); SELECT tornado.sync()`);

function save(file: string) {
  writeFileSync(
    `${FOLDER}/${file}`,
    new RegExp(`${file}\\n(.*?)\`\`\``, "s").exec(page)?.[1] ?? "",
  );
}

for (const [file, interpreter] of [
  ["follow.py", PYTHON],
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
    save(file);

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

for (const [file, interpreter] of [
  ["work.py", PYTHON],
  ["work.mjs", process.execPath],
] as const) {
  test(`a pool of ${file} has each result once`, async () => {
    save(file);
    sql(`SELECT tornado.register_query('${file}', 'SELECT id FROM posts'),
                tornado.create_consumer('${file}', '{${file}}', ordered => false)`);
    const pool = [1, 2, 3].map(
      () => new Program(interpreter, [`${FOLDER}/${file}`, file], { PGDATABASE: "clients" }),
    );
    write(1, 2000);
    await eventually(
      () => sql(`SELECT pending FROM tornado.consumers WHERE name = '${file}'`),
      "0",
    );
    await eventually(
      () => pool.flatMap(({ lines }) => lines.map((line) => line.replace(": ", ":"))).sort(),
      Array.from({ length: 2000 }, (_, i) => `${file} add {"id":${i + 1}}`).sort(),
    );
    for (const worker of pool) await worker.stop();
  });
}
