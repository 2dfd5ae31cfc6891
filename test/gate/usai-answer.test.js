import fc from 'fast-check';
import t from 'tap';
import { callChunk, chunk, DONE, send } from '../stand-ins/strict-chat.js';
import { awkwardText, holds } from '../support/seeded.js';
import { importSource } from '../support/source.js';
import { KEY } from '../support/world.js';
import { startTranslator } from './usai-support.js';

const { readAnswer } = await importSource('agents/usai/answer.ts');
const { Budget } = await importSource('agents/usai/budget.ts');

const data = (value) => `data: ${JSON.stringify(value)}\n\n`;
const HI = chunk({ content: 'Hi' });
const STOP = chunk({}, 'stop') + DONE;
const CALLED = chunk({}, 'tool_calls') + DONE;
const SCHEMAS = { read: { required: ['path'] }, list: {} };

/** Both APIs' replies, when USAi answers 200 with `body`. */
async function repliesTo(t, body) {
  const translator = await startTranslator(t, (_, response) => send(response, body));
  const schemas = Object.entries(SCHEMAS);
  return {
    events: translator.events,
    claude: await translator.messages({ tools: schemas.map(([name, schema]) => ({ name, input_schema: schema })) }),
    codex: await translator.responses({
      tools: schemas.map(([name, parameters]) => ({ type: 'function', name, parameters })),
    }),
  };
}

const WHOLE = { choices: [{ message: { content: 'Hi' }, finish_reason: 'stop' }] };
const ANSWERS = {
  'an empty data line': `data:\n\n${HI}data: \n\n${STOP}`,
  'a text ping': `data: ping\n\nevent: ping\ndata: {}\n\n${HI}ping\n${STOP}`,
  '[DONE] with no reason': HI + DONE,
  'a reason with no [DONE], and no last line end': HI + chunk({}, 'stop').trim(),
  'content as parts': chunk({ content: ['H', 'i'].map((text) => ({ type: 'text', text })) }) + STOP,
  'an answer that is not streamed': JSON.stringify(WHOLE),
  'an indented answer that is not streamed': JSON.stringify(WHOLE, null, 2),
};
for (const [name, body] of Object.entries(ANSWERS)) {
  t.test(`${name} gives the answer`, async (t) => {
    const { claude, codex } = await repliesTo(t, body);
    t.strictSame([claude.body.content, claude.body.stop_reason], [[{ type: 'text', text: 'Hi' }], 'end_turn']);
    t.strictSame([codex.body.output[0].content[0].text, codex.body.status], ['Hi', 'completed']);
  });
}

t.test('[DONE] ends the answer though the connection is left open', async (t) => {
  const translator = await startTranslator(t, (_, response) => void response.write(HI + DONE));
  t.strictSame((await translator.messages()).body.content, [{ type: 'text', text: 'Hi' }]);
});

t.test('a connection that USAi has finished with takes the next call', async (t) => {
  const translator = await startTranslator(t, () => ({ text: 'Hi' }), { model: 'chosen' });
  let connections = 0;
  translator.usai.on('connection', () => connections++);
  await translator.messages();
  await translator.messages();
  t.equal(connections, 1);
});

const [A, B] = ['{"path":"a"}', '{"path":"b"}'];
const CALLS = {
  'two whole calls of index 0': [callChunk(0, 'x', 'read', A) + callChunk(0, 'y', 'read', B), [A, B]],
  'two such calls with no id': [callChunk(0, undefined, 'read', A) + callChunk(0, undefined, 'read', B), [A, B]],
  'two calls of one id': [callChunk(0, 'x', 'read', A) + callChunk(1, 'x', 'read', B), [A, B]],
  'a name in every piece': [callChunk(0, 'x', 'read', '{"path":') + callChunk(0, 'x', 'read', '"a"}'), [A]],
  'arguments that are an object': [callChunk(0, 'x', 'read', { path: 'a' }), [A]],
  'no arguments, for a tool that needs none': [callChunk(0, 'x', 'list', ''), ['{}']],
};
for (const [name, [body, expected]] of Object.entries(CALLS)) {
  t.test(`calls arrive as they were made: ${name}`, async (t) => {
    const { claude, codex } = await repliesTo(t, body + CALLED);
    t.strictSame(
      claude.body.content.map(({ input }) => JSON.stringify(input)),
      expected,
    );
    t.strictSame(
      codex.body.output.map((item) => item.arguments),
      expected,
    );
    t.equal(new Set(claude.body.content.map(({ id }) => id)).size, expected.length);
  });
}

