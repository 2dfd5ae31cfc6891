import t from 'tap';
import { until } from '../../support/wait.js';
import { BACKENDS } from '../../support/world.js';
import { makeFilterWorld, TOKEN } from './support.js';

const OPEN = ['--daemon-access', 'open'];
const NEW_AGOR = { executorMode: 'autonomous' };
const callEach = async ({ call }, calls) => {
  await call('get', 'branches', 'here', {});
  const results = [];
  for (const each of calls) results.push(await call(...each));
  return results;
};

const OWN_CALLS = [
  ['get', 'sessions', 'parent', {}],
  ['patch', 'sessions', 'own', { sdk_session_id: 'ses_0123456789abcdefghijklmn', status: 'idle' }, {}],
  ['patch', 'sessions', 'own', { custom_context: { slash_commands: [], skills: [] } }, {}],
  ['get', 'repos', 'repo', {}],
  ['get', 'tasks', 'task', {}],
  ['patch', 'tasks', 'task', { status: 'completed', raw_sdk_response: { session_id: 'of the tool' } }, {}],
  ['find', 'messages', { $sort: { index: 1 }, session_id: 'own' }],
  ['create', 'messages', { message_id: 'new', session_id: 'own', task_id: 'task', content: 'Hi.' }, {}],
  ['patch', 'messages', 'new', { content: 'Hello.' }, {}],
  ['create', 'messages/streaming', { event: 'streaming:chunk', data: { message_id: 'new', session_id: 'own' } }, {}],
  ['create', 'tasks/streaming', { event: 'tool:start', data: { task_id: 'task', session_id: 'own' } }, {}],
];

const WAYS_OUT = {
  "a variable of the daemon's": ['create', 'config/resolve-api-key', { taskId: 'task', keyName: 'HOME' }, {}],
  "another user's key": ['create', 'config/resolve-api-key', { taskId: 'others', keyName: 'OPENAI_API_KEY' }, {}],
  'a login by password': ['create', 'authentication', { strategy: 'local', email: 'a@example.org', password: 'x' }, {}],
  'a password hash': ['find', 'users', { email: 'a@example.org' }],
  "another session's MCP token": ['get', 'sessions', 'others', {}],
  "any MCP server's secrets": ['get', 'mcp-servers', 'others', {}],
  'all MCP servers': ['find', 'mcp-servers', {}],
  'reading a conversation': ['find', 'messages', { session_id: 'others' }],
  'reading one by a list': ['find', 'messages', { session_id: { $in: ['own', 'others'] } }],
  'reading one by its task': ['find', 'messages', { session_id: 'own', task_id: 'others' }],
  'reading one by an alternative': ['find', 'messages', { $or: [{ session_id: 'others' }] }],
  'writing to one': ['create', 'messages', { session_id: 'others' }, {}],
  'writing to one in a list': ['create', 'messages', [{ session_id: 'others' }], {}],
  'changing an earlier message': ['patch', 'messages', 'earlier', { content: '' }, {}],
  'prompting one': ['create', 'sessions/others/prompt', { prompt: 'Hi.' }, {}],
  'any event, to every client': ['create', 'messages/streaming', { event: 'removed', data: { session_id: 'own' } }, {}],
  "another branch's files": ['find', 'file', { branch_id: 'there' }],
  "a host folder as its branch's path": ['patch', 'branches', 'here', { path: '/' }, {}],
  'a host folder as an artifact': ['create', 'artifacts', { folderPath: '/' }, {}],
  'a host folder as a repository': ['create', 'repos/local', { path: '/' }, {}],
  'a clone of one': ['create', 'repos/clone', { url: '/' }, {}],
  'a lasting API key': ['create', 'api/v1/user/api-keys', {}, {}],
  'a dial to a port of the host': ['create', 'mcp-servers/discover', {}, {}],
  'the signing secret': ['find', 'config', {}],
  'a new admin': ['create', 'users', { role: 'admin' }, {}],
  'a variable in the daemon': ['patch', 'config', null, { credentials: {} }, {}],
  'another owner for its task': ['patch', 'tasks', 'task', { created_by: 'user-2' }, {}],
  'its task in the queue again': ['patch', 'tasks', 'task', { status: 'queued' }, {}],
  'every task at once': ['patch', 'tasks', null, { status: 'failed' }, {}],
  'another branch for its session': ['patch', 'sessions', 'own', { branch_id: 'there' }, {}],
  'another parent for it': ['patch', 'sessions', 'own', { genealogy: { forked_from_session_id: 'others' } }, {}],
  'more rights for it': ['patch', 'sessions', 'own', { permission_config: {} }, {}],
  "the transcripts of others, by a conversation's id": ['patch', 'sessions', 'own', { sdk_session_id: '.jsonl' }, {}],
};

