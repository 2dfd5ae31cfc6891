import { once } from 'node:events';
import fc from 'fast-check';
import t from 'tap';
import { chunk, faultIn, refuse, strictChat } from '../stand-ins/strict-chat.js';
import { startUsai } from '../stand-ins/usai.js';
import { usualOrFull } from '../support/breadth.js';
import { holds } from '../support/seeded.js';
import { importSource } from '../support/source.js';
import { DRIVERS, KEY, makeWorld } from '../support/world.js';

const { Conversation, textPart } = await importSource('agents/usai/chat.ts');

const MESSAGES = 'https://api.anthropic.com/v1/messages';
const RESPONSES = 'https://api.openai.com/v1/responses';
const post = (url, body, flags = '') =>
  `curl -sS ${flags} ${url} -H 'x-api-key: agor-sandbox' -d '${JSON.stringify(body)}'; echo`;
const hello = { model: 'claude-opus-4-1', max_tokens: 9, messages: [{ role: 'user', content: 'Hello' }] };

async function worldWith(t, script, options = {}) {
  const world = await makeWorld(t, {
    ...options,
    settings: { 'usai-for': 'claude-code,codex', 'usai-model': 'chosen' },
  });
  world.configure({ 'usai-key-file': world.keyFile });
  const seen = [];
  const { answer } = strictChat((body, response) => seen.push(body) && script(body, response));
  return Object.assign(world, { seen, usai: await startUsai(t, world, KEY, answer) });
}

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: a call to the vendor is answered from USAi, for the task's own tool alone`, async (t) => {
    const world = await worldWith(t, () => ({ text: 'Hi there', finish: 'length' }), { backend });
    const { stdout } = await world.inGuest(`${post(MESSAGES, hello)}; ${post(RESPONSES, {})}`, { tool: 'claude-code' });
    const usage = { input_tokens: 60, cache_read_input_tokens: 40, output_tokens: 7 };
    const [answer, refusal] = stdout.split('agor-sandbox: ');
    t.match(refusal, /^the sandbox was denied api.openai.com/);
    t.has(JSON.parse(answer), { content: [{ type: 'text', text: 'Hi there' }], stop_reason: 'max_tokens', usage });
    t.match(world.seen, { length: 1, 0: { model: 'chosen', max_completion_tokens: 9 } });
  });
}

t.test('a WebSocket to the vendor gets the status on which Codex falls back, with a tunnel or without', async (t) => {
  const world = await worldWith(t, () => ({ text: 'unused' }), { usesProxy: true });
  const ask = `curl -so /dev/null -w '%{http_code} ' -H 'Connection: Upgrade' -H 'Upgrade: websocket'`;
  const script = `${ask} ${RESPONSES}; ${ask} $HTTPS_PROXY --request-target ${RESPONSES.replace('https', 'wss')}`;
  t.equal((await world.inGuest(script, { tool: 'codex' })).stdout, '426 426 ');
});

t.test('images, system messages and parallel results are carried over, and what is not gets one line', async (t) => {
  const world = await worldWith(t, () => ({ text: 'Seen' }));
  const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAAA' } };
  const uses = ['a', 'b'].map((id) => ({ type: 'tool_use', id, name: 'Read', input: {} }));
  const messages = [
    { role: 'user', content: [{ type: 'text', text: 'Look' }, image] },
    { role: 'assistant', content: [{ type: 'thinking', thinking: 'Hm' }, ...uses] },
    {
      role: 'user',
      content: [[image], 'text'].map((content, index) => ({
        type: 'tool_result',
        tool_use_id: uses[index].id,
        content,
      })),
    },
    { role: 'system', content: 'Be brief' },
  ];
  const tools = [
    { type: 'web_search_20250305', name: 'web_search' },
    { name: 'Read', input_schema: {} },
  ];
  const body = { ...hello, system: 'First', messages, tools };
  const script = [post(MESSAGES, body), post(MESSAGES, body), post(`${MESSAGES}/count_tokens`, body)].join('; ');
  const { stdout, stderr } = await world.inGuest(script, { tool: 'claude-code' });
  const sentImage = { type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } };
  t.match(world.seen[0].messages, [
    { role: 'system', content: 'First' },
    { role: 'user', content: [{ text: 'Look' }, sentImage] },
    { role: 'assistant', tool_calls: [{ id: 'a' }, { id: 'b' }] },
    { role: 'tool', tool_call_id: 'a' },
    { role: 'tool', tool_call_id: 'b', content: 'text' },
    { role: 'user', content: [sentImage, { text: 'Be brief' }] },
  ]);
  t.same(stderr.match(/"\w+", so that is left out/g), [
    '"web_search", so that is left out',
    '"thinking", so that is left out',
  ]);
  t.ok(JSON.parse(stdout.split('\n')[2]).input_tokens > 3000);
});

