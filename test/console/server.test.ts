// tornado-console, as a program and as an HTTP server.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import {
  type Console,
  createDatabase,
  eventually,
  PATIENCE_MS,
  PROGRAM,
  startConsole,
  TOKEN,
} from "./harness";

interface Reply {
  value?: { rows: unknown[]; total: number };
  error?: { code: string; message: string };
}

interface FeedEvent {
  seq?: number;
  reset?: boolean;
  results?: [string, { id: number }][];
  error?: { message: string };
}

const sql = createDatabase(
  "server",
  `CREATE TABLE posts (id int, body text);
   SELECT tornado.create_stream('posts');
   CREATE ROLE visitor LOGIN;`,
);
const authorized = { Authorization: `Bearer ${TOKEN}` };
const sessions = (condition: string) =>
  sql(`SELECT count(*) FROM pg_stat_activity
       WHERE application_name = 'tornado-console' AND datname = 'server' AND ${condition}`);

function send({ url }: Console, path: string, headers: OutgoingHttpHeaders, body?: string) {
  const method = body === undefined ? "GET" : "POST";
  return request(new URL(path, url), { method, headers, agent: false }).end(body);
}

async function open(...args: Parameters<typeof send>) {
  return ((await once(send(...args), "response")) as [IncomingMessage])[0];
}

const status = async (...args: Parameters<typeof send>) =>
  (await open(...args)).resume().statusCode;

async function run(server: Console, statement: string) {
  const body = JSON.stringify({ statement });
  return JSON.parse(await text(await open(server, "/api/run", authorized, body))) as Reply;
}

const openFeed = (server: Console, from: object) =>
  open(server, `/events?from=${encodeURIComponent(JSON.stringify(from))}`, authorized);

function collect(response: IncomingMessage) {
  const events: FeedEvent[] = [];
  createInterface(response)
    .on("line", (line) => {
      if (line.startsWith('data: {"query"')) events.push(JSON.parse(line.slice(6)) as FeedEvent);
    })
    .on("error", () => undefined);
  return events;
}

const idsIn = (events: FeedEvent[]) =>
  events.flatMap(({ results = [] }) => results.map(([, { id }]) => id));

/** The console must also stop in good order, with whatever requests are open. */
function serverTest(name: string, args: string[], body: (server: Console) => Promise<void>) {
  test(name, { timeout: 2 * PATIENCE_MS }, async ({ signal }) => {
    signal.addEventListener("abort", () => void server.stop());
    const server = await startConsole("-d", "server", ...args);
    try {
      await body(server);
    } finally {
      assert.equal(await server.stop(), 0);
    }
  });
}

serverTest("it listens on loopback, and wants its token", [], async (server) => {
  assert.equal(server.url.hostname, "127.0.0.1");
  assert.equal(await status(server, server.url.href, {}), 200);
  for (const path of ["/", "/?token=", `/?token=${TOKEN}x`, "/events?from={}"])
    assert.equal(await status(server, path, {}), 401, path);
  assert.equal(await status(server, "/api/about", {}, "{}"), 401);
  assert.equal(
    await status(server, "/api/about", { Authorization: `Bearer ${TOKEN.toUpperCase()}` }, "{}"),
    401,
  );
  assert.equal(await status(server, "/api/about", authorized, "{}"), 200);
});

serverTest("it checks Host and Origin", ["--allow-host=maps.example"], async (server) => {
  const cases: [OutgoingHttpHeaders, number][] = [
    [{ Host: "localhost:1" }, 200],
    [{ Host: "[::1]:1" }, 200],
    [{ Host: "MAPS.example", Origin: "https://maps.example" }, 200],
    [{ Origin: server.url.origin }, 200],
    [{ Host: "other.example" }, 403],
    [{ Host: "localhost.other.example" }, 403],
    [{ Host: "127.0.0.1.other.example" }, 403],
    [{ Host: "x".repeat(1000) }, 403],
    [{ Origin: "http://other.example" }, 403],
    [{ Origin: "http://127.0.0.1:1" }, 403],
    [{ Origin: "null" }, 403],
  ];
  for (const [headers, expected] of cases) {
    const got = await status(server, "/api/about", { ...authorized, ...headers }, "{}");
    assert.equal(got, expected, JSON.stringify(headers));
  }
});

