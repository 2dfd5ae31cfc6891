import { once } from 'node:events';
import { createServer } from 'node:net';
import { mock } from 'node:test';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { importSource } from '../support/source.js';

const { tunnelThrough } = await importSource('net/proxy-tunnel.ts');

t.test("a host's proxy that never answers CONNECT is given up, and its connection closed", async (t) => {
  const server = createServer();
  const proxy = new URL(`http://127.0.0.1:${await listen(t, server)}`);
  mock.timers.enable({ apis: ['setTimeout'] });
  t.teardown(() => mock.timers.reset());
  const tunnel = tunnelThrough(proxy, { host: 'web.example.test', port: 443 });
  const [socket] = await once(server, 'connection');
  await once(socket, 'data');
  mock.timers.tick(120_000);
  await Promise.all([t.rejects(tunnel, /no answer in 2m/), once(socket, 'close')]);
});
