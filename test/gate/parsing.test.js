import { once } from 'node:events';
import { statSync } from 'node:fs';
import { connect as connectHttp2 } from 'node:http2';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { awkwardText, holds } from '../support/seeded.js';
import { importSource } from '../support/source.js';
import { makeWorld } from '../support/world.js';

const { serveChannel } = await importSource('gate/channel.ts');
const { NetLog, netLogFile } = await importSource('gate/net-log.ts');
const { readNetLog } = await importSource('gate/net-log-reader.ts');
const { findRule, parseTarget } = await importSource('model/rules.ts');

const pieces = fc.constantFrom('example', '.test', '.', ':', '443', '0x7f', '1', '[', '::', ']', '@', '*', 'A', '/');
const nearlyTarget = fc.oneof(
  awkwardText,
  fc.array(pieces).map((parts) => `${parts.join('')}:443`),
);

await holds(
  t,
  'a target is refused, or has one plain spelling',
  fc.property(nearlyTarget, (text) => {
    const target = parseTarget(text);
    if (!target) return true;
    const again = parseTarget(`${target.host}:${target.port}`);
    return /^([a-z\d_.-]+|\[[\da-f:]+\])$/.test(target.host) && again.host === target.host;
  }),
  3000,
);

t.test('no rule without a port opens this host, and none with a wildcard', async (t) => {
  const world = await makeWorld(t);
  for (const entry of ['127.0.1.1', '0.1', '[::ffff:127.0.0.2]', '*.0.0.1', '*.0.0.1:22']) {
    const refused = { exitCode: 5, stderr: /would open every port of this host/ };
    t.match(await world.cli(['allow', entry]), refused, entry);
    t.match(await world.tryGuest('true', {}, ['--allow', entry]), refused, entry);
  }
});

t.test('a rule covers its own host and port alone', async (t) => {
  const rules = ['*.example.test', 'one.test:443', 'localhost:3030', '[2001:DB8:0:0::01]'];
  const ruleOf = (text) => findRule(rules, parseTarget(text));
  t.same(['a.b.example.test:1', 'ONE.test.:443', '0x7f.1:3030', '[2001:db8::1]:1'].map(ruleOf), rules);
  t.same(['example.test:1', 'badexample.test:1', 'one.test:80', 'a.one.test:443', 'localhost:1'].filter(ruleOf), []);
  t.equal(
    findRule(['127.1', '[0:0::1]'], parseTarget('127.0.0.1:22')),
    undefined,
    'no spelling opens all of this host',
  );
});

/** Channels whose gates allow nothing. */
async function openChannels(t, statuses = []) {
  const options = { rules: [], servers: [], repos: [], stateDir: t.testdir(), handlers: [], hidden: [], say() {} };
  const server = createServer((socket) => {
    const { close } = serveChannel(socket, options, (status) => statuses.push(status));
    socket.on('close', close);
  });
  const port = await listen(t, server);
  return () => connect(port, '127.0.0.1').on('error', () => {});
}

t.test('no frame, and no request, brings the host down', async (t) => {
  const dial = await openChannels(t);
  // Each channel listens for this process's exit, and a launcher has only one.
  process.setMaxListeners(0);
  const start = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0');
  const frame = fc
    .tuple(fc.nat(10), fc.nat(255), fc.nat(5), fc.uint8Array({ maxLength: 40 }))
    .map(([type, flags, id, body]) => Buffer.from([0, 0, body.length, type, flags, 0, 0, 0, id, ...body]));
  for (const frames of fc.sample(fc.array(frame), { seed: 20261225, numRuns: 200 })) {
    const socket = dial();
    socket.write(Buffer.concat([start, ...frames]));
    await Promise.race([once(socket, 'data'), once(socket, 'close')]).catch(() => {});
    socket.destroy();
  }

  const session = connectHttp2('http://gate', { createConnection: dial });
  t.teardown(() => session.destroy());
  const requests = fc.tuple(fc.constantFrom('CONNECT ', 'GET http://', 'GET /', ''), nearlyTarget);
  const isRefused = async ([method, target]) => {
    const stream = session.request({ ':method': 'POST', ':path': '/proxy' }).on('error', () => {});
    stream.write(`${method}${target} HTTP/1.1\r\nHost: x\r\n\r\n`);
    let [answer] = await once(stream, 'data');
    // A tunnel to a closed host is refused inside.
    if (String(answer).startsWith('HTTP/1.1 200 Connection established')) {
      stream.write('GET / HTTP/1.1\r\n\r\n');
      [answer] = await once(stream, 'data');
    }
    stream.close();
    return /^HTTP\/1.1 40[03] [ -~]*\r\n/.test(answer.toString('latin1'));
  };
  await holds(t, 'each request is refused in a well-formed answer', fc.asyncProperty(requests, isRefused));
});

t.test('a status arrives whole, and anything else in its place is dropped', async (t) => {
  const statuses = [];
  const session = connectHttp2('http://gate', { createConnection: await openChannels(t, statuses) });
  t.teardown(() => session.destroy());
  const sent = fc.oneof(
    fc.jsonValue(),
    fc.string().map((message) => ({ event: 'failed', message })),
  );
  const isKeptIfWhole = async (value) => {
    const detail = encodeURI(JSON.stringify(value));
    const stream = session.request({ ':method': 'POST', ':path': '/status', 'agor-sandbox-detail': detail });
    await new Promise((resolve) => stream.on('error', resolve).on('close', resolve).resume().end());
    return JSON.stringify(statuses.splice(0)) === JSON.stringify(value?.event ? [value] : []);
  };
  await holds(t, 'for any JSON', fc.asyncProperty(sent, isKeptIfWhole));
});

t.test('a flood neither fills the disk nor hides a later refusal', async (t) => {
  const logFile = join(t.testdir(), 'logs', 'task.log');
  const log = new NetLog(logFile);
  for (let n = 0; n < 30_000; n++)
    log.add({ host: `${n}.example.test`, port: 1, verdict: 'allowed', rule: '*.example.test' });
  log.add({ host: 'late.test', port: 1, verdict: 'denied', rule: null });
  log.close();
  const connections = readNetLog(logFile);
  t.equal(
    connections.reduce((sum, { count }) => sum + count, 0),
    30_001,
  );
  t.match(connections.at(-1), { host: 'late.test' });
  t.ok(statSync(netLogFile(logFile)).size < 2 * 1024 * 1024);
});
