import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { holds } from '../../support/seeded.js';
import { importSource } from '../../support/source.js';

const { isOwnEvent, judgeCall, readCall, writeCall } = await importSource('agor/filter/calls.ts');
const { replyFor } = await importSource('agor/filter/replies.ts');
const { judgeTool, readToolCall, writeToolCall } = await importSource('agor/filter/tool-calls.ts');
const { TOOL_RULES } = await importSource('agor/filter/tool-table.ts');
const { Vault } = await importSource('agor/filter/vault.ts');

const RUNS = 20_000;
const TOKEN = { real: 'REAL', placeholder: 'placeholder' };
const scopeWith = (access = 'branch') => ({
  ...{ task: 'own', session: 'own', user: 'own', branch: 'own', repo: 'own', keys: ['KEY'], access, openTools: [] },
  ...{ messages: new Set(['own']), servers: new Set(['own']) },
});

const some = (words) => fc.constantFrom(...words.split(/\s+/));
const id = fc.constantFrom(
  'own',
  'own',
  'own',
  'FOREIGN',
  null,
  ['FOREIGN'],
  { $in: ['own', 'FOREIGN'] },
  { $ne: 'own' },
);
const row = fc.dictionary(
  some('session_id task_id taskId branch_id created_by user_id forUserId path mcp_server_ids'),
  id,
  { maxKeys: 2 },
);
const body = fc
  .tuple(
    row,
    fc.constantFrom(
      {},
      { keyName: 'KEY', taskId: 'own' },
      { session_id: 'own' },
      { scope: 'global' },
      { task_id: 'own' },
      { $or: [{ session_id: 'FOREIGN' }] },
    ),
  )
  .map(([named, plain]) => ({ ...plain, ...named }));
const streamed = body.map((data) => ({ event: 'streaming:chunk', data }));
const anyCall = fc.tuple(
  some('find get create patch update remove connectExecutor'),
  some(`sessions tasks messages branches repos users config mcp-servers session-mcp-servers messages/streaming
    config/resolve-api-key mcp-servers/oauth-auth-headers sessions/own/mcp-servers sessions/FOREIGN/mcp-servers /tasks/`),
  fc.oneof(id, body),
  body,
  body,
);
const streaming = fc.tuple(fc.constant('create'), some('messages/streaming tasks/streaming'), streamed);
const event = fc.oneof({ arbitrary: anyCall, weight: 20 }, streaming);

t.test('calls on the socket', async (t) => {
  const passed = new Set();
  const judge = (event) => judgeCall(readCall(event), scopeWith(), TOKEN);
  const namesOnlyOwn = (event) => {
    const { call, reply } = judge(event);
    if (call) passed.add(`${call.method} ${call.service}`);
    // Whose a message is, is judged by the reply.
    if (!call || reply === 'message') return true;
    // The rest of a query can only narrow what it finds in the task's own session.
    const isPinned = call.method === 'find' && call.query.session_id === 'own' && !('$or' in call.query);
    return isPinned || !/FOREIGN|\$ne/.test(JSON.stringify(writeCall(call)));
  };
  await holds(t, 'what is sent on names nothing foreign', fc.property(event, namesOnlyOwn), RUNS);
  t.ok(passed.size >= 20, `${passed.size} kinds of call passed`);
  const isStable = (event) => {
    const { call } = judge(event);
    return !call || isDeepStrictEqual(writeCall(judge(writeCall(call)).call), writeCall(call));
  };
  await holds(t, 'what is sent on would be judged the same', fc.property(event, isStable), RUNS);
  const anything = fc.array(fc.jsonValue(), { maxLength: 5 });
  await holds(
    t,
    'any other JSON is refused',
    fc.property(anything, (event) => 'refused' in judge(event) && !isOwnEvent(event, scopeWith())),
  );
});

t.test('no reply that can hold a secret shows it, wherever it lies', async (t) => {
  const field = some(
    'apiKey token accessToken refreshToken oauth_access_token api_secret auth connection headers later',
  );
  const { secretive } = fc.letrec((tie) => ({
    secretive: fc.dictionary(
      field,
      fc.oneof({ maxDepth: 3 }, fc.constant('SECRET'), tie('secretive'), fc.array(tie('secretive'), { maxLength: 2 })),
    ),
  }));
  const isHidden = (reply, result) => {
    const vault = new Vault({}, [], { secrets: { hide() {} } });
    const context = { scope: scopeWith(), vault, variables: {}, servers: new Map(), tell() {}, onLogin() {} };
    const server = { ...result, mcp_server_id: 'own', transport: 'http', url: 'https://example.test' };
    const passed = { reply, call: { data: { keyName: 'OPENAI_API_KEY' } } };
    return !JSON.stringify(replyFor(reply === 'servers' ? [server] : result, passed, context)).includes('SECRET');
  };
  await holds(
    t,
    'logins, keys and MCP servers',
    fc.property(some('login key servers serverHeaders'), secretive, isHidden),
    3000,
  );
});

t.test('calls of tools', async (t) => {
  const ROWS = {
    own: { id: 'own', owner: 'own', branch: 'own' },
    o: { id: 'own', owner: 'own', branch: 'own' },
    DISTANT: { id: 'DISTANT', owner: 'own', branch: 'DISTANT' },
    FOREIGN: { id: 'FOREIGN', owner: 'FOREIGN', branch: 'own' },
  };
  const lookUp = (kind, id) => (kind !== 'server' || id === 'own' ? ROWS[id] : undefined);
  const judge = (params, access) => judgeTool(readToolCall(params), { scope: scopeWith(access), made: [], lookUp });
  const name = fc.constantFrom(
    ...[...TOOL_RULES].flatMap(([name, { checksIds }]) => (checksIds ? name : [])),
    'agor_user_create',
  );
  const value = fc.oneof(some('own o own DISTANT FOREIGN'), id);
  const args = fc.dictionary(some('sessionId taskId branchId targetSessionId scheduleId mcpServerIds'), value, {
    maxKeys: 2,
    noNullPrototype: true,
  });
  const wrappings = [
    (params) => ({ name: 'agor_execute_tool', arguments: { tool_name: params.name, arguments: params.arguments } }),
    (params) => ({
      name: 'agor_execute_tool',
      arguments: { tool_name: params.name, arguments: JSON.stringify(params.arguments) },
    }),
    (params) => ({ name: 'agor_execute_tool', arguments: { ...params.arguments, tool_name: params.name } }),
  ];
  const direct = fc.record({ name, arguments: args });

  let passed = 0;
  const staysWithin = (params, access) => {
    const call = judge(params, access);
    if ('refused' in call) return true;
    passed++;
    return !(access === 'user' ? /FOREIGN|"o"/ : /FOREIGN|DISTANT|"o"/).test(JSON.stringify(writeToolCall(call)));
  };
  await holds(
    t,
    'what is sent on names only the family, in full',
    fc.property(direct, some('branch user'), staysWithin),
    RUNS,
  );
  t.ok(passed > RUNS / 10, `${passed} calls passed`);

  const isSameWrapped = (params, [first, ...others]) => {
    // The flat form has no room for a second name.
    const wrapped = others.reduce((inner, index) => wrappings[index % 2](inner), wrappings[first](params));
    return isDeepStrictEqual({ ...judge(wrapped), isWrapped: 0 }, { ...judge(params), isWrapped: 0 });
  };
  const layers = fc.array(fc.nat(2), { minLength: 1, maxLength: 4 });
  await holds(t, 'however a call is wrapped, it is judged the same', fc.property(direct, layers, isSameWrapped), RUNS);
});