t.test("an executor's own calls arrive as they were sent", async (t) => {
  const world = await makeFilterWorld(t);
  t.notMatch(JSON.stringify(await world.asTask(callEach, { given: OWN_CALLS })), 'Forbidden');
  t.strictSame(world.agor.calls.slice(3), OWN_CALLS);
  t.strictSame(world.daemon.told(), []);
});

t.test('each way out works on an open daemon, and is refused by default', async (t) => {
  const world = await makeFilterWorld(t);
  const given = Object.values(WAYS_OUT);
  await world.asTask(callEach, { given, args: OPEN });
  t.strictSame(world.agor.calls.splice(0).slice(3), given);
  const results = await world.asTask(callEach, { given });
  for (const [index, name] of Object.keys(WAYS_OUT).entries()) t.equal(results[index], 'Forbidden', name);
  t.strictSame(world.agor.calls.slice(3), []);
  const [told, ...more] = world.daemon.told();
  t.match(told, /^agor-sandbox: the call "create config\/resolve-api-key" .*`--daemon-access open`[^\n]*$/);
  t.strictSame(more, []);
});

for (const backend of BACKENDS) {
  t.test(`${backend}: the daemon gets the real tokens, and the guest has none`, async (t) => {
    const world = await makeFilterWorld(t, { backend });
    const seen = await world.asTask(async ({ payload, login, session, call, tool }) => [
      [payload.sessionToken, login, session, process.env],
      await call('get', 'sessions', 'parent', {}),
      await call('get', 'users', 'user-1', {}),
      await call('create', 'config/resolve-api-key', { taskId: 'task', keyName: 'OPENAI_API_KEY' }, {}),
      await tool('agor_sessions_get', { sessionId: 'sibling' }),
    ]);
    t.match(seen, [[], { session_id: 'parent' }, { name: 'One' }, { apiKey: /^fake_value_/, source: 'user' }]);
    t.notMatch(JSON.stringify(seen), new RegExp(`real-|${TOKEN.split('.').at(-1)}`));
    t.strictSame(world.agor.calls[0], ['create', 'authentication', { strategy: 'jwt', accessToken: TOKEN }, {}]);
    t.strictSame(world.agor.toolCalls, [['agor_sessions_get', { sessionId: 'sibling' }]]);
  });
}

t.test('a placeholder for a token is worth nothing to the next task', async (t) => {
  const world = await makeFilterWorld(t);
  const given = await world.asTask(({ payload, session }) => [payload.sessionToken, session.mcp_token]);
  const reuse = async ({ call, rest }, [token, mcpToken]) => [
    await call('create', 'authentication', { strategy: 'jwt', accessToken: token }, {}),
    (await rest('POST', '/mcp', { method: 'ping' }, mcpToken)).status,
  ];
  t.strictSame(await world.asTask(reuse, { given }), ['Forbidden', 401]);
});

