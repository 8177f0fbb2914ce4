// The tab Engine.
import assert from "node:assert/strict";
import { createDatabase, eventually } from "../harness";
import { column, drive, openTab, pageTest, press, run, sql } from "./support";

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

pageTest("consumers and sinks are listed, with what waits and what went wrong", async (page) => {
  const row = async (view: string, ...places: number[]) => {
    const texts = await page.locator(`#${view} td`).allTextContents();
    return places.map((place) => texts[place]);
  };
  sql(
    `ALTER TABLE city.visit_log ADD CONSTRAINT not_three CHECK (id <> 3); SELECT city.log_visits()`,
  );
  try {
    for (const id of [1, 2, 3]) drive(id, "city.at(0, 0)");
    await openTab(page, "Engine");
    await eventually(() => row("consumers", 0, 2), ["dispatcher", "3"]);
    await eventually(() => row("sinks", 0, 1, 3, 4, 6), ["visit_log", "table", "2", "0", "1"]);
    await page.locator("#sinks").getByText('violates check constraint "not_three"').waitFor();
    sql("SELECT FROM tornado.consume('dispatcher')");
    await eventually(() => row("consumers", 2), ["0"]);
  } finally {
    sql("SELECT tornado.drop_consumer('dispatcher'), tornado.drop_sink('visit_log')");
  }
});

if (sql("SELECT to_regclass('tornado.shapes')"))
  pageTest("queries of one shape are one line of the shapes", async (page) => {
    sql(`SELECT tornado.register_query(word, 'SELECT id FROM tweets WHERE tornado.contains(text, @word)', jsonb_build_object('word', word))
         FROM unnest('{rain,snow}'::text[]) word`);
    await openTab(page, "Engine");
    const line = page.locator("#shapes tbody tr", { hasText: "indexed" });
    await eventually(
      async () => (await line.locator("td:nth-child(2)").allTextContents()).includes("2"),
      true,
    );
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
