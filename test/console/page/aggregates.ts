// Aggregates as colours and as charts.
import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { eventually } from "../harness";
import {
  cells,
  drive,
  example,
  pageTest,
  painted,
  register,
  reload,
  run,
  sql,
  whenIdle,
} from "./support";

const legend = (page: Page) => page.locator("#scales li > *").allTextContents();

/** How light the areas' canvas is, so many pixels from the middle of the map. */
const lightness = (page: Page, right: number, down: number) =>
  page.locator(".leaflet-outlines-pane canvas").evaluate(
    (canvas: HTMLCanvasElement, { x, y }) => {
      const pixel = canvas
        .getContext("2d")
        ?.getImageData(canvas.width / 2 + x, canvas.height / 2 + y, 1, 1).data;
      return (pixel ?? new Uint8ClampedArray()).slice(0, 3).reduce((sum, part) => sum + part, 0);
    },
    { x: right, y: down },
  );

pageTest("a count for each zone is coloured, with a legend", async (page) => {
  for (const id of [1, 2, 3]) drive(id, "city.at(0, 0)");
  drive(4, "city.at(0, 2500)");
  await example(page, "Vehicles in each district");
  await register(page, "districts");
  await eventually(() => legend(page), ["districts: vehicles", "0", "", "3"]);
  await eventually(async () => {
    const [middle, north, south] = [
      await lightness(page, 0, 0),
      await lightness(page, 0, -130),
      await lightness(page, 0, 130),
    ];
    return 0 < middle && middle < north && north < south;
  }, true);
  assert.ok((await painted(page, "labels")) > 0);
  drive(4, "city.at(0, 0)");
  await eventually(() => legend(page), ["districts: vehicles", "0", "", "4"]);

  await page.getByLabel("Colour by").selectOption("nothing");
  await eventually(() => legend(page), []);
  await reload(page);
  await eventually(async () => (await cells(page, "name")).length, 5);
  assert.equal(await page.getByLabel("Colour by").inputValue(), "");

  await run(page, "SELECT id, loc, -id / 2.0 AS depth FROM osmdata WHERE id <= 10");
  assert.deepEqual(await legend(page), []);
  await page.getByLabel("Colour by").selectOption("depth");
  await eventually(() => legend(page), ["Run once: depth", "-5", "", "-0.5"]);
});

pageTest("every example for the city and its streams is a query that works", async (page) => {
  const titles = await page
    .locator('#examples :is([label*="city"], [label*="streams"]) option')
    .allTextContents();
  const registrable = titles.filter((title) => !/run once|^(frames|position):/.test(title));
  assert.ok(registrable.length >= 12);
  sql("SELECT city.move(0), city.post(0)");
  for (const title of registrable) {
    await example(page, title);
    await page.keyboard.press("Control+Shift+Enter");
    await whenIdle(page);
    assert.deepEqual(await page.getByRole("alert").allTextContents(), [], title);
  }
  sql("SELECT city.move(1), city.post(1); SELECT tornado.sync()");
  assert.equal(
    sql("SELECT count(*) FROM tornado.queries WHERE state = 'running' AND errors = 0"),
    String(registrable.length),
  );
});

pageTest("a query with a time bucket has a chart", async (page) => {
  const bars = () =>
    page
      .locator("#buckets rect")
      .evaluateAll((marks) =>
        marks.map((mark) =>
          ["x", "height"].map((name) => Math.round(Number(mark.getAttribute(name)))),
        ),
      );
  const postAt = (seconds: string, place: string) =>
    sql(
      `INSERT INTO tweets (t, loc) SELECT date_trunc('day', now()) + '2 days' + s * interval '1 s', ${place} FROM unnest('{${seconds}}'::int[]) s`,
    );
  postAt("1, 2, 3, 4, 61, 181", "city.at(0, 0)");
  await register(
    page,
    "minutes",
    "SELECT date_trunc('minute', t) AS minute, count(*) FROM tweets GROUP BY 1",
  );
  await eventually(bars, [
    [23, 100],
    [98, 25],
    [248, 25],
  ]);
  postAt("62", "city.at(0, 2500)");
  await eventually(bars, [
    [23, 100],
    [98, 50],
    [248, 25],
  ]);

  await example(page, "Posts in each district, over time");
  await register(page, "trend");
  await eventually(
    () => page.locator("#buckets .series").allTextContents(),
    ["Northside", "Old Town"],
  );
  assert.equal(await page.locator("#buckets polyline").count(), 2);
  await run(page, "SELECT t, id FROM tweets");
  await page.locator("#buckets").waitFor({ state: "hidden" });
});
