// Starts the browser that TORNADO_BROWSER names: Chromium, or Firefox.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as playwright from "playwright-core";

const browserName = process.env.TORNADO_BROWSER ?? "chromium";
assert.match(browserName, /^(chromium|firefox)$/);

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
    firefoxUserPrefs: { "network.dns.disabled": true, "ui.prefersReducedMotion": 1 },
  });
}