t.test("of the daemon's events a task hears only its own", async (t) => {
  const world = await makeFilterWorld(t);
  const events = [
    ['sessions created', { session_id: 'others', mcp_token: 'real-token' }],
    ['config/resolve-api-key created', { taskId: 'task', apiKey: 'real-key' }],
    ['messages created', { task_id: 'others', content: 'real-words' }],
    ['messages permission_resolved', { taskId: 'others', allow: true }],
    ['messages permission_resolved', { taskId: 'task', allow: true }],
  ];
  world.agor.replies['get tasks'] = () => void events.map((event) => world.agor.sockets.emit(...event));
  const listen = ({ call, events }) => call('get', 'tasks', 'task', {}).then(() => events);
  t.strictSame(await world.asTask(listen, { args: OPEN }), events);
  t.strictSame(await world.asTask(listen), events.slice(-1));
});

t.test('a reply cannot be had as that of another call with the same id', async (t) => {
  const world = await makeFilterWorld(t);
  const seen = await world.asTask(async ({ socket, once }) => {
    const key = { taskId: 'task', keyName: 'OPENAI_API_KEY' };
    socket.io.engine.write(`2900${JSON.stringify(['create', 'config/resolve-api-key', key, {}])}`);
    socket.io.engine.write(`2900${JSON.stringify(['get', 'tasks', 'task', {}])}`);
    return once(socket.io.engine, 'message');
  });
  t.match(seen, [/^3900\[null,.*"apiKey":"fake_value_/]);
});

t.test("a task goes on after the daemon's socket has restarted", async (t) => {
  const world = await makeFilterWorld(t);
  world.agor.replies['get tasks'] = () =>
    void world.agor.sockets.sockets.sockets.forEach(({ conn }) => void conn.close());
  const after = await world.asTask(async ({ socket, call, logIn, once }) => {
    void call('get', 'tasks', 'task', {});
    await once(socket, 'connect');
    await logIn();
    return call('patch', 'tasks', 'task', { status: 'completed' }, {});
  });
  t.match(after, { task_id: 'task' });
  t.equal(world.agor.calls.filter(([, , data]) => data.accessToken === TOKEN).length, 2);
});

t.test('a frame that is too large ends the socket, and calls past the limit wait their turn', async (t) => {
  const world = await makeFilterWorld(t);
  let [waiting, most] = [0, 0];
  world.agor.replies['patch tasks'] = async () => {
    most = Math.max(most, ++waiting);
    await until('the filter has sent all that it will', () => most >= 64);
    waiting--;
  };
  const seen = await world.asTask(async ({ socket, call, once }) => {
    const patch = (size) => call('patch', 'tasks', 'task', { report: 'x'.repeat(size) }, {});
    const answers = await Promise.all(Array.from({ length: 600 }, () => patch(20_000)));
    void patch(3_000_000);
    return [answers.length, ...(await once(socket, 'disconnect')).slice(0, 1)];
  });
  t.strictSame(seen, [600, 'transport close']);
  t.ok(most < 100, `at most ${most} calls waited at once`);
  t.equal(world.agor.calls.filter(([method]) => method === 'patch').length, 600);
});

t.test('new Agor: the calls of a turn pass, and Stop arrives', async (t) => {
  const world = await makeFilterWorld(t);
  const stop = { task_id: 'task', status: 'stopping', termination_request: { cause: 'user_stop' } };
  world.agor.replies['connectExecutor tasks'] = () => ({ task_id: 'task', executorSessionToken: TOKEN });
  world.agor.replies['reportRuntimeTelemetry tasks'] = () => {
    world.agor.sockets.emit('tasks termination_requested', { ...stop, task_id: 'others' });
    world.agor.sockets.emit('tasks termination_requested', stop);
  };
  const turn = async ({ call, rest, socket, once, payload: { sessionToken } }) => {
    const stopped = once(socket, 'tasks termination_requested');
    return [
      await call('connectExecutor', 'tasks', { task_id: 'task', executorSessionToken: sessionToken }, {}),
      await call('patch', 'tasks', 'task', { field_of_a_later_release: 1 }, {}),
      await call('get', 'messages', 'earlier', {}),
      (await rest('POST', '/tasks/task/mcp-reprojection', { request_id: 'r' }, sessionToken)).status,
      await call('reportRuntimeTelemetry', 'tasks', { task_id: 'task' }, {}).then(() => stopped),
      await call('reportTerminationComplete', 'tasks', { task_id: 'task', requested_at: 'now' }, {}),
    ];
  };
  const seen = await world.asTask(turn, { fields: NEW_AGOR });
  t.match(seen, [{}, { task_id: 'task' }, { message_id: 'earlier' }, 200, [stop]]);
  t.strictSame(seen[0], { task_id: 'task' });
  t.strictSame(world.agor.handshakes, [{ token: TOKEN }]);
  t.strictSame(world.agor.calls[1], ['connectExecutor', 'tasks', { task_id: 'task', executorSessionToken: TOKEN }, {}]);
  t.match(world.agor.calls.at(-1), ['reportTerminationComplete']);
  t.equal(world.daemon.sent('POST', '/tasks/task/mcp-reprojection')[0].headers.authorization, `Bearer ${TOKEN}`);
  t.strictSame(world.daemon.told(), []);
});

t.test('new Agor: an unknown call that names anything else is refused', async (t) => {
  const world = await makeFilterWorld(t);
  const given = [
    ['connectExecutor', 'tasks', { task_id: 'others' }, {}],
    ['connectExecutor', 'tasks', { task_id: 'task', session_id: 'others' }, {}],
    ['listEverything', 'tasks', {}, {}],
    ['patch', 'tasks', 'task', { delegated_by: 'user-2' }, {}],
    ['get', 'messages', 'others', {}],
    ['find', 'sessions/others/mcp-servers', {}],
    ['find', 'sessions/OWN/mcp-servers', {}],
    ['create', 'mcp-servers/oauth-auth-headers', { mcp_server_ids: ['others'] }, {}],
    ['find', 'a-later-service', {}],
  ];
  t.strictSame(
    await world.asTask(callEach, { given, fields: NEW_AGOR }),
    given.map(() => 'Forbidden'),
  );
});

t.test("new Agor: a request's result reaches the daemon with its real token", async (t) => {
  const world = await makeFilterWorld(t);
  const executorResponse = { url: `${world.daemon.url}/internal/r1`, token: 'real-response-token', requestId: 'r1' };
  const respond = async ({ rest, payload: { executorResponse } }) => [
    executorResponse.token,
    (await rest('POST', executorResponse.url, { v: 1 }, executorResponse.token)).status,
  ];
  t.match(await world.asTask(respond, { fields: { ...NEW_AGOR, executorResponse } }), [/^fake_value_/, 200]);
  t.match(world.daemon.sent('POST', '/internal/r1'), [
    { headers: { authorization: 'Bearer real-response-token' }, body: '{"v":1}' },
  ]);
});

t.test("the host has a task's last commit before the daemon hears that the task is complete", async (t) => {
  const world = await makeFilterWorld(t);
  const [inGuest, onHost] = await world.asTask(async ({ call }) => {
    const sh = (script) => require('node:child_process').execSync(script, { encoding: 'utf8' });
    const head = sh('git commit -q --allow-empty -m last; git rev-parse HEAD');
    await call('patch', 'tasks', 'task', { status: 'completed' }, {});
    return [head, sh('cat /run/agor-sandbox/git/refs/heads/feature')];
  });
  t.equal(onHost, inGuest);
});

t.test(
  "a task is listed under the name in its login's reply, where the daemon gives that in no other way",
  async (t) => {
    const world = await makeFilterWorld(t);
    delete world.daemon.rows['/users/user-1'];
    world.agor.replies['create authentication'] = () => ({ user: { email: 'one@example.test' } });
    await world.asTask(async () => null);
    t.match((await world.cli(['logs', '--list', '--json'])).stdout, /"user_name": "one@example.test"/);
  },
);