t.test('a call that the limit on output cut off is left out, and the cut is told', async (t) => {
  const body = callChunk(0, 'x', 'read', A) + callChunk(1, 'y', 'list', '') + chunk({}, 'length') + DONE;
  const { claude, codex } = await repliesTo(t, body);
  t.strictSame([claude.body.content.map(({ id }) => id), claude.body.stop_reason], [['x'], 'max_tokens']);
  t.strictSame([codex.body.output.map((item) => item.call_id), codex.body.status], [['x'], 'incomplete']);
});

const LIMITED = { error: { message: 'Slow down', type: 'rate_limit_error' } };
const UNREADABLE = /called read with arguments that cannot be read/;
const ERRORS = {
  'arguments that are not JSON': [callChunk(0, 'x', 'read', "{path: 'a'}") + CALLED, 502, UNREADABLE],
  'arguments that are cut off': [callChunk(0, 'x', 'read', '{"path":"') + CALLED, 502, UNREADABLE],
  'arguments that are a list': [callChunk(0, 'x', 'read', '["a"]') + CALLED, 502, UNREADABLE],
  'no arguments, for a tool that needs some': [callChunk(0, 'x', 'read', '') + DONE, 502, UNREADABLE],
  'a call that never came': [HI + CALLED, 502, /sent none/],
  'a bare rate limit': [JSON.stringify(LIMITED), 429, /Slow down/],
  'an indented one': [`: wait\n\n${JSON.stringify(LIMITED, null, 2)}`, 429, /Slow down/],
  'one under detail': [JSON.stringify({ detail: 'Rate limit exceeded' }), 429, /429: Rate limit exceeded$/],
  'one as a message': [JSON.stringify({ message: 'Too Many Requests' }), 429, /Too Many/],
  'one in plain text': ['Too Many Requests', 429, /Too Many/],
  'a bare error between events': [`${HI}${JSON.stringify(LIMITED)}\n${STOP}`, 429, /Slow down/],
  'a detail in the stream': [HI + data({ detail: `No luck for ${KEY}` }) + STOP, 502, /No luck for \*+$/],
  'a full context in the stream': [data({ detail: 'Input is too long' }), 400, /too long/],
  'a detail beside an error': [data({ error: 'Bad Request', detail: 'No such tool' }), 400, /Request: No such tool$/],
  'an error event': [`${HI}event: error\ndata: Overloaded\n\n${STOP}`, 503, /Overloaded/],
  'the reason "error"': [HI + chunk({}, 'error') + DONE, 502, /ended with "error"/],
  'a piece that is not whole': [`${HI}data: {"choices":[{"del\n\n${STOP}`, 502, /cannot be read/],
  'no body': ['', 502, /broke off/],
  '[DONE] alone': [DONE, 502, /is empty/],
};
for (const [name, [body, status, words]] of Object.entries(ERRORS)) {
  t.test(`an error keeps its meaning: ${name}`, async (t) => {
    const { claude, codex } = await repliesTo(t, body);
    for (const reply of [claude, codex]) t.match(reply, { status, body: { error: { message: words } } });
  });
}

t.test('a 401 inside the stream is a refused key', async (t) => {
  const { claude, events } = await repliesTo(t, HI + data({ error: { message: 'No', code: '401' } }));
  t.match(claude, { status: 401, body: { error: { type: 'authentication_error' } } });
  t.equal(events[0].refusedKey, 'USAI_API_KEY');
});

