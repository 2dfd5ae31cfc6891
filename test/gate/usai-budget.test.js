import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { callChunk, chunk, send } from '../stand-ins/strict-chat.js';
import { until } from '../support/wait.js';
import { hello, startTranslator } from './usai-support.js';

const MIB = 1024 * 1024;
const hi = () => ({ text: 'Hi' });
const large = { messages: [{ role: 'user', content: 'x'.repeat(30 * MIB) }] };

/** Sends the start of a call, and never its end. */
function begin({ port }, start) {
  const outgoing = request({ host: '127.0.0.1', port, method: 'POST', path: '/v1/messages', agent: false });
  outgoing.setHeader('connection', 'keep-alive');
  outgoing.on('error', () => {}).write(start);
  return outgoing;
}

function endlessly(piece, response) {
  function* pieces() {
    for (let index = 0; ; index++) yield piece(index);
  }
  Readable.from(pieces()).pipe(response);
}

t.test('a call of a million empty objects is refused before its end has come', async (t) => {
  const translator = await startTranslator(t, hi);
  const [reply] = await once(begin(translator, `{"messages":[${'{},'.repeat(MIB / 2)}`), 'response');
  t.match(await text(reply), /more than \d+ JSON values/);
});

t.test('brackets and commas in a text are no values', async (t) => {
  const translator = await startTranslator(t, hi);
  const { status } = await translator.messages({ messages: [{ role: 'user', content: '"{},\\'.repeat(MIB / 2) }] });
  t.equal(status, 200);
});

t.test('of twenty unfinished calls of 30 MB one is held, and its room comes back when it ends', async (t) => {
  const translator = await startTranslator(t, hi);
  const start = Buffer.from(`"${'x'.repeat(30_000_000)}`);
  const statuses = [];
  const calls = Array.from({ length: 20 }, () => begin(translator, start));
  for (const call of calls) call.on('response', ({ statusCode }) => statuses.push(statusCode));
  await until('nineteen are refused', () => statuses.length >= 19);
  t.strictSame(statuses, Array(19).fill(429));
  t.equal((await translator.messages()).status, 200, 'a small call still gets through');
  for (const call of calls) call.destroy();
  await until('a large call gets through', async () => (await translator.messages(large)).status === 200);
});

t.test('of large calls that come together, one is answered', async (t) => {
  const statuses = [];
  const translator = await startTranslator(t, (_, response) => {
    void until('the others are refused', () => statuses.length === 2).then(() => send(response, chunk({}, 'stop')));
  });
  await Promise.all([1, 2, 3].map(async () => statuses.push((await translator.messages(large)).status)));
  t.strictSame(statuses, [429, 429, 200]);
});

/** Sends `count` small calls on one connection, and reads no answer. */
function pipeline({ port }, count) {
  const body = JSON.stringify(hello);
  const call = `POST /v1/messages HTTP/1.1\r\nHost: x\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  socket.write(call.repeat(count));
  return socket;
}

t.test('small calls count too', async (t) => {
  const translator = await startTranslator(t, () => {}, { model: 'chosen' });
  pipeline(translator, 300);
  await until('the calls are under way', () => translator.seen.length > 150);
  t.equal((await translator.messages()).status, 429);
});

t.test('calls that wait behind another are cancelled when their connection closes', async (t) => {
  let cancelled = 0;
  const translator = await startTranslator(t, (_, response) => void response.on('close', () => cancelled++));
  const socket = pipeline(translator, 5);
  await until('the calls are under way', () => translator.seen.length === 5);
  socket.destroy();
  await t.resolves(until('all are cancelled', () => cancelled === 5));
});

const ENDLESS = {
  text: () => chunk({ content: 'x'.repeat(1000) }),
  arguments: () => callChunk(0, 'x', 'read', 'x'.repeat(1000)),
  'tool calls': (index) => callChunk(index, `call_${index}`, 'read', '{}'),
  'data with no line end': () => 'x'.repeat(1000),
  'data with no end of the event': () => `data: ${'x'.repeat(1000)}\n: wait\n`,
};
for (const [name, piece] of Object.entries(ENDLESS)) {
  t.test(`an answer of endless ${name} is refused`, async (t) => {
    const translator = await startTranslator(t, (_, response) => endlessly(piece, response));
    t.match(await translator.messages(), { status: 502, body: { error: { message: /larger than 8 MiB/ } } });
  });
}

t.test('answers count against the same sum as requests', async (t) => {
  const translator = await startTranslator(t, (_, response) => {
    response.write(chunk({ content: 'x'.repeat(MIB) }).repeat(4));
  });
  const refused = await Promise.race(Array.from({ length: 20 }, () => translator.messages().catch(() => {})));
  t.match(refused, { status: 429, body: { error: { message: /MiB together/ } } });
});

t.test('an answer is read no faster than the guest reads it', async (t) => {
  const translator = await startTranslator(t, (_, response) => endlessly(() => chunk({}).repeat(100), response));
  const call = begin(translator, JSON.stringify({ ...hello, stream: true }));
  const [, response] = await once(translator.server, 'request');
  call.end().on('response', (reply) => reply.pause());
  // Each write now stays in the buffer, as it does once the system's own are full.
  response.socket.cork();
  await until('the answer waits for the guest', () => response.listenerCount('drain') > 0);
  t.ok(response.writableLength < MIB);
  call.destroy();
});
