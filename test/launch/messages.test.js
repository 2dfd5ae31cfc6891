import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { startUsai } from '../stand-ins/usai.js';
import { usualOrFull } from '../support/breadth.js';
import { PLANT } from '../support/plants.js';
import { until } from '../support/wait.js';
import { DRIVERS, makeWorld, write } from '../support/world.js';

const json = async (world, ...args) => JSON.parse((await world.cli([...args, '--json'])).stdout);
const serving = (text) => `node -e "http.createServer((_, reply) => reply.end('${text}')).listen(PORT, 'localhost')" &
  until curl -s localhost:PORT >/dev/null; do sleep 0.05; done`;

/** For tests that name a vendor's host. Whatever the gate let through would end at this listener, with no lookup. */
async function worldWithNoWayOut(t) {
  const world = await makeWorld(t);
  const proxy = createServer((socket) => {
    t.fail('the gate let a request through');
    socket.destroy();
  });
  world.env.HTTPS_PROXY = `http://127.0.0.1:${await listen(t, proxy)}`;
  return world;
}

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: two tasks publish one port, and each user is told the URL`, async (t) => {
    const world = await makeWorld(t, { backend });
    const free = createServer();
    const port = await listen(t, free);
    free.close();
    const tasks = [];
    for (const text of ['first', 'second']) {
      tasks.push(
        await world.liveTask(serving(text).replaceAll('PORT', '3000'), { args: ['--publish', `${port}:3000`] }),
      );
      await until('the user is told', () => world.daemon.told().length === tasks.length);
    }
    const urls = world.daemon.told().map((text) => /port 3000 of the sandbox is at (\S+)/.exec(text)[1]);
    t.equal(urls[0], `http://127.0.0.1:${port}`);
    t.same(await Promise.all(urls.map(async (url) => (await fetch(url)).text())), ['first', 'second']);
    t.same(
      (await json(world, 'ps')).sandboxes.map(({ ports }) => ports[0].url),
      urls,
    );
    for (const task of tasks) t.equal((await task.finish()).exitCode, 0);
    await t.rejects(fetch(urls[0]));
  });
}

t.test('the word that stands for a key is no secret, and our own name stays in what we say', async (t) => {
  const world = await makeWorld(t);
  const env = { ANTHROPIC_API_KEY: 'agor-sandbox', STAGE: 'sandbox', AGOR_USER_ENV_KEYS: 'STAGE' };
  const payload = world.payload({ tool: 'claude-code', script: 'curl -s https://a.example.test' }, { env });
  const { stderr } = await world.launch(payload);
  for (const text of [stderr, world.daemon.told().join(), (await world.cli(['logs'])).stdout]) {
    t.match(text, /the saved key is the word agor-sandbox.*agor-sandbox allow a.example.test:443/s);
    t.notMatch(text, /redacted/);
  }
});

t.test('one message names what was denied and undone, whatever the exit code, and no telemetry', async (t) => {
  const world = await worldWithNoWayOut(t);
  const script = `for host in a.example.test a.example.test ab.chatgpt.com github.com; do curl -s https://$host; done
    ${PLANT}`;
  t.equal((await world.inGuest(script, { tool: 'codex' })).exitCode, 0);
  t.match(world.daemon.told(), {
    length: 1,
    0: /\n {4}agor-sandbox allow a.example.test:443\n\n.*reverted "core.pager".*To put it back/s,
  });
  t.notMatch(world.daemon.told()[0], /chatgpt|github/);
  await world.inGuest('curl -s https://statsig.anthropic.com; exit 1', { tool: 'claude-code' });
  t.equal(world.daemon.told().length, 1, 'with nothing to tell, nothing is told');
  await world.inGuest("git -C inner config 'diff.what is saved in it.command' planted");
  t.match(
    world.daemon.told()[1],
    /reverted .*diff.what is saved in it.command/,
    'whatever words a task puts into a name',
  );
  t.notMatch(world.daemon.told().join(), /what was taken out/);
});

t.test('a key that USAi refuses is named', async (t) => {
  const world = await makeWorld(t);
  const usai = await startUsai(t, world, 'another-key');
  const script = `curl -s -H "Authorization: Bearer $USAI_API_KEY" ${usai.url}/models`;
  await world.launch(world.payload({ script }));
  t.match(world.daemon.told(), [/refused the key USAI_API_KEY.*seven days/]);
});

t.test('a closed model address is named while the task runs, and stays closed', async (t) => {
  const world = await makeWorld(t);
  const retrying = (host) => `until test -e go; do curl -fs https://${host} && echo open; sleep 0.5; done; rm go`;
  const saved = { env: { ANTHROPIC_BASE_URL: 'https://saved.example.test/v1' } };
  for (const [index, [host, fields]] of [
    ['saved.example.test', saved],
    ['by-socket.example.test', {}],
  ].entries()) {
    const running = world.launch(world.payload({ tool: 'claude-code', script: retrying(host) }, fields));
    await until('the user is told', () => world.daemon.told().length > index);
    write(join(world.worktree, 'go'), '');
    t.equal((await running).stdout, '');
    t.match(world.daemon.told().slice(index), { length: 1, 0: `agor-sandbox allow ${host}:443` });
  }
});

t.test('ps and logs --list describe a task, and each id that they print finds it', async (t) => {
  const world = await makeWorld(t);
  world.daemon.rows['/users/user-1'] = { name: 'A name that is too long for its column' };
  const task = await world.liveTask('curl -s a.example.test; echo marker', { tool: 'codex', rest: 'exit 3' });
  const about = {
    kind: 'task',
    user: 'user-1',
    repo: 'acme/app',
    branch: 'feature',
    tool: 'codex',
    backend: 'local',
    ports: [],
    denied: 1,
  };
  const [live] = (await json(world, 'ps')).sandboxes;
  t.has(live, about);
  t.same(
    Object.keys(live),
    'name kind task user user_name repo branch tool backend started_at ports denied'.split(' '),
  );
  t.match(
    (await world.cli(['ps'])).stdout,
    new RegExp(`^ID.*\\n${live.task.slice(-8)} +task +A name that is … +acme/app +feature +codex +0m +1$`),
  );
  for (const id of [live.name, live.task, live.task.slice(0, 8), live.task.slice(-8)]) {
    t.match((await world.cli(['logs', id])).stdout, 'marker');
    t.match((await world.cli(['net', id])).stdout, 'a.example.test');
    t.equal((await json(world, 'box', 'view', id)).box.sandbox, live.name);
  }
  t.match((await json(world, 'logs', '--list')).logs, [{ result: 'running' }]);
  await task.finish();
  t.has((await json(world, 'logs', '--list')).logs, [
    { ...about, name: live.name, task: live.task, result: 'failed', exit_code: 3 },
  ]);
  t.same(await json(world, 'ps'), { sandboxes: [] });
});