t.test('a streamed call gets a status for an error before the answer, and an event for one in it', async (t) => {
  const bodies = [`: wait\n\n${JSON.stringify(LIMITED)}`, HI + data(LIMITED)];
  const translator = await startTranslator(t, (_, response) => send(response, bodies.shift()));
  t.equal((await translator.messages({ stream: true })).status, 429);
  t.match((await translator.messages({ stream: true })).body, /"Hi".*event: error\n.*rate_limit_error[^\n]*\n\n$/s);
});

t.test('a free-text tool is never called without its text', async (t) => {
  const translator = await startTranslator(t, () => ({ calls: [['apply_patch', { patch: 'misnamed' }]] }));
  const { body } = await translator.responses({ stream: true, tools: [{ type: 'custom', name: 'apply_patch' }] });
  t.match(body, /response.failed.*cannot be read/s);
  t.notMatch(body, 'custom_tool_call');
});

const KEEP_ALIVES = [
  '',
  ': wait\n',
  ':\n\n',
  '\n',
  'data:\n\n',
  'data: ping\n\n',
  'event: ping\ndata: {}\n\n',
  'ping\n',
];
const delivery = fc.record({
  sizes: fc.array(fc.integer({ min: 1, max: 300 }), { minLength: 1 }),
  keepAlives: fc.array(fc.constantFrom(...KEEP_ALIVES), { minLength: 1 }),
  lineEnd: fc.constantFrom('\n', '\r\n'),
});

function cutUp(text, sizes) {
  const pieces = [];
  for (let at = 0; at < text.length; at += pieces.at(-1).length) {
    pieces.push(text.slice(at, at + sizes[pieces.length % sizes.length]));
  }
  return pieces;
}

async function read(events, { sizes, keepAlives, lineEnd }) {
  const body = events.map((event, index) => keepAlives[index % keepAlives.length] + event).join('');
  let streamed = '';
  const onText = (text) => {
    streamed += text;
  };
  const listener = { onStart() {}, onProgress() {}, onText };
  const reading = { request: { messages: [] }, key: KEY, share: new Budget().share(), drop() {}, listener };
  const { text, calls } = await readAnswer(cutUp(body.replaceAll('\n', lineEnd), sizes), reading);
  return { text, streamed, calls };
}

await holds(
  t,
  'however a stream is cut, and whatever keep-alives lie between, the answer is the same',
  fc.asyncProperty(
    fc.array(awkwardText),
    fc.array(fc.dictionary(awkwardText, awkwardText), { maxLength: 4 }),
    fc.constantFrom('counted', 'zero', 'none'),
    delivery,
    async (words, inputs, indexes, how) => {
      const calls = inputs.map((input, at) => ({ id: `call_${at}`, name: 'tool', input }));
      const pieces = calls.flatMap(({ id, name, input }, at) => {
        const index = { counted: at, zero: 0 }[indexes];
        const rest = cutUp(JSON.stringify(input), how.sizes).map((text) =>
          callChunk(index, undefined, undefined, text),
        );
        return [callChunk(index, id, name, ''), ...rest];
      });
      const answer = await read(
        [...words.map((content) => chunk({ content })), ...pieces, chunk({}, 'stop'), DONE],
        how,
      );
      return JSON.stringify(answer) === JSON.stringify({ text: words.join(''), streamed: words.join(''), calls });
    },
  ),
  1000,
);

await holds(
  t,
  'however a stream is cut, and wherever an error lies in it, the error is the same',
  fc.asyncProperty(
    fc.nat(3),
    fc.constantFrom(data(LIMITED), `${JSON.stringify(LIMITED)}\n`, `${JSON.stringify(LIMITED, null, 2)}\n`),
    delivery,
    async (before, error, how) => {
      const { status, message } = await read([...Array(before).fill(HI), error, STOP], how).catch((cause) => cause);
      return status === 429 && message === 'USAi answered 429: Slow down (rate_limit_error)';
    },
  ),
);

await holds(
  t,
  'a stream that ends before its reason is an error, wherever it ends',
  fc.asyncProperty(fc.nat(), delivery, async (end, how) => {
    const body = HI + callChunk(0, 'x', 'read', A) + chunk({}, 'tool_calls').trim();
    const { status } = await read([body.slice(0, end % body.length)], how).catch((cause) => cause);
    return status === 502;
  }),
);
