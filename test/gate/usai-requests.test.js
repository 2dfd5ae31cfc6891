import t from 'tap';
import { refuse } from '../stand-ins/strict-chat.js';
import { importSource } from '../support/source.js';
import { MODELS, startTranslator } from './usai-support.js';

const { chatModels, isSameModel, nearestModel } = await importSource('agents/usai/model-names.ts');

const hi = () => ({ text: 'Hi' });
const user = (content) => ({ role: 'user', content });
const TOOLS = [{ type: 'function', name: 'read' }];
const WORK = [
  user('OLDEST'),
  { type: 'function_call', call_id: 'x', name: 'read', arguments: '{"path":"a"}' },
  { type: 'function_call_output', call_id: 'x', output: 'FOUND' },
];
const compact = (translator, input = WORK) =>
  translator.responses({ tools: TOOLS, input: [...input, { type: 'compaction_trigger' }] });

t.test('a compaction offers no tool, and its summary comes back in the next call', async (t) => {
  const translator = await startTranslator(t, () => ({ text: 'THE-SUMMARY' }));
  const { body } = await compact(translator);
  await translator.responses({ input: body.output });
  const [first, next] = translator.seen;
  t.equal(first.tools, undefined);
  t.match(JSON.stringify(first.messages), /OLDEST.*read.*path.*FOUND.*Write a summary/);
  t.match(next.messages[0].content, /THE-SUMMARY$/);
  t.strictSame(translator.advice, []);
});

const NO_SUMMARIES = {
  'a tool call': { text: 'Let me look.', calls: [['read', {}]] },
  nothing: { text: '' },
  'a refusal': { text: 'I cannot', finish: 'content_filter' },
};
for (const [name, answer] of Object.entries(NO_SUMMARIES)) {
  t.test(`a compaction that yields ${name} is an error`, async (t) => {
    const translator = await startTranslator(t, () => answer);
    const failure = { status: 502, body: { error: { message: /wrote no summary/ } } };
    t.match(await compact(translator), failure);
    t.match(await translator.post('/responses/compact', { model: 'gpt-5.5', input: WORK }), failure);
  });
}

t.test('a cut from the start of a compaction is told, and spares an earlier summary', async (t) => {
  const translator = await startTranslator(t, ({ messages }, response) => {
    const said = JSON.stringify(messages);
    return said.includes('OLDEST') ? refuse(response, 400, 'Input is too long') : { text: said };
  });
  const earlier = { type: 'compaction', encrypted_content: 'agor-sandbox-summary:EARLIER' };
  const { body } = await compact(translator, [earlier, ...WORK]);
  t.match(body.output[0].encrypted_content, /EARLIER.*FOUND.*leaves out the oldest part/s);
  t.match(translator.advice, { length: 1, 0: /leaves out the oldest part/ });
  t.equal((await compact(translator, [user('OLDEST')])).status, 400, 'nothing is summarised from nothing');
});

t.test('a summary that reached the limit on output is told', async (t) => {
  const translator = await startTranslator(t, () => ({ text: 'Half', finish: 'length' }));
  t.match((await compact(translator)).body.output[0].encrypted_content, /Half.*end is missing/s);
  t.match(translator.advice, { length: 1, 0: /end is missing/ });
});

t.test("a summary in the vendor's cipher is told", async (t) => {
  const translator = await startTranslator(t, hi);
  await translator.responses({ input: [{ type: 'compaction', encrypted_content: 'gAAAA' }, user('Go on')] });
  t.match(translator.advice, { length: 1, 0: /compacted by OpenAI/ });
});

t.test('a reference to a stored response is refused', async (t) => {
  const translator = await startTranslator(t, hi);
  for (const fields of [{ previous_response_id: 'resp_1' }, { input: [{ type: 'item_reference', id: 'msg_1' }] }]) {
    t.match(await translator.responses(fields), { status: 400, body: { error: { message: /stores no responses/ } } });
  }
});

t.test('a format for the answer is asked for in words', async (t) => {
  const translator = await startTranslator(t, hi);
  const replies = [
    await translator.responses({ text: { format: { type: 'json_object' } } }),
    await translator.messages({ output_config: { format: { type: 'json_schema', schema: { required: ['title'] } } } }),
  ];
  t.match(replies, [{ status: 200 }, { status: 200 }]);
  t.match(JSON.stringify(translator.seen[0].messages), /one JSON object/);
  t.match(translator.seen[1].messages[0].content, /one JSON object.*"required":\["title"\]/);
});

t.test('a long text arrives whole, whatever characters lie where it is cut', async (t) => {
  const translator = await startTranslator(t, hi);
  const text = '\u{1f600}"\\\n'.repeat(100_000);
  await translator.messages({ messages: [user(text)] });
  t.ok(translator.seen[0].messages[0].content === text);
});

t.test('a request that is not UTF-8 is refused', async (t) => {
  const translator = await startTranslator(t, hi);
  const { status, body } = await translator.post('/messages', Buffer.from('{"model":"\xff"}', 'latin1'));
  t.strictSame([status, body.error.message], [400, 'agor-sandbox: the request is not UTF-8.']);
});

