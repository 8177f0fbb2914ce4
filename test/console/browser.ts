// Starts the browser that TORNADO_BROWSER names: Chromium, or Firefox; and takes its downloads.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import * as playwright from "playwright-core";
import { eventually } from "./harness";

const browserName = process.env.TORNADO_BROWSER ?? "chromium";
assert.match(browserName, /^(chromium|firefox)$/);

const DOWNLOADS = resolve(".build/test/console/downloads");

const find = (program: string) =>
  execFileSync("sh", ["-c", 'command -v "$0"', program]).toString().trim();

/** Neither can look a name up, so neither calls its maker. */
export function launchBrowser() {
  if (browserName === "chromium")
    return playwright.chromium.launch({
      executablePath: find(process.env.CHROMIUM ?? "chromium"),
      args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });

  // Playwright's own driver needs a patched Firefox. This one speaks WebDriver BiDi to a stock one.
  const { _bidiFirefox: firefox } = playwright as unknown as {
    _bidiFirefox: playwright.BrowserType;
  };
  return firefox.launch({
    executablePath: find(process.env.FIREFOX ?? "firefox-esr"),
    firefoxUserPrefs: {
      "network.dns.disabled": true,
      "ui.prefersReducedMotion": 1,
      "browser.download.folderList": 2,
      "browser.download.dir": DOWNLOADS,
      "browser.download.alwaysOpenPanel": false,
    },
  });
}

/** The file that an action has the browser save. Playwright does not hear of Firefox's. */
export async function downloadBy(page: playwright.Page, action: () => Promise<void>) {
  if (browserName === "chromium") {
    const [file] = await Promise.all([page.waitForEvent("download"), action()]);
    return { name: file.suggestedFilename(), text: readFileSync(await file.path(), "utf8") };
  }
  const isWhole = (name: string) =>
    !name.endsWith(".part") && readFileSync(`${DOWNLOADS}/${name}`).length > 0;
  rmSync(DOWNLOADS, { recursive: true, force: true });
  mkdirSync(DOWNLOADS, { recursive: true });
  await action();
  await eventually(() => readdirSync(DOWNLOADS).map(isWhole), [true]);
  const [name = ""] = readdirSync(DOWNLOADS);
  return { name, text: readFileSync(`${DOWNLOADS}/${name}`, "utf8") };
}
