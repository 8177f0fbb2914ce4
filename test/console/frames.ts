// The benchmark "console": frames a second while markers move, with the map at rest and dragged.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { Page } from "playwright-core";
import { launchBrowser } from "./browser";
import { createDatabase, eventually, PATIENCE_MS, Program, startConsole } from "./harness";

const MARKERS = Math.round(10_000 * Number(process.env.SCALE ?? 1));
const SECONDS = 10;

// A tenth of the vehicles report in each tenth of a second, for as long as the table moving has a row.
const sql = createDatabase(
  "frames",
  `${readFileSync("test/console/city.sql", "utf8")}
   CREATE TABLE moving AS SELECT;
   CREATE PROCEDURE drive() LANGUAGE plpgsql AS $$
   DECLARE
     start timestamptz = clock_timestamp();
     tick integer = 0;
   BEGIN
     WHILE EXISTS (TABLE moving) LOOP
       INSERT INTO vehicles (id, loc, text)
       SELECT n, ST_Point(-14 + 0.04 * sqrt(n / ${MARKERS}.0) * cos(2.4 * n + tick / 500.0),
                          38 + 0.03 * sqrt(n / ${MARKERS}.0) * sin(2.4 * n + tick / 500.0), 4326), 'Taxi'
       FROM generate_series(1 + tick % 10, ${MARKERS}, 10) n;
       COMMIT;
       tick = tick + 1;
       PERFORM pg_sleep_until(start + tick * interval '0.1 s');
     END LOOP;
   END $$;`,
);

/** The milliseconds between the frames of the next seconds, shortest first. */
const frameTimes = (page: Page) =>
  page.evaluate(async (seconds) => {
    const nextFrame = () => new Promise<number>(requestAnimationFrame);
    const times: number[] = [];
    const start = await nextFrame();
    for (let last = start; last < start + 1000 * seconds;) {
      const now = await nextFrame();
      times.push(now - last);
      last = now;
    }
    return times.sort((a, b) => a - b);
  }, SECONDS);

function report(title: string, times: number[]) {
  const rate = (1000 * times.length) / times.reduce((sum, time) => sum + time);
  const slow = times[Math.floor(0.95 * times.length)] ?? 0;
  console.log(`  ${title}: ${rate.toFixed(0)} frames a second; 95% within ${slow.toFixed(0)} ms`);
}

async function whileDragging(page: Page) {
  const measuring = frameTimes(page);
  await page.mouse.move(600, 300);
  await page.mouse.down();
  for (const start = Date.now(); Date.now() < start + 1000 * SECONDS;) {
    const angle = (Date.now() - start) / 400;
    await page.mouse.move(600 + 90 * Math.sin(angle), 300 + 50 * Math.cos(angle));
  }
  await page.mouse.up();
  return measuring;
}

async function measure(page: Page) {
  const newest = () => sql(`SELECT to_char(max(t), 'HH24:MI:SS') FROM vehicles`);
  const driver = new Program("psql", ["-Xq", "-d", "frames", "-c", "CALL drive()"]);
  await page.getByLabel("Statement").fill("SELECT id, loc, t FROM vehicles_latest");
  await page.getByRole("button", { name: "Register", exact: true }).click();
  await page.getByText(`${MARKERS.toLocaleString("en")} rows`).waitFor();

  console.log(`The console, with ${MARKERS} markers that each move once a second`);
  report("at rest", await frameTimes(page));
  report("dragged", await whileDragging(page));

  // The frames count only if the page has kept up with the vehicles.
  sql("DELETE FROM moving");
  await page.getByRole("button", { name: "t", exact: true }).dblclick();
  const stopped = Date.now();
  await eventually(() => page.locator("#results-rows td").nth(2).textContent(), newest());
  console.log(`  the last report is listed ${Date.now() - stopped} ms after they stop`);
  assert.equal(
    await page.locator("#results-count").textContent(),
    `${MARKERS.toLocaleString("en")} rows`,
  );
  await driver.stop();
}

async function main() {
  const server = await startConsole("-d", "frames", "--backdrop=TABLE city.backdrop");
  const browser = await launchBrowser();
  try {
    const viewport = { width: 1440, height: 860 };
    const page = await browser.newPage({ viewport, locale: "en-GB", timezoneId: "UTC" });
    page.setDefaultTimeout(PATIENCE_MS);
    await page.goto(server.url.href);
    await page.getByText("Live", { exact: true }).waitFor();
    await measure(page);
  } finally {
    await browser.close();
    await server.stop();
    sql("\\connect postgres\nDROP DATABASE frames (FORCE)");
  }
}

void main();
