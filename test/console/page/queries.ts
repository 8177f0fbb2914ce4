// Registering, replacing and unregistering, without losing work or being misled.
import assert from "node:assert/strict";
import { eventually } from "../harness";
import {
  anotherTab,
  clickMap,
  column,
  example,
  openTab,
  pageTest,
  post,
  press,
  register,
  reload,
  sql,
  statement,
  table,
  whenIdle,
} from "./support";

const registered = () =>
  sql("SELECT string_agg(name || ': ' || query, '; ' ORDER BY name) FROM tornado.queries");

pageTest("Register replaces nothing unasked", async (page) => {
  await register(page, "mine", "SELECT 1 AS n FROM tweets");
  await page.getByLabel("Statement").fill("SELECT 2 AS n FROM tweets");
  await press(page, "Register");
  await page.getByText("There is a query “mine” already.").waitFor();
  assert.equal(registered(), "mine: SELECT 1 AS n FROM tweets");
  await press(page, "Register as mine_2");
  await whenIdle(page);

  await page.getByLabel("Name of the query").fill("");
  for (const [n, name] of [
    [3, "query"],
    [4, "query_2"],
  ] as const) {
    await page.getByLabel("Statement").fill(`SELECT ${n} AS n FROM tweets`);
    await register(page, name);
  }
  assert.equal(
    registered().replace(/SELECT | AS n FROM tweets/g, ""),
    "mine: 1; mine_2: 2; query: 3; query_2: 4",
  );

  await page.getByLabel("Statement").fill("REGISTER QUERY Mine AS SELECT * FROM Tweets");
  await press(page, "Register");
  await press(page, "Register as mine_3");
  await page.getByLabel("Show mine_3").waitFor();
  assert.equal(await statement(page), "REGISTER QUERY mine_3 AS SELECT * FROM Tweets");
});

pageTest("a double click on a × removes one thing at most", async (page) => {
  await register(page, "a", "SELECT id FROM tweets");
  await register(page, "b", "SELECT text FROM tweets");
  await page.getByRole("button", { name: "Unregister a" }).dblclick();
  await page.getByRole("dialog").getByText("Unregister “a”?").waitFor();
  assert.equal(sql("SELECT count(*) FROM tornado.queries"), "2");
  await press(page, "Unregister");
  await press(page, "Back to the editor");
  assert.equal(registered(), "b: SELECT text FROM tweets");
  await register(page, "a");
  assert.equal(registered(), "a: SELECT id FROM tweets; b: SELECT text FROM tweets");

  await page.getByLabel("Name of a new parameter").fill("other");
  await page.getByLabel("Its value").fill("1");
  await press(page, "Add");
  await page.getByRole("button", { name: "Remove Threshold" }).dblclick();
  assert.deepEqual((await page.locator("#params code").allTextContents()).slice(2), ["@other"]);
});

pageTest("an example does not destroy the editor's text", async (page) => {
  await page.getByLabel("Statement").fill("SELECT 'a morning");
  await page.getByLabel("Statement").pressSequentially("''s work'");
  await page.getByLabel("Name of the query").fill("work");
  await page.getByLabel("Examples").press("ArrowDown");
  assert.match(await statement(page), /^REGISTER QUERY q1/);
  await page.getByLabel("Statement").press("Control+z");
  assert.equal(await statement(page), "SELECT 'a morning''s work'");

  await page.getByLabel("Name of the query").fill("work");
  await page.getByLabel("Examples").focus();
  for (let step = 0; step < 3; step++) await page.keyboard.press("ArrowDown");
  assert.match(await statement(page), /ACTIVATE/);
  await press(page, "Bring it back");
  assert.equal(await statement(page), "SELECT 'a morning''s work'");
  assert.equal(await page.getByLabel("Name of the query").inputValue(), "work");
});

pageTest("an edited 'matches' query lists no rows of its former text", async (page, server) => {
  await page.getByLabel("Statement").fill("SELECT 1");
  await page.getByLabel("What the query emits").selectOption("matches");
  await register(page, "news", "SELECT text AS former FROM tweets");
  post("old");
  await eventually(() => column(page, "former"), ["old"]);
  await page.getByLabel("Statement").fill("SELECT text FROM tweets");
  await press(page, "Register");
  await press(page, "Replace it");
  await whenIdle(page);
  post("new");
  await eventually(() => table(page), [["text"], ["new"]]);

  await reload(page);
  await eventually(() => table(page), [["text"], ["new"]]);
  assert.equal(await page.getByLabel("What the query emits").inputValue(), "matches");
  await openTab(page, "Events");
  await eventually(() => column(page, "text"), ["new"]);
  const other = await anotherTab(page, server);
  await other.getByLabel("Show news").check();
  await eventually(() => table(other), [["text"], ["new"]]);
});

