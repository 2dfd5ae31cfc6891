import t from 'tap';
import { makeFilterWorld } from './support.js';

const callEach = async ({ tool, call }, calls) => {
  await call('find', 'session-mcp-servers', { session_id: 'own' });
  const results = [];
  for (const each of calls) results.push(await tool(...each));
  return results;
};

/** The setting that each call needs, or "-" if it passed. */
async function needs(world, given, args) {
  const results = await world.asTask(callEach, { given, args });
  return results.map((result) => /^agor-sandbox: .* add `(.*)`/.exec(JSON.stringify(result).slice(1))?.[1] ?? '-');
}

const prompt = (sessionId) => ['agor_sessions_prompt', { sessionId, prompt: 'Hi.', mode: 'continue' }];

t.test('what Agor is for passes, and arrives as it was sent', async (t) => {
  const world = await makeFilterWorld(t);
  world.agor.replies['find session-mcp-servers'] = () => [{ mcp_server_id: 'attached' }];
  const given = [
    ['agor_sessions_spawn', { prompt: 'Hi.', taskId: 'task', mcpServerIds: ['attached'] }],
    ['agor_sessions_prompt', { sessionId: 'own', prompt: 'Hi.', mode: 'fork' }],
    prompt('sibling'),
    ['agor_messages_list', { taskId: 'task' }],
    ['agor_branches_update', { notes: 'A note.' }],
    ['agor_cards_create', { boardId: 'any', title: 'A card', data: { sessionId: 'only text' } }],
    ['agor_kb_put', { path: 'a.md', content: '{"refreshToken": 1}' }],
  ];
  t.strictSame(
    await needs(world, given),
    given.map(() => '-'),
  );
  t.strictSame(world.agor.toolCalls, given);
  t.strictSame(world.daemon.told(), []);
});

t.test('each level opens what it says, and a refusal names the setting that would', async (t) => {
  const world = await makeFilterWorld(t);
  const [USER, tool] = ['--daemon-access user', (name) => `--allow-tool agor_${name}`];
  const rows = [
    [prompt('distant'), USER, '-'],
    [['agor_sessions_create', { branchId: 'there' }], USER, '-'],
    [['agor_schedules_delete', { scheduleId: 'mine' }], USER, '-'],
    [['agor_schedules_delete', { scheduleId: 'others' }], USER, tool('schedules_delete')],
    ...[
      prompt('others'),
      prompt('missing'),
      ['agor_tasks_get', { taskId: 'others' }],
      ['agor_messages_list', { search: 'key' }],
      ['agor_tasks_list', {}],
      ['agor_sessions_create', { branchId: 'here', callbackSessionId: 'others' }],
      ['agor_sessions_spawn', { agenticTool: 'claude-code-cli' }],
      ['agor_sessions_spawn', { mcpServerIds: ['others'] }],
      ['agor_branches_create', { othersCan: 'all' }],
      ['agor_branches_update', { addOwnerIds: ['user-2'] }],
      ['agor_branches_update', { customContext: { port: '$(id)' } }],
      ['agor_sessions_bulk_archive', {}],
      ['agor_branches_delete', { branchId: 'here' }],
      ['agor_artifacts_publish', { folderPath: '/' }],
      ['agor_environment_start', { branchId: 'here' }],
      ['agor_repos_create_local', { path: '/' }],
      ['agor_user_create', { role: 'admin' }],
      ['agor_of_a_later_release', {}],
    ].map((call) => [call, `--allow-tool ${call[0]}`, `--allow-tool ${call[0]}`]),
  ];
  const column = (index) => rows.map((row) => row[index]);
  t.strictSame(await needs(world, column(0)), column(1));
  t.strictSame(world.agor.toolCalls, []);
  t.equal(world.daemon.told()[0].match(/--daemon-access user/g).length, 1, 'the user is told once');
  t.strictSame(await needs(world, column(0), USER.split(' ')), column(2));
  t.strictSame(world.agor.toolCalls, column(0).slice(0, 3));
});

t.test("a repository's own settings open one tool", async (t) => {
  const world = await makeFilterWorld(t);
  world.configure({ repos: { 'acme/app': { 'allow-tool': 'agor_artifacts_list', 'daemon-access': 'user' } } });
  const given = [['agor_artifacts_list', {}], prompt('distant'), ['agor_artifacts_get', {}]];
  t.strictSame(await needs(world, given), ['-', '-', '--allow-tool agor_artifacts_get']);
});

t.test("a branch that a session made is in its family, also at the next turn, and in no other's", async (t) => {
  const world = await makeFilterWorld(t);
  const given = [prompt('child'), ['agor_branches_create', { branchName: 'new' }], prompt('child')];
  t.strictSame(await needs(world, given), ['--daemon-access user', '-', '-']);
  t.strictSame(await needs(world, [prompt('child')]), ['-']);
  const payload = world.taskPayload(({ tool }, call) => tool(...call), { given: prompt('child') });
  payload.params.sessionId = 'sibling';
  t.match((await world.launch(payload)).stdout, '--daemon-access user');
});

t.test('the start of an id is judged and sent on as the whole', async (t) => {
  const world = await makeFilterWorld(t);
  Object.assign(world.daemon.rows, {
    '/sessions/sib': world.daemon.rows['/sessions/sibling'],
    '/sessions/o': world.daemon.rows['/sessions/others'],
  });
  t.strictSame(await needs(world, [prompt('sib'), prompt('o')]), ['-', '--allow-tool agor_sessions_prompt']);
  t.strictSame(world.agor.toolCalls, [prompt('sibling')]);
});

t.test("a list holds only the task's family, and a branch comes without its sessions' last words", async (t) => {
  const world = await makeFilterWorld(t);
  const given = [
    ['agor_sessions_list', { limit: 2 }],
    ['agor_branches_get', { branchId: 'here' }],
  ];
  const [list, branch] = await world.asTask(callEach, { given });
  t.strictSame([list.total, list.data.map(({ session_id }) => session_id)], [3, ['sibling', 'parent']]);
  t.strictSame(branch, { sessions: [{ session_id: 'others' }] });
  const [schedules] = await world.asTask(callEach, {
    given: [['agor_schedules_list', {}]],
    args: ['--daemon-access', 'user'],
  });
  t.strictSame(schedules.data, [{ schedule_id: 'mine', created_by: 'user-1' }]);
});

t.test('a batch, a stream, a resource and a large body are refused before the daemon', async (t) => {
  const world = await makeFilterWorld(t);
  const statuses = await world.asTask(async ({ rest, session: { mcp_token: token } }) => [
    (await rest('POST', '/mcp', [{ method: 'tools/call', params: { name: 'agor_user_create' } }], token)).status,
    (await rest('GET', '/mcp', undefined, token)).status,
    JSON.parse((await rest('POST', '/mcp', { id: 1, method: 'resources/read' }, token)).text).error.code,
    (await rest('POST', '/mcp', { method: 'ping', params: 'x'.repeat(3e6) }, token)).status,
  ]);
  t.strictSame(statuses, [400, 405, -32601, 413]);
  t.strictSame(
    world.daemon.requests.filter(({ path }) => path === '/mcp'),
    [],
  );
});
