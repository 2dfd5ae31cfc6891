import { join } from 'node:path';
import t from 'tap';
import { makeWorld, resultOf, write } from '../support/world.js';

t.test("a prompt's task shows the cause and the fix", async (t) => {
  const world = await makeWorld(t);
  for (const [args, message] of [
    [['--executor', '/no/cli.js'], /does not exist.*--executor/],
    [['--bakend', 'msb'], /Did you mean --backend/],
  ]) {
    const payload = world.payload();
    await world.launch(payload, args);
    const [patch] = world.daemon.sent('PATCH', `/tasks/${payload.params.taskId}`);
    t.equal(patch.headers.authorization, `Bearer ${payload.sessionToken}`);
    t.match(JSON.parse(patch.body), { status: 'failed', error_message: message });
    t.match(JSON.parse(world.daemon.sent('POST', '/messages').at(-1).body), {
      task_id: payload.params.taskId,
      type: 'system',
      index: 3,
      content: message,
    });
  }
});

t.test('a task that has ended keeps its status, and a dry run tells nobody', async (t) => {
  const world = await makeWorld(t);
  world.daemon.rows['/tasks/over'] = { status: 'stopped' };
  await world.launch(world.payload({ taskId: 'over', cwd: '/gone' }));
  for (const args of [['--dry-run'], ['--dry-run', '--nope']])
    await world.launch(world.payload({ cwd: '/gone' }), args);
  t.same(
    world.daemon.requests.map(({ method, path }) => `${method} ${path}`),
    ['GET /tasks/over'],
  );
});

t.test('a new request gets the failure frame', async (t) => {
  const world = await makeWorld(t);
  const executorResponse = {
    url: `${world.daemon.url}/internal/executor-responses/v1/r1`,
    token: 'response-token',
    requestId: 'r1',
  };
  const result = await world.launch({
    command: 'environment.logs',
    params: {},
    executorMode: 'request',
    executorResponse,
  });
  const [{ headers, body }] = world.daemon.sent('POST', '/internal/executor-responses/v1/r1');
  t.has(headers, {
    authorization: 'Bearer response-token',
    'content-type': 'application/x-ndjson',
    'x-agor-executor-response-protocol': 'executor-response-v1',
  });
  t.match(body, /^[^\n]+\n$/);
  t.match(JSON.parse(body), {
    v: 1,
    requestId: 'r1',
    type: 'final',
    seq: 0,
    result: { success: false, error: { code: 'AGOR_SANDBOX_REFUSED', message: /did not say where the branch is/ } },
  });
  t.same([result.exitCode, result.stdout], [5, '']);
});

t.test('an old request gets the result line', async (t) => {
  const world = await makeWorld(t);
  const result = await world.launch({ command: 'branch.files.list', params: {} }, ['--executor', '/no/cli.js']);
  t.match(resultOf(result), {
    success: false,
    error: { code: 'AGOR_SANDBOX_SETUP', message: /\/no\/cli.js does not exist/ },
  });
});

t.test('a branch that cannot be added says why in its row', async (t) => {
  const world = await makeWorld(t);
  await world.launch(world.payload({ branchId: 'b1' }, { command: 'git.branch.add' }), ['--executor', '/no/cli.js']);
  t.match(JSON.parse(world.daemon.sent('PATCH', '/branches/b1')[0].body), {
    filesystem_status: 'failed',
    error_message: /does not exist/,
  });
});

t.test('advice follows the errors that Agor 0.21 prints, and not the same words in the work', async (t) => {
  const world = await makeWorld(t);
  const toldAfter = async (printed, prompt = 'Hello.') => {
    const before = world.daemon.told().length;
    write(join(world.worktree, 'printed'), `${printed}\n`);
    t.equal((await world.inGuest('cat printed', { tool: 'claude-code', prompt })).exitCode, 0);
    return world.daemon.told().slice(before);
  };
  const prompt = 'Fix the "Invalid API key" page. It says:\nNot logged in\nNo conversation found';
  const echo = `   prompt: "${prompt}"`;
  t.same(await toldAfter(echo, prompt), [], 'the prompt');
  t.same(await toldAfter('    "output": "throw new Error(\'Invalid API key\')\\nError: Not logged in",'), [], 'a file');
  const lost = '[Claude stderr] No conversation found with session ID: 1';
  t.match(await toldAfter(`${echo}\n${lost}`, prompt), [/^agor-sandbox: this conversation[^\n]*$/]);
  t.match(await toldAfter('Error: thread/resume: thread/resume failed: no rollout found for thread'), [/--import/]);
});

t.test('new Agor: a refused clean-up is claimed and failed, which frees its branch', async (t) => {
  const world = await makeWorld(t);
  const ids = { branchId: 'b', operationId: 'o', generation: 2, executionId: 'e' };
  const params = { ...ids, cleanup: { command: 'make clean' } };
  const result = await world.launch(world.payload(params, { command: 'branch.clean', executorMode: 'autonomous' }));
  t.match(result, { exitCode: 5, stderr: /git clean -fdX/ });
  const step = (action) => ({ branch_id: 'b', operation_id: 'o', generation: 2, execution_id: 'e', action });
  t.strictSame(
    world.daemon.sent('POST', '/branch-cleanup-steps').map(({ body }) => JSON.parse(body)),
    [step('claim'), step('failed')],
  );
});

t.test('new Agor: a branch that cannot be added is failed under its attempt', async (t) => {
  const world = await makeWorld(t);
  const params = { branchId: 'b', provisioningAttemptId: 'attempt' };
  const payload = world.payload(params, { command: 'git.branch.add', executorMode: 'autonomous' });
  await world.launch(payload, ['--executor', '/no/cli.js']);
  const [{ body }] = world.daemon.sent('PATCH', '/branches/b');
  t.match(JSON.parse(body), { filesystem_status: 'failed', provisioning_attempt_id: 'attempt' });
});