pageTest("a refused value says which query refused it, until it is put right", async (page) => {
  const box = page.getByLabel("Value of Threshold");
  const refusal = page
    .getByRole("alert")
    .getByText("“q1” refused far for @Threshold, and keeps 250: invalid input");
  await register(page, "q1");
  await box.fill("far");
  await box.press("Enter");
  await refusal.waitFor();
  assert.equal(await box.getAttribute("aria-invalid"), "true");
  await reload(page);
  await refusal.waitFor();

  await box.fill("300.0000000000000000001");
  await box.press("Enter");
  await refusal.waitFor({ state: "hidden" });
  assert.equal(await box.getAttribute("aria-invalid"), "false");
  assert.equal(sql("SELECT params->'Threshold' FROM tornado.queries"), "300.0000000000000000001");
});

pageTest("why a query skipped a row or failed is there to be read", async (page) => {
  sql(`GRANT SELECT ON tweets TO tourist; SET ROLE tourist;
       SELECT tornado.register_query('numbers', 'SELECT text::int FROM tweets')`);
  post("seven");
  await page
    .locator("#queries")
    .getByText(/1 row skipped.*invalid input syntax.*seven/)
    .waitFor();
  sql("REVOKE SELECT ON tweets FROM tourist");
  post("8");
  await page
    .locator("#queries")
    .getByText(/Failed: .*permission denied/)
    .waitFor();
});

pageTest("two tabs tell the truth about one query", async (page, server) => {
  const users = (tab: typeof page) =>
    tab.locator("#params li", { hasText: "@myLoc" }).locator("p.muted").textContent();
  const near = (columns: string) =>
    `SELECT ${columns} FROM tweets WHERE ST_DWithin(loc, @myLoc, 1)`;
  post("hello");
  await register(page, "near", near("id"));
  await eventually(() => users(page), "Followed by near.");

  const other = await anotherTab(page, server);
  await clickMap(other, 200, 300);
  await other.getByLabel("Show near").check();
  await other.getByText("This query keeps its own @myLoc").waitFor();
  assert.equal(await users(other), "Not followed by near.");
  await press(other, "Edit near");
  await other.getByText("This tab has another value than “near” for @myLoc").waitFor();
  await other.getByLabel("Statement").fill(near("text"));
  await press(other, "Register");
  await press(other, "Replace it");
  await eventually(() => users(other), "Followed by near.");

  await page.bringToFront();
  await eventually(() => users(page), "Not followed by near.");
  await eventually(() => table(page), [["text"], ["hello"]]);
  await press(page, "Edit near");
  assert.equal(await statement(page), near("text"));
  await page.getByRole("button", { name: "let it follow" }).click();
  await eventually(() => users(page), "Followed by near.");
  await eventually(() => users(other), "Not followed by near.");
});

pageTest("on a phone, controls fit a finger and no heading is cut", async (page) => {
  await page.setViewportSize({ width: 360, height: 700 });
  post("hello");
  await example(page, "tweets: the last minute");
  await page
    .getByLabel("Name of the query")
    .fill("posts_of_the_last_minute_that_are_in_the_view_of_the_map");
  await register(page, "posts_of_the_last_minute_that_are_in_the_view_of_the_map");
  await page.locator("#results-rows tr").click();
  const misfits = () =>
    page
      .locator("button, select, input:not([type=checkbox]), summary, .leaflet-bar a, h1, h2")
      .evaluateAll((nodes) =>
        nodes
          .filter((node) => node.checkVisibility() && !node.closest("table"))
          .filter((node) => {
            const { height, right } = node.getBoundingClientRect();
            return (
              right > innerWidth ||
              (node.matches("h1, h2") ? node.scrollWidth > node.clientWidth : height < 44)
            );
          })
          .map((node) => node.id || node.textContent),
      );
  assert.deepEqual(await misfits(), []);
  await press(page, "Close");
  await openTab(page, "Engine");
  await page.getByText("Camera12").waitFor();
  assert.deepEqual(await misfits(), []);
  assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 360);
});