t.test("a namespace's tool and a free-text tool come back as Codex named them", async (t) => {
  const world = await worldWith(t, ({ tools }) => ({
    calls: tools.map((tool) => [tool.function.name, { input: 'patch' }]),
  }));
  const name = 'n'.repeat(70);
  const tools = [
    { type: 'namespace', name: 'mcp__agor', tools: [{ type: 'function', name }] },
    { type: 'custom', name: 'apply_patch' },
  ];
  const input = [{ role: 'user', content: [{ type: 'input_image', image_url: 'data:image/png;base64,AAAA' }] }];
  const { stdout } = await world.inGuest(post(RESPONSES, { model: 'gpt-5', input, tools }), { tool: 'codex' });
  t.match(JSON.parse(stdout).output, [
    { type: 'function_call', namespace: 'mcp__agor', name },
    { type: 'custom_tool_call', name: 'apply_patch', input: 'patch' },
  ]);
  t.match(world.seen[0].messages, [{ content: [{ type: 'image_url' }] }]);
});

t.test('text is streamed as it comes, and a caller that leaves cancels the call', async (t) => {
  let closed;
  const world = await worldWith(t, (_, response) => {
    response.writeHead(200).write(chunk({ content: 'Early' }));
    closed = once(response, 'close');
  });
  const script = `curl -sN ${MESSAGES} -d '${JSON.stringify({ ...hello, stream: true })}' > out & until grep -q Early out; do sleep 0.05; done; kill $!`;
  const task = await world.liveTask(script, { tool: 'claude-code' });
  await closed;
  t.equal((await task.finish()).exitCode, 0);
});

t.test('errors keep their meaning, and bad requests get their cause', async (t) => {
  const world = await worldWith(t, ({ messages: [{ content }] }, response) => {
    if (content === 'cut') response.writeHead(200).end(chunk({ content: 'Half' }));
    else refuse(response, Number.parseInt(content, 10), `${content} ${KEY}`, { 'retry-after': '3' });
  });
  const asking = (content) => ({ ...hello, messages: [{ role: 'user', content }] });
  const flags = `-w ' %{http_code} %header{retry-after}'`;
  const bodies = [...['429', '401', '500', '400 Input is too long', 'cut'].map(asking), { model: 1 }];
  const huge = `head -c 40M /dev/zero | curl -s ${MESSAGES} --data-binary @-`;
  const { stdout } = await world.inGuest([...bodies.map((body) => post(MESSAGES, body, flags)), huge].join('; '), {
    tool: 'claude-code',
  });
  t.match(stdout.split('\n'), [
    /rate_limit_error.* 429 3$/,
    /authentication_error.* 401/,
    /api_error.* 500/,
    /"prompt is too long.* 400/,
    /broke off.* 502/,
    /cannot be read at .."?model/,
    /larger than 32 MiB/,
  ]);
  t.notMatch(stdout, KEY);
  world.configure({ 'usai-model': undefined });
  t.match(
    (await world.inGuest(post(MESSAGES, hello), { tool: 'claude-code' })).stdout,
    /no model of the family of claude-opus-4-1. It has: scripted/,
  );
  world.configure({ 'usai-key-file': undefined });
  t.match(await world.tryGuest('true', { tool: 'codex' }), { exitCode: 3, stderr: /--usai-for needs a USAi key/ });
});

const step = fc.tuple(
  fc.constantFrom('system', 'user', 'assistant', 'call', 'result', 'remind'),
  fc.constantFrom('', 'text'),
  fc.nat(5),
);
await holds(
  t,
  'any order of messages, calls and results gives a conversation that a strict endpoint takes',
  fc.property(fc.array(step, { maxLength: 14 }), (steps) => {
    const conversation = new Conversation();
    for (const [index, [kind, text, other]] of steps.entries()) {
      if (kind === 'call') conversation.assistant([], [{ id: `${index}`, name: 'tool', arguments: '{}' }]);
      else if (kind === 'result') conversation.result(`${other}`, [textPart(text)]);
      else conversation[kind](kind === 'system' || kind === 'remind' ? text : [textPart(text)]);
    }
    return [conversation, conversation.withoutTools()].every(
      (each) => faultIn({ stream: true, messages: each.messages() }) === undefined,
    );
  }),
  3000,
);
