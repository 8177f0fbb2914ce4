// Part of the benchmark "deliver": webhooks beside wrk on the same receiver, and their delay.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { createDatabase, eventually } from "./harness";
import { hookWith, newSecret, startReceiver } from "./receiver";

const SCALE = Number(process.env.SCALE ?? 1);
const QUERIES = 64;
const WRK_SCRIPT = ".build/console/post.lua";

interface Result {
  data: { id: number; sent: number };
}

const run = promisify(execFile);
const sql = createDatabase(
  "hooks",
  `CREATE TABLE posts (id serial, body text DEFAULT repeat('word ', 12),
                       sent float8 DEFAULT 1000 * extract(epoch FROM statement_timestamp()));
   SELECT tornado.create_stream('posts');
   SELECT tornado.register_query('q' || n, 'SELECT * FROM posts WHERE id % ${QUERIES} = ' || n)
   FROM generate_series(0, ${QUERIES - 1}) n`,
);
const figure = (label: string, value: number, unit: string) => {
  const number = value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 2 : 0 });
  console.log(`  ${label.padEnd(58)} ${number.padStart(12)} ${unit}`);
};

let receive: (body: string) => void = () => undefined;
let sample = "";

/** Results a second, from the first request to the last. The sink starts when all are waiting. */
async function sinkRate(url: string, options: object, count: number) {
  const ids = new Set<number>();
  let [first, last] = [0, 0];
  receive = (body) => {
    last = performance.now();
    first ||= last;
    sample = body;
    for (const { data } of [JSON.parse(body) as Result | Result[]].flat()) ids.add(data.id);
  };

  // The receiver cannot answer while sql() runs.
  sql(`${hookWith({ url, secret: newSecret(), timeout: "1 hour", ...options })};
       INSERT INTO posts SELECT FROM generate_series(1, ${count}); SELECT tornado.sync('1 hour')`);
  while (ids.size < count) await sleep(100);
  await eventually(() => sql("SELECT pending, errors FROM tornado.sinks"), "0|0");
  return (1000 * count) / (last - first);
}

/** The same with the last body, unsigned, over so many connections. */
async function wrkRate(url: string, connections: number) {
  const results = [JSON.parse(sample) as Result | Result[]].flat().length;
  writeFileSync(WRK_SCRIPT, `wrk.method = "POST"\nwrk.body = [==[${sample}]==]\n`);
  const { stdout } = await run("wrk", ["-t1", `-c${connections}`, "-d3", "-s", WRK_SCRIPT, url]);
  return results * Number(/Requests\/sec:\s*(\S+)/.exec(stdout)?.[1]);
}

async function delays(url: string, count: number) {
  const times: number[] = [];
  receive = (body) =>
    times.push(performance.timeOrigin + performance.now() - (JSON.parse(body) as Result).data.sent);
  sql(hookWith({ url, secret: newSecret() }));
  const write = ["-c", "INSERT INTO posts DEFAULT VALUES", "-c", "SELECT pg_sleep(0.02)"];
  await run("psql", ["-Xq", "-d", "hooks", ...Array<string[]>(count).fill(write).flat()]);
  await eventually(() => times.length, count);
  return times.sort((a, b) => a - b);
}

async function main() {
  const url = await startReceiver((body) => {
    receive(body);
  });
  for (const [label, options, count] of [
    ["webhooks, one at a time", { concurrency: 1 }, 50_000],
    ["eight at a time", { concurrency: 8 }, 50_000],
    ["in batches of 100", { concurrency: 1, batch: 100 }, 500_000],
  ] as const) {
    const rounded = 100 * Math.ceil((count * SCALE) / 100);
    figure(label, await sinkRate(url, options, rounded), "results a second");
    figure("  the same receiver under wrk", await wrkRate(url, options.concurrency), "a second");
  }
  const times = await delays(url, Math.ceil(500 * SCALE));
  const at = (share: number) => times[Math.floor(share * times.length)] ?? assert.fail();
  figure("from a write to its webhook: median", at(0.5), "ms");
  figure("  99th percentile", at(0.99), "ms");
}

void main();
