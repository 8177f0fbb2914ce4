// A receiver of webhooks on the loopback address, and sinks that send to it.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";

export const newSecret = () => `whsec_${randomBytes(32).toString("base64")}`;

/** Answers each request with 204, after telling of it. It does not keep the process alive. */
export async function startReceiver(receive: (body: string, headers: IncomingHttpHeaders) => void) {
  const server = createServer((request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk: Buffer) => chunks.push(chunk));
    request.on("end", () => {
      receive(Buffer.concat(chunks).toString(), request.headers);
      response.writeHead(204).end();
    });
  });
  server.on("connection", (socket) => socket.unref());
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}

/** The SQL that creates or replaces the sink "hook". */
export const hookWith = (options: object) =>
  `SELECT tornado.create_sink('hook', 'http', '${JSON.stringify(options)}', replace => true)`;