serverTest("bad requests are refused", [], async (server) => {
  const many = Object.fromEntries(Array.from({ length: 65 }, (_, n) => [`q${n}`, null]));
  for (const body of [
    "",
    "{",
    "[]",
    "{}\0",
    '{"statement": 1}',
    '{"statement": "SELECT 1", "params": 2}',
  ])
    assert.equal(await status(server, "/api/run", authorized, body), 400, body);
  for (const from of [[], { q: "x" }, { q: 1e30 }, many])
    assert.equal((await openFeed(server, from)).resume().statusCode, 400);
  assert.equal(await status(server, "/api/run", authorized, " ".repeat(9_000_000)), 413);
  assert.equal(await status(server, "/api/run", authorized), 405);
  assert.equal(await status(server, "/api/nothing", authorized, "{}"), 404);
  assert.equal((await run(server, "DROP TABLE posts")).error?.code, "0A000");
  assert.match((await run(server, `SELECT E'"\\\\\\n'::int`)).error?.message ?? "", /""\\\n"$/);
});

serverTest("it has the rights of its role", ["-U", "visitor"], async (server) => {
  assert.equal((await run(server, "TABLE posts")).error?.code, "42501");
  assert.equal(await status(server, "/api/engine", authorized, "{}"), 400);
  assert.equal(await status(server, "/api/overview", authorized, "{}"), 200);
});

serverTest("a long answer is cut short, and counted", [], async (server) => {
  const { value } = await run(server, "SELECT generate_series(1, 100005) AS n");
  assert.deepEqual([value?.rows.length, value?.total], [100_000, 100_005]);
});

serverTest("rows stand between tabs, and no text brings a tab of its own", [], async (server) => {
  const pieces = async (name: string, request: object) =>
    (await text(await open(server, `/api/${name}`, authorized, JSON.stringify(request)))).split(
      "\t",
    );
  const rows = await pieces("run", { statement: `SELECT 1.50 AS "\t", '["\\t",\t1]'::json AS j` });
  assert.deepEqual([rows.length, rows[1]], [3, '{"\\t": 1.50, "j": ["\\t", 1]}']);
  assert.equal((await pieces("run", { statement: "SELECT\t'\t'::int" })).length, 1);
});

serverTest("a statement ends with its request", ["--timeout=0"], async (server) => {
  const isSleeping = () => sessions("wait_event = 'PgSleep'");
  const sleep = () =>
    send(server, "/api/run", authorized, '{"statement": "SELECT pg_sleep(900)"}').on(
      "error",
      () => undefined,
    );
  const pending = sleep();
  await eventually(isSleeping, "1");
  pending.destroy();
  await eventually(isSleeping, "0");
  sleep();
  await eventually(isSleeping, "1");
  await server.stop();
  await eventually(isSleeping, "0");
});

serverTest("a statement ends with the time-out", ["--timeout=500ms"], async (server) => {
  assert.equal((await run(server, "SELECT pg_sleep(900)")).error?.code, "57014");
});

serverTest("it outlives its sessions", [], async (server) => {
  sql("SELECT tornado.register_query('any', 'SELECT id FROM posts')");
  const feed = (await openFeed(server, { any: null })).resume();
  const ended = once(feed, "end");
  await run(server, "SELECT 1");
  sql(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
       WHERE application_name = 'tornado-console' AND datname = 'server'`);
  await ended;
  assert.equal((await run(server, "SELECT 1")).value?.total, 1);
});

serverTest("a reader that stalls holds up nothing, and misses nothing", [], async (server) => {
  const ids = Array.from({ length: 4000 }, (_, index) => index + 1);
  sql("SELECT tornado.register_query('wide', 'SELECT id, repeat(body, 7000) FROM posts')");
  const stalled = await openFeed(server, { wide: 0 });
  sql("INSERT INTO posts SELECT generate_series(1, 4000), 'x'; SELECT tornado.sync()");

  // It has read some of the 28 MB, and now leaves the database alone.
  await eventually(() => sessions("state = 'idle' AND state_change < now() - interval '1 s'"), "1");
  assert.equal(sessions("(backend_xmin IS NOT NULL OR state <> 'idle')"), "0");
  assert.equal((await run(server, "SELECT 1")).value?.total, 1);
  const events = collect(stalled);
  await eventually(() => idsIn(events).sort((a, b) => a - b), ids);
  sql("SELECT tornado.unregister_query('wide'); TRUNCATE posts");
});

serverTest("a reader that was away for too long is told, and starts afresh", [], async (server) => {
  sql(`SELECT tornado.register_query('brief', 'SELECT id FROM posts', emit => 'changes', keep => '0 s');
       INSERT INTO posts VALUES (1), (2), (3); SELECT tornado.sync()`);
  await eventually(
    () => sql("SELECT tornado.sync(); SELECT count(*) FROM tornado.results('brief')"),
    "0",
  );
  const events = collect(await openFeed(server, { brief: 1, missing: 1 }));
  await eventually(() => events.length, 3);
  assert.deepEqual(events.flatMap(({ error }) => error?.message ?? []).sort(), [
    'query "missing" does not exist',
    "results after 1 are gone",
  ]);
  assert.deepEqual([events[2]?.reset, idsIn(events).sort()], [true, [1, 2, 3]]);
});

test("it says why it cannot start", () => {
  const cases: [string[], RegExp][] = [
    [["-d", "postgres"], /has no Tornado: run CREATE EXTENSION/],
    [["nowhere"], /database "nowhere" does not exist/],
    [["server", "nobody"], /role "nobody" does not exist/],
    [["server", "--timeout=soon"], /statement_timeout/],
    [["server", "--http-port=65536"], /from 0 to 65535/],
    [["server", "--tiles=tiles.png"], /--tiles takes/],
    [["server", "--allow-host=http://a"], /without a scheme/],
    [["--colour"], /--help/],
  ];
  for (const [args, message] of cases) {
    const { status, stderr } = spawnSync(PROGRAM, args, { encoding: "utf8", timeout: 60_000 });
    assert.match(stderr, message);
    assert.equal(status, 1);
  }
});