t.test('a field that is not carried over is named in the log', async (t) => {
  const translator = await startTranslator(t, hi);
  await translator.messages({ top_k: 3, metadata: {}, thinking: null });
  t.strictSame(translator.log, ['USAi cannot take the field "top_k", so that is left out.']);
});

t.test("a tool's result that is an object is carried as its JSON", async (t) => {
  const translator = await startTranslator(t, hi);
  await translator.responses({ tools: TOOLS, input: [WORK[0], WORK[1], { ...WORK[2], output: { found: 1 } }] });
  t.equal(translator.seen[0].messages.at(-1).content, '{"found":1}');
});

t.test("a limit of 128,000 tokens is lowered to the model's own", async (t) => {
  const translator = await startTranslator(t, hi);
  for (const model of ['claude-sonnet-4-5', 'llama_4_maverick', 'gpt-5.5']) {
    t.equal((await translator.messages({ model, max_tokens: 128_000 })).status, 200);
  }
  t.strictSame(
    translator.seen.map((body) => body.max_completion_tokens),
    [64_000, 8192, 64_000],
  );
});

t.test('earlier tool calls go as text when no tool is declared', async (t) => {
  const translator = await startTranslator(t, hi);
  const messages = [
    user('Look'),
    { role: 'assistant', content: [{ type: 'tool_use', id: 'x', name: 'Read', input: { path: 'a' } }] },
    user([{ type: 'tool_result', tool_use_id: 'x', content: 'FOUND' }]),
  ];
  t.equal((await translator.messages({ messages })).status, 200);
  t.match(translator.seen[0].messages, [user('Look'), { content: /Read {"path":"a"}/ }, user(/FOUND/)]);
});

t.test('the model that was asked for draws no word, however USAi spells it', async (t) => {
  const translator = await startTranslator(t, hi);
  for (const model of ['gpt-5.6-sol', 'gpt-5.5', 'claude-haiku-4-5-20251001']) await translator.responses({ model });
  t.strictSame(
    translator.seen.map(({ model }) => model),
    ['gpt-5.6-sol', 'gpt_5_5_default_v2', 'claude_4_5_haiku'],
  );
  t.strictSame([translator.advice, translator.log], [[], []]);
});

t.test('any other model is told, once', async (t) => {
  const translator = await startTranslator(t, hi);
  for (const model of ['gpt-5.6-astra', 'gpt-5.6-astra']) await translator.responses({ model });
  t.match(translator.advice, { length: 1, 0: /does not have gpt-5.6-astra, so gpt-5.6-sol answers.*gpt-5.6-terra/ });
});

t.test("another small model for a tool's own errand is only logged", async (t) => {
  const translator = await startTranslator(t, hi);
  await translator.messages({ model: 'claude-haiku-5' });
  t.strictSame(translator.advice, []);
  t.match(translator.log, { length: 1, 0: /claude_4_5_haiku answers/ });
  await translator.messages({ model: 'claude-haiku-5', tools: [{ name: 'Read', input_schema: {} }] });
  t.equal(translator.advice.length, 1, 'but not for the work itself');
});

t.test('the model of --usai-model is only logged', async (t) => {
  const translator = await startTranslator(t, hi, { model: 'chosen' });
  await translator.messages();
  t.strictSame(translator.advice, []);
  t.strictSame(translator.log, ['chosen answers in place of claude-opus-4-8, by --usai-model.']);
});

t.test('the nearest model is the same in any order of the list', async (t) => {
  const listed = [...MODELS, 'claude-opus-5', 'gpt-5-mini', 'gpt-6-sol-latest-guardrails-defaultv2'];
  const nearest = {
    'claude-opus-4-8[1m]': 'claude_4_8_opus',
    'claude-opus-4-1': 'claude-opus-5',
    'claude-3-5-haiku-latest': 'claude_4_5_haiku',
    'gpt-5.6-terra': 'gpt-5.6-terra',
    'gpt-6-terra': 'gpt-5.6-terra',
    'gpt-6-sol': 'gpt-6-sol-latest-guardrails-defaultv2',
    'gpt-5.5-codex': 'gpt_5_5_default_v2',
    'gpt-5.4-mini': 'gpt-5-mini',
    'gemini-2.5-pro': undefined,
  };
  for (const list of [listed, listed.toReversed()]) {
    t.strictSame(
      Object.keys(nearest).map((model) => nearestModel(model, list)),
      Object.values(nearest),
    );
  }
});

t.test('a final v2 is no part of a version', async (t) => {
  t.ok(isSameModel('gpt-6-sol', 'gpt-6-sol-latest-guardrails-defaultv2'));
  t.notOk(isSameModel('gpt-6.2-sol', 'gpt-6-sol-latest-guardrails-defaultv2'));
});

t.test('the chat models are ranked, with no embedding model among them', async (t) => {
  t.strictSame(chatModels(MODELS), [
    'claude_4_8_opus',
    'claude_4_5_sonnet',
    'gpt-5.6-sol',
    'gpt-5.6-terra',
    'gpt_5_5_default_v2',
    'claude_4_5_haiku',
    'llama_4_maverick',
  ]);
});
