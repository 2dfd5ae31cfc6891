import { createServer } from 'node:http';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { openTerminal } from '../support/terminal.js';
import { makeQuickWorld } from '../support/world.js';
import { makeFilterWorld } from './filter/support.js';

/** A world whose daemon answers each permission prompt with `world.answer`, as Agor's does once somebody has clicked. */
async function makeAskingWorld(t, options) {
  const port = await listen(
    t,
    createServer((_, response) => response.end('page')),
    '127.0.0.2',
  );
  const host = `127.0.0.2:${port}`;
  const world = await makeQuickWorld(t, { ...options, settings: { ask: host } });
  const { routes, rows } = world.daemon;
  const prompts = [];
  routes['POST /messages'] = ({ body }, response) => {
    const message = JSON.parse(body);
    if (message.type === 'permission_request') prompts.push(message);
    rows[`/messages/${message.message_id}`] = { content: { status: 'pending', ...world.answer } };
    response.end('{}');
  };
  return Object.assign(world, { host, prompts, get: `curl -s http://${host}/` });
}

for (const backend of ['local', 'msb']) {
  t.test(`${backend}: "once" lets all of one task's connections through, after one prompt`, async (t) => {
    const world = await makeAskingWorld(t, { backend });
    world.answer = { status: 'approved', scope: 'once' };
    t.equal((await world.inGuest(`${world.get} & ${world.get} -p & wait; ${world.get}`)).stdout, 'pagepagepage');
    t.match(world.prompts, [{ role: 'system', content: { status: 'pending', tool_input: { host: world.host } } }]);
    t.equal(world.prompts.length, 1);
    world.answer = { status: 'denied' };
    t.match((await world.inGuest(`${world.get}; ${world.get}`)).stdout, /said no.*said no/s);
    t.equal(world.prompts.length, 2);
    t.equal(world.daemon.told().length, 2, 'who said no is not told how to allow it');
  });
}

t.test('"remember" becomes a rule for the repository', async (t) => {
  const world = await makeAskingWorld(t);
  world.answer = { status: 'approved', scope: 'project' };
  for (const _ of [1, 2]) t.equal((await world.inGuest(world.get)).stdout, 'page');
  t.equal(world.prompts.length, 1);
  t.strictSame(JSON.parse((await world.cli(['allow', '--json'])).stdout).rules, [
    { host: world.host, repo: 'acme/app' },
  ]);
});

t.test('a prompt that is open when the task ends is taken back, with the status that it set', async (t) => {
  const world = await makeAskingWorld(t);
  const { routes, rows, sent } = world.daemon;
  for (const path of ['/tasks/task', '/sessions/own']) {
    rows[path] = { status: 'running' };
    routes[`PATCH ${path}`] = ({ body }, response) =>
      response.end(JSON.stringify(Object.assign(rows[path], JSON.parse(body))));
  }
  t.equal((await world.inGuest(`${world.get} -m 2; echo $?`, { taskId: 'task', sessionId: 'own' })).stdout, '28');
  const changes = (prefix) => sent('PATCH', prefix).map(({ body }) => JSON.parse(body));
  t.match(changes('/messages/')[0].content, { status: 'timed_out' });
  t.strictSame(changes('/sessions/own'), [{ status: 'awaiting_permission' }, { status: 'running' }]);
});

t.test('with an open daemon nobody is asked', async (t) => {
  const world = await makeAskingWorld(t);
  world.answer = { status: 'approved' };
  t.match(await world.inGuest(world.get, {}, ['--daemon-access', 'open']), {
    stdout: /no rule allows it/,
    stderr: /--ask has no effect/,
  });
  t.strictSame(world.prompts, []);
});

t.test('a guest can neither ask nor answer in our name', async (t) => {
  const world = await makeFilterWorld(t);
  const outcomes = await world.asTask(async ({ call }) => {
    const message = (content) => ({ message_id: 'mine', session_id: 'own', type: 'permission_request', content });
    const calls = [
      ['create', 'messages', message({ request_id: 'r', tool_name: 'Bash' })],
      ['create', 'messages', message({ request_id: 'agor-sandbox-1', tool_name: 'Read' })],
      ['create', 'messages', message({ request_id: 'r', tool_name: ' Agor Sandbox: network access' })],
      ['patch', 'messages', 'mine', { content: { request_id: 'agor-sandbox-1' } }],
      ['patch', 'messages', 'earlier', { content: { status: 'approved' } }],
      ['create', 'sessions/own/permission-decision', { requestId: 'agor-sandbox-1', allow: true }],
    ];
    const codes = [];
    for (const each of calls) codes.push(await call(...each, {}));
    return codes;
  });
  t.equal(outcomes[0].message_id, 'mine', "an agent's own prompt passes");
  t.strictSame(outcomes.slice(1), Array(5).fill('Forbidden'));
});

t.test('run asks on a terminal that its command does not own', async (t) => {
  const world = await makeAskingWorld(t);
  const terminal = await openTerminal(t, world);
  const line = `agor-sandbox run -- ${world.get}`;
  await terminal.enter(`${line}\ry`, /connect to 127\.0\.0\.2.*\[y\/r\/N\]/);
  await terminal.enter('', /said no[\s\S]*host> /);
  await terminal.enter(line.replace('run', 'run -it'), /no rule allows it[\s\S]*host> /);
  await terminal.enter(`true | ${line}`, /\[y\/r\/N\]/);
  await terminal.enter('r', /page/);
  t.match((await world.cli(['allow'])).stdout, world.host);
});
