// The signatures of the sink "http", by the verifier that Standard Webhooks publishes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Webhook, WebhookVerificationError } from "standardwebhooks";
import { createDatabase, eventually } from "./harness";
import { hookWith, newSecret, startReceiver } from "./receiver";

const sql = createDatabase(
  "webhooks",
  `CREATE TABLE posts (body text); SELECT tornado.create_stream('posts');
   SELECT tornado.register_query('posts', 'TABLE posts')`,
);

test("a webhook is signed with each of its sink's secrets, and with no other", async () => {
  const requests: { body: string; headers: Record<string, string> }[] = [];
  const url = await startReceiver((body, headers) =>
    requests.push({ body, headers: headers as Record<string, string> }),
  );
  const [old, next] = [newSecret(), newSecret()];

  for (const [options, valid] of [
    [{ secret: old }, [old]],
    [{ secret: [next, old] }, [old, next]],
    [{ secret: next.replace("=", ""), batch: 10 }, [next]],
    [{}, []],
  ] as const) {
    sql(`${hookWith({ url, ...options })}; INSERT INTO posts VALUES ('Größe 🌪 "."')`);
    await eventually(() => [requests.length, sql("SELECT pending FROM tornado.sinks")], [1, "0"]);
    const { body, headers } = requests.pop() ?? assert.fail();
    const verifies = (secret: string) => {
      try {
        new Webhook(secret).verify(body, headers);
        return true;
      } catch (error) {
        if (error instanceof WebhookVerificationError) return false;
        throw error;
      }
    };
    assert.deepEqual([old, next].filter(verifies), valid);
    assert.match(body, /Größe 🌪/);
    assert.match(headers["webhook-id"] ?? "", /^[\w-]+$/);
  }
});
