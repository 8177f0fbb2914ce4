// The papers' scenarios, and the page as a whole.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { eventually, startConsole } from "../harness";
import {
  CITY,
  clickMap,
  column,
  example,
  pageTest,
  painted,
  param,
  post,
  press,
  register,
  rowCount,
  run,
  sight,
  sql,
} from "./support";

pageTest("the tourist sees what is said about the sights in view", async (page) => {
  await register(page, "q1");
  post("The aquarium is packed", sight("Aquarium"));
  post("Lunch", sight("Aquarium"));
  post("Where is the aquarium?", sight("Harbour"));
  await eventually(() => column(page, "t_text"), ["The aquarium is packed"]);
  await eventually(async () => (await painted(page, "results")) > 0, true);

  await page.getByRole("button", { name: "Zoom to all" }).click();
  await eventually(
    () => sql(`SELECT ST_Covers(${param("q1", "currentMapView")}, ${sight("Harbour")})`),
    "f",
  );
  post("The harbour is out of view", sight("Harbour"));
  post("The aquarium is still in view", sight("Aquarium"));
  await eventually(
    () => column(page, "t_text"),
    ["The aquarium is packed", "The aquarium is still in view"],
  );
});

pageTest("the five nearest taxis follow a click and a drag", async (page) => {
  const nearest = (place: string) =>
    sql(
      `SELECT text FROM vehicles_latest WHERE text LIKE '%Taxi%' ORDER BY loc::geography <-> ${place} LIMIT 5`,
    )
      .split("\n")
      .sort();
  const location = async () => {
    const text = await page
      .locator("#params li", { hasText: "@myLoc" })
      .locator("span")
      .textContent();
    return `ST_Point(${text ?? ""}, 4326)`;
  };
  sql(`INSERT INTO vehicles (id, loc, text)
       SELECT n, city.at(city.scatter(3000), city.scatter(3000)), (ARRAY['Taxi Company ', 'Bus '])[1 + n % 2] || n
       FROM setseed(0.5), generate_series(1, 60) n`);

  await example(page, "The five nearest taxis");
  await clickMap(page, 200, 300);
  await page.keyboard.press("Control+Enter");
  const before = nearest(await location());
  await eventually(() => column(page, "text"), before);

  await register(page, "q2");
  await page.getByTitle("@myLoc", { exact: true }).hover();
  await page.mouse.down();
  await page.mouse.move(1100, 400, { steps: 5 });
  await page.mouse.up();
  await eventually(
    async () => sql(`SELECT ST_DWithin(${param("q2", "myLoc")}, ${await location()}, 1e-4)`),
    "t",
  );
  await eventually(
    async () => String(await column(page, "text")) === String(nearest(param("q2", "myLoc"))),
    true,
  );
  assert.notDeepEqual(await column(page, "text"), before);
});

pageTest("cameras are connected as a person comes near", async (page) => {
  const connected = () => page.locator('#sources [data-state="connected"]').allTextContents();
  await example(page, "Connect the cameras near a person");
  await register(page, "connect");
  await example(page, "Release the cameras left behind");
  await register(page, "release");
  await example(page, "Watch a person through the cameras");
  await register(page, "watch");

  await page.getByRole("tab", { name: "Engine" }).click();
  sql("SELECT city.move(0); INSERT INTO position (name, x, y) VALUES ('A', 0, 2200)");
  await eventually(connected, ["Camera3"]);
  await eventually(() => sql("SELECT count(*) FROM frames WHERE camera = 'Camera3'"), "1");
  sql("INSERT INTO position (name, x, y) VALUES ('A', 0, 2100), ('A', 0, -2500)");
  await eventually(connected, ["Camera9"]);
  await page.getByRole("tab", { name: "Results" }).click();
  await page.getByText("frame 1 of Camera3").first().waitFor();
});

