// Drawing shapes, editing them, and the queries that follow them.
import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { eventually } from "../harness";
import {
  column,
  drag,
  draw,
  pageTest,
  param,
  press,
  register,
  reload,
  run,
  sql,
  statement,
} from "./support";

const corners = (page: Page) => page.locator(".marker-icon:not(.marker-icon-middle)");
const names = (page: Page) => page.locator("#params code").allTextContents();

pageTest("drawn shapes are parameters, and queries follow their handles", async (page) => {
  const unit = `ST_Area(${param("sizes", "box1")})`;
  const measure = (expression: string) => sql(`SELECT round(20 * (${expression})) / 20`);
  const size = (name: string) => () => measure(`ST_Area(${param("sizes", name)}) / ${unit}`);
  await draw(page, "Box", [100, 150], [200, 250]);
  await draw(page, "Circle", [400, 150], [450, 150]);
  await draw(page, "Polygon", [200, 350], [300, 350], [300, 450], [200, 350]);
  await register(
    page,
    "sizes",
    "SELECT id FROM tweets WHERE ST_Intersects(loc, ST_Collect(ARRAY[@box1, @circle1, @polygon1]))",
  );
  assert.deepEqual([size("circle1")(), size("polygon1")()], ["0.8", "0.5"]);

  // Each is still what it was drawn as after a reload: 4 corners, a centre and a radius, 3 corners.
  await reload(page);
  await eventually(() => corners(page).count(), 9);
  const location = await page.locator("#params li", { hasText: "@myLoc" }).textContent();
  await drag(corners(page).nth(6), -100, 0);
  await eventually(size("polygon1"), "1");
  await drag(corners(page).nth(5), 50, 0);
  await eventually(size("circle1"), "3.15");
  await drag(corners(page).nth(2), 100, 0);
  await eventually(size("polygon1"), "0.5");
  assert.equal(
    sql(`SELECT ST_Equals(b, ST_Envelope(b)) FROM ${param("sizes", "box1")} p (b)`),
    "t",
  );

  const gap = `(ST_XMin(${param("sizes", "polygon1")}) - ST_XMin(b)) / (ST_XMax(b) - ST_XMin(b))`;
  await drag(page.locator("#map").getByText("@polygon1"), 200, 0);
  await eventually(() => measure(`SELECT ${gap} FROM ${param("sizes", "box1")} p (b)`), "1");
  const cornerCount = () => sql(`SELECT ST_NPoints(${param("sizes", "polygon1")}) - 1`);
  await drag(page.locator(".marker-icon-middle").first(), 0, -40);
  await eventually(cornerCount, "4");
  await corners(page).last().click({ button: "right" });
  await eventually(cornerCount, "3");
  assert.equal(await page.locator("#params li", { hasText: "@myLoc" }).textContent(), location);

  await press(page, "Redraw polygon1");
  for (const [x, y] of [
    [600, 300],
    [700, 300],
    [700, 400],
    [700, 400],
  ] as const)
    await page.locator("#map").click({ position: { x, y } });
  await eventually(size("polygon1"), "0.25");
  assert.deepEqual((await names(page)).slice(-3), ["@box1", "@circle1", "@polygon1"]);
});

pageTest("a name is never given to another shape in silence", async (page) => {
  const zone = () => sql(`SELECT ${param("inside", "box1")}`);
  await draw(page, "Box", [100, 150], [200, 250]);
  await register(page, "inside", "SELECT id FROM tweets WHERE tornado.inside(loc, @box1)");
  const first = zone();

  await draw(page, "Box", [300, 150], [400, 250]);
  await page.getByText("stay on @box1").waitFor();
  assert.equal(zone(), first);
  await press(page, "Make it @box1");
  await eventually(() => zone() !== first, true);
  const second = zone();

  await page.getByLabel("Name of a new parameter").fill("box1");
  await page.getByLabel("Its value").fill("1");
  await press(page, "Add");
  await page.getByRole("dialog").getByText("Followed by inside").waitFor();
  await press(page, "Keep it");
  await press(page, "Remove box1");
  await page.getByRole("dialog").getByText("It is used by “inside”").waitFor();
  await press(page, "Remove");
  await eventually(() => corners(page).count(), 0);

  await reload(page);
  await draw(page, "Box", [500, 150], [600, 250]);
  assert.equal((await names(page)).at(-1), "@box3");
  await press(page, "Edit inside");
  await eventually(() => corners(page).count(), 8);
  await draw(page, "Circle", [200, 350], [250, 350]);
  await press(page, "Write it for @box1");
  assert.match(await statement(page), /@circle1\)$/);
  assert.equal(zone(), second);
  await run(page, `SELECT ST_Equals(@box1, '${second}') AS same`);
  await eventually(() => column(page, "same"), ["true"]);
});
