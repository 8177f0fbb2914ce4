// Reading results, and taking them out.
import assert from "node:assert/strict";
import { eventually } from "../harness";
import {
  cells,
  clickMap,
  column,
  download,
  drive,
  pageTest,
  post,
  press,
  register,
  rowCount,
  run,
  sql,
  table,
} from "./support";

pageTest("rows are a table, in the SELECT's order and with every digit", async (page) => {
  await run(
    page,
    `SELECT 9007199254740993 AS zebra, 12.50 AS "2", 0.1234567890123456789012 AS "1", NULL AS a,
            ARRAY[1.10, 9007199254740993] AS list; -- the end`,
  );
  await eventually(
    () => table(page),
    [
      ["zebra", "2", "1", "a", "list"],
      ["9007199254740993", "12.50", "0.1234567890123456789012", "NULL", "[1.10,9007199254740993]"],
    ],
  );

  // Two ids that are one double stay two rows, and come and go apart.
  await register(page, "wide", "SELECT text, id FROM tweets");
  await eventually(() => table(page), [["text", "id"]]);
  sql("INSERT INTO tweets (id, text) VALUES (9007199254740992, 'a'), (9007199254740993, 'a')");
  await eventually(() => rowCount(page), "2 rows");
  sql("DELETE FROM tweets WHERE id = 9007199254740992");
  await eventually(() => column(page, "id"), ["9007199254740993"]);

  await run(page, "RUN QUERY q AS SELECT * FROM Tweets");
  await eventually(async () => (await table(page))[0], ["id", "loc", "t", "text"]);
});

pageTest("a long list has pages, sorts, and says when it is cut", async (page) => {
  const first = async () => (await cells(page, "n"))[0];
  await run(page, "SELECT n * 7 % 250 AS n FROM generate_series(1, 250) n");
  await eventually(first, "7");
  await press(page, "n");
  await press(page, "Next page");
  await press(page, "Next page");
  assert.deepEqual(
    await cells(page, "n"),
    Array.from({ length: 50 }, (_, n) => String(200 + n)),
  );
  assert.equal(await page.locator("#page").textContent(), "201–250");
  await page.locator("#results th button").click();
  assert.equal(await first(), "249");
  assert.equal(await page.locator("#results-note").isVisible(), false);

  await run(page, "SELECT generate_series(1, 100005) AS n");
  await page.getByText("The list is cut: it has the first 100,000 only").waitFor();
  assert.equal(await rowCount(page), "100,005 rows");
});

pageTest("a click on a row, a dot or an area opens all of it", async (page) => {
  const details = () => page.locator("#details dt, #details dd").allTextContents();
  const location = () => page.locator("#params li", { hasText: "@myLoc" }).textContent();
  const long = "word ".repeat(100);
  await clickMap(page, 200, 300);
  await run(
    page,
    `SELECT '${long}' AS words, ST_Point(-14.123456789012, 38, 4326) AS far, @myLoc AS here`,
  );
  await clickMap(page, 100, 300);
  const before = await location();

  await page.locator("#results-rows tr").click();
  const expected = await details();
  assert.deepEqual(expected.slice(0, 5), [
    "words",
    long,
    "far",
    "POINT(-14.123456789012 38)",
    "here",
  ]);
  await page.keyboard.press("Escape");
  await page.locator("#details").waitFor({ state: "hidden" });
  await clickMap(page, 202, 301);
  await page.locator("#details").waitFor();
  assert.deepEqual(await details(), expected);
  await clickMap(page, 100, 400);
  await page.locator("#details").waitFor({ state: "hidden" });

  await run(page, "SELECT name, area FROM districts");
  await clickMap(page, 500, 270);
  await page.locator("#details").getByText("Old Town").waitFor();
  assert.equal(await location(), before);
});

