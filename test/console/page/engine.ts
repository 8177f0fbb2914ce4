// The tab Engine.
import assert from "node:assert/strict";
import { createDatabase, eventually } from "../harness";
import { column, openTab, pageTest, press, run, sql } from "./support";

const isSwitchedOn = (name: string) =>
  sql(`SELECT switched_on FROM tornado.sources WHERE name = '${name}'`);

pageTest("every click on a source counts, or is answered", async (page) => {
  const calls: string[] = [];
  page.on("response", (response) =>
    calls.push(...(/(de)?activate$/.exec(response.url())?.slice(0, 1) ?? [])),
  );
  await openTab(page, "Engine");
  await page.getByRole("button", { name: "Camera1", exact: true }).dblclick();
  await eventually(() => calls, ["activate", "deactivate"]);
  assert.equal(isSwitchedOn("Camera1"), "f");

  sql(`INSERT INTO tweets (text) VALUES ('Camera2');
       SELECT tornado.register_query('hold', 'SELECT text FROM tweets', emit => 'changes', action => 'activate')`);
  await page.locator("#sources").getByText("held").waitFor();
  await press(page, "Camera2");
  await page.getByText("“Camera2” stays active while 1 query holds it.").waitFor();
  assert.equal(isSwitchedOn("Camera2"), "f");

  sql(`CREATE VIEW city.broken AS SELECT n, 1 / (n - n) AS video FROM city.lenses;
       SELECT tornado.create_source('Broken', 'table', 'frames', '{"relation": "city.broken", "cursor": "n"}')`);
  await press(page, "Broken");
  await page.getByText(/Broken has failed: .*division by zero/).waitFor();
  sql("SELECT tornado.drop_source('Broken')");
});

const released = createDatabase("released", "", "0.1.0");

pageTest(
  "what the database's extension lacks is left out, until it is updated",
  async (page) => {
    const newParts = () =>
      page
        .locator("#event-options:visible, #consumers:visible, #sinks:visible, #shapes:visible")
        .count();
    await run(page, "SELECT 1.0 AS n");
    await eventually(() => column(page, "n"), ["1.0"]);
    await openTab(page, "Engine");
    await page.waitForResponse(/api\/engine/);
    assert.equal(await newParts(), 0);
    released("ALTER EXTENSION tornado UPDATE");
    await page.locator("#event-options").waitFor();
    await page.getByText("This role has no consumers.").waitFor();
  },
  ["-d", "released"],
);