pageTest("a migration shows on the map", async (page) => {
  await register(
    page,
    "alerts",
    "SELECT s.id FROM tweets t JOIN subscriptions s ON ST_Intersects(s.area, t.loc)",
  );
  sql("SELECT city.post(n) FROM generate_series(1, 150, 3) n; SELECT tornado.sync()");
  await page.getByRole("tab", { name: "Engine" }).click();
  await eventually(() => page.locator(".partition").count(), 1);

  await page.getByRole("button", { name: "Rebalance" }).click();
  await page.locator("#map .migration").first().waitFor({ state: "attached" });
  await page.locator("#migrations").getByText("split").waitFor();
  const slots = async () =>
    (await page.locator(".partition").allTextContents()).map((text) => text.slice(0, 6));
  await eventually(async () => [...new Set(await slots())].sort(), ["slot 0", "slot 1"]);
  await eventually(() => page.getByRole("meter").count(), 2);
});

pageTest("nothing is missed or doubled across a reconnect", async (page, server) => {
  await page.getByLabel("Statement").fill("SELECT 1");
  await page.getByLabel("What the query emits").selectOption("matches");
  await register(page, "news", "SELECT text FROM tweets");
  await page.getByLabel("What the query emits").selectOption("changes");
  await register(
    page,
    "in view",
    "SELECT loc, text FROM tweets WHERE tornado.inside(loc, @currentMapView)",
  );
  post("first");
  await eventually(() => column(page, "text"), ["first"]);

  await server.stop();
  await page.getByText("Reconnecting to the console").waitFor();
  post("second");
  sql("DELETE FROM tweets WHERE text = 'first'");
  post("far away", "city.at(9000, 0)");
  await page.getByRole("button", { name: "Zoom out" }).click();
  await page.getByRole("button", { name: "Zoom out" }).click({ delay: 400 });

  const again = await startConsole(...CITY, `--http-port=${server.url.port}`);
  try {
    await eventually(() => column(page, "text"), ["far away", "second"]);
    await page.getByRole("button", { name: "news", exact: true }).click();
    await eventually(() => column(page, "text"), ["far away", "first", "second"]);
    assert.equal(await rowCount(page), "3 rows");

    await page.reload();
    await eventually(() => page.getByRole("checkbox", { checked: true }).count(), 2);
  } finally {
    await again.stop();
  }
});

pageTest("text is never HTML", async (page) => {
  const hostile = `<script>alert(1)</script><img src=x onerror="alert(2)">`;
  await register(
    page,
    hostile,
    `SELECT loc, text, 1 AS "<i>n</i>" FROM tweets WHERE ST_DWithin(loc, @myLoc, 1)`,
  );
  post(hostile, param(hostile, "myLoc"));
  await eventually(() => column(page, "text"), [hostile]);
  await page.getByTitle("@myLoc", { exact: true }).hover();
  await page.locator("#tooltip").getByText(hostile).waitFor();
  await page.locator("#results-rows tr").click();
  await page.locator("#details dd").getByText(hostile).waitFor();
  await run(page, "SELECT text::int FROM tweets -- <i>");
  await page.getByRole("alert").getByText(hostile).waitFor();
  assert.equal(await page.locator("body script, body i, img[src=x]").count(), 0);
});

pageTest("an error is marked at its place", async (page) => {
  const marked = () => page.locator("#highlight mark").allTextContents();
  await run(page, "SELECT '🌪🌪' AS storm,\n  nothing FROM tweets");
  await page.getByText('Line 2: column "nothing" does not exist').waitFor();
  assert.deepEqual(await marked(), ["nothing"]);
  await run(
    page,
    'REGISTER QUERY q AS SELECT * FROM Tweets[1min] T WHERE CONTAINS(T.text, "a") oops',
  );
  await eventually(marked, ["oops"]);
  await run(page, "SELECT kNN FROM Vehicles WHERE kNN.k = 1 AND kNN.Focal(@nowhere)");
  await eventually(marked, ["@nowhere"]);
  await run(page, "SELECT 1234567890123456789 AS id");
  await page.locator("#results").getByText("1234567890123456789").waitFor();
  assert.equal(await page.getByRole("alert").count(), 0);
});

