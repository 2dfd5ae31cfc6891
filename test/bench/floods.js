import { createServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FAR } from '../gate/support.js';
import { listen } from '../stand-ins/daemon.js';
import { startUsai } from '../stand-ins/usai.js';
import { printed } from '../support/wait.js';
import { KEY, read, write } from '../support/world.js';
import { withWorlds } from './support.js';

const FLOOD_MS = 8000;
const MOST_MB = 300;

/** Each is a guest's program. `flood` opens that many TLS connections, and another for each that closes. */
const PRELUDE = `const tls = require('node:tls');
  function flood(count, at, use) {
    const [host, port = 443] = at.split(':');
    const open = () => use(tls.connect({ host, port }).on('error', () => {}).on('close', open).resume());
    for (let made = 0; made < count; made++) open();
  }
  const call = (length) => 'POST /v1/messages HTTP/1.1\\r\\nHost: api.anthropic.com\\r\\nContent-Length: ' + length + '\\r\\n\\r\\n';
  const get = (host) => 'GET / HTTP/1.1\\r\\nHost: ' + host + '\\r\\n\\r\\n';
  const [answering, silent] = process.argv.slice(2);`;
const FLOODS = {
  'model calls of 3 MB of empty objects': `const body = '[' + '{},'.repeat(1e6) + '{}]';
    flood(4, 'api.anthropic.com', (socket) => socket.once('data', () => socket.end()).write(call(body.length) + body));`,
  'twenty unfinished model calls of 30 MB': `const body = Buffer.alloc(30e6, ' ');
    flood(20, 'api.anthropic.com', (socket) => socket.write(call(31e6), () => socket.write(body)));`,
  '5,000 requests sent ahead, on each of twenty connections': `const ahead = get(answering).repeat(5000);
    flood(20, answering, (socket) => socket.write(ahead));`,
  'handshakes that are given up': `flood(500, silent, (socket) => {
    socket.write(get(silent));
    setTimeout(() => socket.destroy(), 1000);
  });`,
  'refused tunnels to ever new hosts': `let count = 0;
    const refuse = () => require('node:child_process').exec(
      'curl -sZ --parallel-max 300 https://host-' + count++ + '-[1-1000].example.test >/dev/null', refuse);
    for (let made = 0; made < 3; made++) refuse();`,
};

function megabytes(pid, field) {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(read(`/proc/${pid}/status`))[1]) / 1024;
}

async function underFlood(world, hosts, name) {
  write(join(world.worktree, 'flood.cjs'), `${PRELUDE}\n${FLOODS[name]}`);
  const running = world.inGuest(`echo running; sleep 0.5; node flood.cjs ${hosts.join(' ')}`, { tool: 'claude-code' });
  await printed(running, 'running');
  const before = megabytes(running.pid, 'VmRSS');
  await sleep(FLOOD_MS);
  const grown = megabytes(running.pid, 'VmHWM') - before;
  const asked = performance.now();
  running.kill('SIGTERM');
  const { exitCode } = await running;
  return {
    measure: `the launcher under ${name}`,
    target: `under ${MOST_MB} MB more; exits 143 on SIGTERM`,
    result: `${grown.toFixed(0)} MB more; ${exitCode} after ${(performance.now() - asked).toFixed(0)} ms`,
    ok: grown < MOST_MB && exitCode === 143,
  };
}

export function measure() {
  return withWorlds(async (makeWorld, t) => {
    const world = await makeWorld({ settings: { 'usai-for': 'claude-code' } });
    const { tls } = await startUsai(t, world, KEY);
    const servers = [
      createServer(tls, (_, response) => response.end()),
      createTcpServer((socket) => socket.on('error', () => {}).resume()),
    ];
    const hosts = await Promise.all(servers.map(async (server) => `${FAR}:${await listen(t, server, FAR)}`));
    world.configure({ secret: `KEY=${world.keyFile}@${hosts.join()}` });
    const rows = [];
    for (const name of Object.keys(FLOODS)) rows.push(await underFlood(world, hosts, name));
    return rows;
  });
}
