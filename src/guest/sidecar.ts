import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { dial } from '../net/dial.ts';
import type { Sidecar } from '../protocol/job.ts';
import type { Children } from './children.ts';
import { relay } from './forward.ts';

const READY_MS = 120_000;
const HERE = { host: '127.0.0.1', proxied: false };

function freePort(): Promise<number> {
  return new Promise((resolve, reject) => {
    const server = createServer().on('error', reject);
    server.listen(0, HERE.host, () => {
      const { port } = server.address() as AddressInfo;
      server.close(() => resolve(port));
    });
  });
}

/** The HTTP status of a GET, or 0 if there is none in time. */
async function statusOf(port: number, path: string, timeoutMs: number): Promise<number> {
  const socket = await dial(HERE, port).catch(() => undefined);
  if (!socket) return 0;
  return new Promise<number>((resolve) => {
    const none = () => resolve(0);
    socket.setTimeout(timeoutMs, none).once('end', none).once('close', none);
    socket.once('data', (reply) => resolve(Number(reply.toString('latin1', 9, 12)) || 0));
    socket.write(`GET ${path} HTTP/1.1\r\nHost: ${HERE.host}:${port}\r\nConnection: close\r\n\r\n`);
  }).finally(() => socket.destroy());
}

async function untilReady(sidecar: Sidecar, port: number): Promise<void> {
  // A request that arrives while the server is still starting may never be answered, so no try waits for the last.
  let hasAnswered = false;
  const start = Date.now();
  // The pause grows with the wait, so that a server which is slow to start is not slowed further.
  for (; !hasAnswered; await sleep(Math.max(50, (Date.now() - start) / 10))) {
    if (Date.now() - start > READY_MS) throw new Error(`${sidecar.argv[0]} did not answer within ${READY_MS / 1000}s.`);
    void statusOf(port, sidecar.readyPath, 3000).then((status) => {
      hasAnswered ||= status !== 0;
    });
  }
  for (const { path, message } of sidecar.needs) {
    if ((await statusOf(port, path, READY_MS)) === 404) throw new Error(message);
  }
}

/** Starts the server and returns its URL at once. `endJob` is called if it never gets ready, or dies. */
export async function startSidecar(
  sidecar: Sidecar,
  children: Children,
  env: NodeJS.ProcessEnv,
  endJob: (message: string) => Promise<never>,
): Promise<string> {
  const fail = (message: string) => children.areKilled || endJob(message);
  const port = await freePort();
  const argv = sidecar.argv.map((word) => (word === '{port}' ? String(port) : word));
  const { before } = sidecar;
  const begin = async () => {
    const [code] = before ? await once(children.start(before.argv, env, ['ignore', 2, 2]), 'exit') : [0];
    if (code !== 0) throw new Error(before?.message);
    children
      .start(argv, env, ['ignore', 2, 2])
      .on('error', (error) => fail(`${argv[0]} could not be started in the sandbox: ${error.message}.`))
      .on('exit', (code, signal) => fail(`${argv[0]} ended in the sandbox with ${signal ?? `exit code ${code}`}.`));
    await untilReady(sidecar, port);
  };
  const ready = begin().catch((error: Error) => fail(error.message));
  void ready.then(async () => {
    for (const path of sidecar.warmUp) await statusOf(port, path, READY_MS);
  });
  const gate = await relay(HERE.host, 0, () => ready.then(() => dial(HERE, port)));
  return `http://${HERE.host}:${gate}`;
}
