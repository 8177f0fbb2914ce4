// What the tests share: a database, a console on it, and ways to wait.
import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export const PROGRAM = ".build/console/tornado-console";
export const TOKEN = "a-token-for-the-tests";
export const PATIENCE_MS = 60_000;

assert.ok(process.env.PGHOST, "These tests need the server that make test starts.");

const children: ChildProcess[] = [];
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
});

function psql(database: string, input: string) {
  const options = ["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database];
  return execFileSync("psql", options, { input, encoding: "utf8", stdio: "pipe" }).trim();
}

/** Returns a function that runs SQL in it, and gives what that printed. */
export function createDatabase(name: string, setup: string, version?: string) {
  psql("postgres", `CREATE DATABASE ${name}`);
  psql(
    name,
    `CREATE EXTENSION tornado ${version ? `VERSION '${version}' ` : ""}CASCADE;\n${setup}`,
  );
  return (sql: string) => psql(name, sql);
}

/** Tries until the value is the expected one. */
export async function eventually<Value>(read: () => Value | Promise<Value>, expected: Value) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      assert.deepEqual(await read(), expected);
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(50);
  }
}

/** A program whose lines are collected. It does not outlive the tests. */
export class Program {
  readonly lines: string[] = [];
  private readonly child: ChildProcess;
  private readonly exit: Promise<unknown[]>;

  constructor(command: string, args: string[], env: NodeJS.ProcessEnv = {}) {
    const child = spawn(command, args, {
      env: { ...process.env, ...env },
      stdio: ["ignore", "pipe", "inherit"],
    });
    createInterface(child.stdout).on("line", (line) => this.lines.push(line));
    children.push(child);
    this.child = child;
    this.exit = once(child, "exit");
  }

  /** Gives its exit status. */
  async stop() {
    this.child.kill();
    const timer = setTimeout(() => this.child.kill("SIGKILL"), PATIENCE_MS);
    const [status] = await this.exit;
    clearTimeout(timer);
    return status;
  }
}

export async function startConsole(...args: string[]) {
  const program = new Program(PROGRAM, ["--http-port=0", ...args], {
    TORNADO_CONSOLE_TOKEN: TOKEN,
  });
  await eventually(() => program.lines.length, 1);
  return Object.assign(program, { url: new URL(program.lines[0] ?? "") });
}

export type Console = Awaited<ReturnType<typeof startConsole>>;