pageTest("another's query is shown, but neither steered nor replaced unasked", async (page) => {
  sql(`SELECT tornado.register_query('theirs', 'SELECT text FROM tweets WHERE ST_DWithin(loc, @myLoc, 90)',
                                     '{"myLoc": "SRID=4326;POINT(0 0)"}')`);
  await page.getByLabel("Show theirs").check();
  await clickMap(page, 200, 300);
  post("hello");
  await eventually(() => column(page, "text"), ["hello"]);
  await page.getByRole("button", { name: "Edit theirs" }).click();
  await page.getByRole("button", { name: "Register", exact: true }).click();
  await page.getByRole("button", { name: "Replace it" }).waitFor();
  assert.equal(sql("SELECT params->>'myLoc' FROM tornado.queries"), "SRID=4326;POINT(0 0)");
  await page.getByRole("button", { name: "Replace it" }).click();
  await eventually(() => sql("SELECT params->'myLoc'->>'type' FROM tornado.queries"), "Point");
  await page.locator('#run:not([aria-disabled="true"])').waitFor();
  await page.getByRole("button", { name: "Unregister theirs" }).click();
  await press(page, "Unregister");
  await eventually(() => page.locator("#queries li").count(), 0);
});

pageTest("ten thousand markers come and go, and trajectories are lines", async (page) => {
  await register(page, "crowd", "SELECT id, loc FROM tweets");
  sql(`INSERT INTO tweets (loc) SELECT city.at(n % 100 * 50 - 2500, n / 100 * 50 - 2500)
       FROM generate_series(0, 9999) n`);
  await eventually(() => rowCount(page), "10,000 rows");
  await eventually(async () => (await painted(page, "results")) > 50_000, true);
  assert.ok((await page.locator("*").count()) < 2000);
  sql("DELETE FROM tweets");
  await eventually(() => painted(page, "results"), 0);

  sql(`INSERT INTO vehicles (id, loc, t) VALUES (1, city.at(-2000, 0), now() - interval '1 s'),
                                                (1, city.at(2000, 0), now())`);
  await example(page, "vehicles: trajectories (run once)");
  await page.keyboard.press("Control+Enter");
  await eventually(async () => (await painted(page, "outlines")) > 500, true);
});

pageTest("it works by keyboard, in a narrow window", async (page) => {
  await page.setViewportSize({ width: 380, height: 700 });
  await page.getByRole("button", { name: "Box" }).press("Enter");
  await page.locator("#map").press("Enter");
  const view = () => page.evaluate(() => sessionStorage.getItem("view"));
  for (const key of ["ArrowRight", "ArrowDown"]) {
    const before = await view();
    await page.keyboard.press(key);
    await eventually(async () => (await view()) !== before, true);
  }
  await page.keyboard.press("Enter");
  await page.getByLabel("Statement").fill("SELECT text FROM tweets WHERE NOT ST_IsEmpty(@box1)");
  await page.keyboard.press("Control+Shift+Enter");
  post("typed");
  await eventually(() => column(page, "text"), ["typed"]);
  await page.getByRole("tab", { name: "Results" }).press("ArrowLeft");
  await page.getByText("Backlog").waitFor();
  assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 380);
});

pageTest(
  "a role without privileges gets the world, and is told what it lacks",
  async (page) => {
    await eventually(async () => (await painted(page, "countries")) > 50_000, true);
    await page.getByRole("tab", { name: "Engine" }).click();
    await page.getByText("Grant it pg_monitor").waitFor();
    await page.getByRole("button", { name: "Run", exact: true }).click();
    await page.getByRole("alert").getByText("permission denied").waitFor();
  },
  ["-d", "page", "-U", "tourist"],
);

pageTest("tiles come from the address that is given", async (page) => {
  const tiles = createServer((_, response) =>
    response
      .setHeader("Content-Type", "image/svg+xml")
      .end(readFileSync("src/console/page/icon.svg")),
  ).listen(0, "127.0.0.1");
  await once(tiles, "listening");
  const address = `http://127.0.0.1:${(tiles.address() as AddressInfo).port}/{z}/{x}/{y}`;
  const server = await startConsole(
    "-d",
    "page",
    `--tiles=${address}`,
    "--attribution=<i>Ours</i>",
  );
  try {
    await page.goto(server.url.href);
    await page.locator(".leaflet-tile-loaded").first().waitFor();
    await page.getByText("<i>Ours</i>").waitFor();
  } finally {
    await server.stop();
    tiles.closeAllConnections();
    tiles.close();
  }
});