pageTest("a live list can be paused, and keeps the focus and a selection", async (page) => {
  const focusedId = () => page.locator("#results-rows tr:focus td").first().textContent();
  const listed = () => cells(page, "id", "text");
  const report = (id: number, text: string) =>
    sql(`INSERT INTO vehicles (id, text) VALUES (${id}, '${text}')`);
  const hasArrived = (results: string) =>
    page.locator("#queries li").getByText(results, { exact: true }).waitFor();
  for (const id of [2, 4, 6]) report(id, "first");
  await register(page, "fleet", "SELECT id, text FROM vehicles_latest");
  await eventually(listed, ["2 first", "4 first", "6 first"]);

  await page.locator("#results-rows tr").first().press("ArrowDown");
  report(4, "second");
  report(1, "first");
  await eventually(listed, ["1 first", "2 first", "4 second", "6 first"]);
  assert.equal(await focusedId(), "4");
  sql("DELETE FROM vehicles WHERE id = 4");
  await eventually(focusedId, "6");

  await press(page, "Pause");
  report(1, "second");
  await hasArrived("9");
  assert.deepEqual(await listed(), ["1 first", "2 first", "6 first"]);
  await press(page, "Resume");
  await eventually(listed, ["1 second", "2 first", "6 first"]);

  await page.locator("#results-rows").getByText("second").selectText();
  await page.getByText("paused while text is selected").waitFor();
  report(1, "third");
  await hasArrived("11");
  assert.equal(await page.evaluate(() => getSelection()?.toString().trim()), "second");
  await page.getByRole("heading", { name: "Parameters" }).click();
  await eventually(listed, ["1 third", "2 first", "6 first"]);
});

pageTest("downloads hold what the database has, and no formula", async (page) => {
  const texts = ['a "b",\nc', "Straße 🌪", "=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", ""];
  const select = `SELECT text, -9007199254740993 - id AS "=n", loc, 1.50 AS "1", NULL AS nothing,
                         ST_Collect(loc, ST_Expand(loc, 1)) AS around FROM tweets ORDER BY id`;
  for (const text of texts) post(text, "city.at(random() * 1000, 0)");
  await run(page, select);

  const csv = await download(page, "CSV");
  assert.equal(csv.name, "Run_once.csv");
  assert.ok(csv.text.startsWith(`\ufeff"text","'=n","loc","1","nothing","around"\r\n`));
  const copied =
    sql(`CREATE TEMP TABLE copied (text text, n numeric, loc geometry, one text, nothing text, around geometry);
COPY copied FROM STDIN (FORMAT csv, HEADER);\n${csv.text.slice(1)}\\.\r
SELECT json_agg(c.text ORDER BY n DESC) FROM copied c JOIN (${select}) s ON s."=n" = c.n AND c.one = '1.50' AND c.nothing IS NULL
   AND ST_AsText(c.loc, 12) = ST_AsText(s.loc, 12) AND ST_AsText(c.around, 12) = ST_AsText(s.around, 12)`);
  assert.deepEqual(JSON.parse(copied), [
    ...texts.slice(0, 2),
    ...texts.slice(2, -1).map((text) => `'${text}`),
    "",
  ]);

  const { text } = await download(page, "GeoJSON");
  const matching = `SELECT count(*) FROM (${select}) s, jsonb_array_elements($json$${text}$json$::jsonb->'features') f
    WHERE (f->'properties') - 'around' = to_jsonb(s) - 'loc' - 'around' AND ST_DWithin(ST_GeomFromGeoJSON(f->'geometry'), s.loc, 1e-12)`;
  assert.equal(sql(matching), String(texts.length));
  assert.match(
    text,
    /^\{"type":"FeatureCollection","features":.*"properties":\{"text":.*"1":1\.50,/s,
  );

  drive(1, "city.at(0, 0)");
  await run(page, "SELECT ST_Transform(loc, 3857) AS loc FROM vehicles UNION ALL SELECT NULL");
  assert.match(
    (await download(page, "GeoJSON")).text,
    /"crs":.*EPSG:3857.*"features":.*"geometry":null/s,
  );
});
