// What the tests of the page share: the simulated city, which stands still unless a test moves it,
// a browser, and the steps that a user takes.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import type { Locator, Page } from "playwright-core";
import { downloadBy, launchBrowser } from "../browser";
import { type Console, createDatabase, PATIENCE_MS, startConsole } from "../harness";

export const CITY = ["-d", "page", "--backdrop=TABLE city.backdrop"];

export const sql = createDatabase(
  "page",
  `${readFileSync("test/console/city.sql", "utf8")}
   CREATE ROLE tourist LOGIN;`,
);
const browser = launchBrowser();
after(async () => (await browser).close());

export async function visit(page: Page, server: Console) {
  page.setDefaultTimeout(PATIENCE_MS);
  await page.goto(server.url.href);
  await page.getByText("Live", { exact: true }).waitFor();
  return page;
}

export async function reload(page: Page) {
  await page.reload();
  await page.getByText("Live", { exact: true }).waitFor();
}

export const anotherTab = async (page: Page, server: Console) =>
  visit(await page.context().newPage(), server);

/** A test fails too if a page throws, opens an alert, or asks another machine for anything. */
export function pageTest(
  name: string,
  body: (page: Page, server: Console) => Promise<void>,
  args = CITY,
) {
  test(name, async () => {
    sql("SELECT tornado.unregister_query(name) FROM tornado.queries; TRUNCATE tweets, vehicles");
    const server = await startConsole(...args);
    const context = await (
      await browser
    ).newContext({ viewport: { width: 1400, height: 850 }, reducedMotion: "reduce" });
    const mishaps: string[] = [];
    context.on("weberror", (error) => mishaps.push(String(error.error())));
    context.on("dialog", (dialog) => {
      mishaps.push(dialog.message());
      void dialog.dismiss();
    });
    context.on("request", (request) => {
      if (!/^(data:|(blob:)?http:\/\/127\.0\.0\.1:)/.test(request.url()))
        mishaps.push(request.url());
    });
    const page = await context.newPage();
    try {
      await body(await visit(page, server), server);
      assert.deepEqual(mishaps, []);
    } finally {
      await page.screenshot({ path: `.build/test/console/${name.replace(/\W+/g, "-")}.png` });
      await context.close();
      await server.stop();
    }
  });
}

export const post = (text: string, place = "city.at(0, 0)") =>
  sql(`INSERT INTO tweets (loc, text) VALUES (${place}, $text$${text}$text$)`);
export const drive = (id: number, place: string) =>
  sql(`INSERT INTO vehicles (id, loc) VALUES (${id}, ${place})`);
export const sight = (name: string) =>
  `(SELECT loc FROM osmdata WHERE text = '${name} attraction')`;
export const param = (query: string, name: string) =>
  `(SELECT ST_GeomFromGeoJSON(params->'${name}') FROM tornado.queries WHERE name = '${query}')`;

/** The table of results, with its headings as the first row. */
export const table = (page: Page) =>
  page
    .locator("#results")
    .evaluate((node: HTMLTableElement) =>
      [...node.rows].map((row) => [...row.cells].map((cell) => cell.textContent)),
    );

/** Some columns of the table: for each row, their cells with spaces between. */
export async function cells(page: Page, ...names: string[]) {
  const [headings = [], ...rows] = await table(page);
  return rows.map((row) => names.map((name) => row[headings.indexOf(name)]).join(" "));
}

export const column = async (page: Page, name: string) => (await cells(page, name)).sort();
export const rowCount = (page: Page) => page.locator("#results-count").textContent();
export const statement = (page: Page) => page.getByLabel("Statement").inputValue();
export const example = (page: Page, label: string) =>
  page.getByLabel("Examples").selectOption({ label });
export const press = (page: Page, name: string) =>
  page.getByRole("button", { name, exact: true }).click();
export const openTab = (page: Page, name: string) => page.getByRole("tab", { name }).click();
export const clickMap = (page: Page, x: number, y: number) =>
  page.locator("#map").click({ position: { x, y } });
export const whenIdle = (page: Page) => page.locator('#run:not([aria-disabled="true"])').waitFor();

export async function run(page: Page, text: string) {
  await page.getByLabel("Statement").fill(text);
  await whenIdle(page);
  await press(page, "Run");
  await whenIdle(page);
}

export async function register(page: Page, name: string, text?: string) {
  if (text) {
    await page.getByLabel("Statement").fill(text);
    await page.getByLabel("Name of the query").fill(name);
  }
  await press(page, "Register");
  await page.locator("#results-title").getByText(name, { exact: true }).waitFor();
  await whenIdle(page);
}

export async function draw(page: Page, tool: string, ...corners: [number, number][]) {
  await press(page, tool);
  for (const [x, y] of corners) await clickMap(page, x, y);
}

export async function drag(handle: Locator, right: number, down: number) {
  const { mouse } = handle.page();
  const box = await handle.boundingBox();
  assert.ok(box);
  const [x, y] = [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)];
  await mouse.move(x, y);
  await mouse.down();
  await mouse.move(x + right, y + down, { steps: 4 });
  await mouse.up();
}

/** The name and the text of the file that a button gives. */
export const download = (page: Page, format: "CSV" | "GeoJSON") =>
  downloadBy(page, () => press(page, `Download ${format}`));

/** How many pixels of one of the map's canvases are painted. */
export const painted = (page: Page, pane: string) =>
  page.locator(`.leaflet-${pane}-pane canvas`).evaluate((canvas: HTMLCanvasElement) => {
    const pixels =
      canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    return pixels.filter((value, index) => index % 4 === 3 && value > 0).length;
  });
