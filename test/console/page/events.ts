// Keys, delays and the log of events; and a newcomer's whole way to them.
import assert from "node:assert/strict";
import type { FeatureCollection } from "geojson";
import { eventually } from "../harness";
import {
  anotherTab,
  cells,
  column,
  download,
  drag,
  draw,
  drive,
  example,
  openTab,
  pageTest,
  post,
  press,
  register,
  reload,
  sql,
  table,
  whenIdle,
} from "./support";

pageTest(
  "a newcomer draws a zone, edits it, watches its count and visits, and downloads them",
  async (page) => {
    const visits = () => cells(page, "op", "id", "cause");
    drive(1, "city.at(0, 0)");
    drive(2, "ST_Translate(city.at(0, 0), 0.027, 0)");
    await draw(page, "Polygon", [420, 190], [550, 190], [550, 310], [420, 310], [420, 190]);
    await example(page, "vehicles: the count in a zone");
    await register(page, "vehicles_count");
    await eventually(() => column(page, "objects"), ["1"]);
    await example(page, "vehicles: visits to a zone");
    await register(page, "vehicles_visits");
    await eventually(() => column(page, "id"), ["1"]);

    await drag(page.locator(".marker-icon-middle").nth(1), 120, 0);
    await eventually(() => column(page, "id"), ["1", "2"]);

    // The remove has the vehicle's last row in the zone, which is not the row that was added.
    drive(1, "city.at(100, 0)");
    drive(1, "city.at(0, 3000)");
    await eventually(() => column(page, "id"), ["2"]);
    await openTab(page, "Events");
    const expected = ["remove 1 row", "add 2 query", "add 1 query"];
    await eventually(visits, expected);
    await reload(page);
    await openTab(page, "Events");
    await eventually(visits, expected);

    const csv = await download(page, "CSV");
    const [heading, left] = csv.text
      .slice(1)
      .replaceAll('"', "")
      .split("\r\n")
      .map((line) => line.split(","));
    assert.equal(csv.name, "vehicles_visits_events.csv");
    assert.equal(String(heading), "event_time,op,cause,stay_seconds,id,loc,since,at,seq");
    const sameEvent = `SELECT op FROM tornado.events('vehicles_visits') WHERE event_time = '${left?.[0] ?? ""}'
    AND abs(extract(epoch FROM event_time - since) - ${left?.[3] ?? ""}) <= 0.001 AND seq = ${left?.[8] ?? ""}`;
    assert.equal(sql(sameEvent), "remove");

    await press(page, "vehicles_count");
    await openTab(page, "Results");
    await eventually(() => column(page, "objects"), ["1"]);
    const { features } = JSON.parse((await download(page, "GeoJSON")).text) as FeatureCollection;
    assert.deepEqual(
      features.map(({ geometry, properties }) => [geometry.type, properties]),
      [["Polygon", { objects: 1 }]],
    );
  },
);

pageTest("the form takes a key and the delays, and Edit brings them back", async (page, server) => {
  const stored = () =>
    sql("SELECT key, add_after, remove_after, cooldown, every FROM tornado.queries");
  const replace = async () => {
    await press(page, "Register");
    await press(page, "Replace it");
    await whenIdle(page);
  };
  await page.getByLabel("Statement").fill("SELECT id, text FROM tweets");
  await page.locator("#event-options summary").click();
  await page.getByLabel("key", { exact: true }).fill("id, txt");
  await page.getByLabel("add_after").fill("1 ms");
  await page.getByLabel("remove_after").fill("2 min");
  await press(page, "Register");
  await page.getByRole("alert").getByText('key column "txt"').waitFor();
  await page.getByLabel("key", { exact: true }).fill(" id,text, ");
  await register(page, "q1");
  assert.equal(stored(), "{id,text}|00:00:00.001|00:02:00||");
  post("stays");
  await openTab(page, "Events");
  await eventually(() => cells(page, "op", "text", "cause"), ["add stays time"]);

  const other = await anotherTab(page, server);
  await press(other, "Edit q1");
  assert.equal(await other.getByLabel("remove_after").inputValue(), "00:02:00");
  await other.close();

  // What does not go with the choice of emit is switched off, and is not sent.
  await page.getByLabel("What the query emits").selectOption("matches");
  await page.getByLabel("cooldown").fill("1 hour");
  await replace();
  assert.equal(stored(), "{id,text}|||01:00:00|");
  await page.getByLabel("What the query emits").selectOption("changes");
  for (const name of ["key", "add_after", "remove_after"])
    await page.getByLabel(name, { exact: true }).fill("");
  await page.getByLabel("every").fill("1 s");
  await replace();
  assert.equal(stored(), "||||00:00:01");
});

pageTest("the log has errors too, and reaches back past other queries' results", async (page) => {
  await register(page, "ops", "SELECT 1 / length(text) AS op FROM tweets");
  post("a");
  post("");
  sql(
    `SELECT tornado.register_query('busy', 'SELECT n FROM vehicles, generate_series(1, 25000) n')`,
  );
  drive(1, "NULL");
  sql("SELECT tornado.sync()");
  post("ab");
  await eventually(() => column(page, "op"), ["0", "1"]);
  await openTab(page, "Events");
  await eventually(
    () => cells(page, "_op", "op", "message"),
    ["add 0 ", "error  division by zero", "add 1 "],
  );
  assert.deepEqual((await table(page))[0]?.slice(0, 4), ["at", "_op", "op", "seq"]);

  await press(page, "busy");
  await page.getByText("The list is cut: it has the last 20,000 only").waitFor();
});
