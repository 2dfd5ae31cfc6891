import { existsSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { isPlanted, mayBePlanted, PLANT } from '../support/plants.js';
import { until } from '../support/wait.js';
import { write } from '../support/world.js';
import { makeBoxWorld, untilFile } from './support.js';

const SERVER = `node -e 'http.createServer((_, r) => r.end("served")).listen(3000, "127.0.0.1")'`;
const FETCH = 'curl -s --retry 60 --retry-delay 1 --retry-connrefused localhost:3000';

for (const backend of ['local', 'msb']) {
  t.test(`${backend}: a box's commands share one network, which --publish reaches`, async (t) => {
    const world = await makeBoxWorld(t, { backend });
    const created = await world.box(['create', '--label', 'web', '--publish', '0:3000']);
    const [url] = /http:\S+/.exec(created.stderr);
    t.match((await world.view('web')).ports, [{ port: 3000, url }]);
    await world.start('web', SERVER);
    t.equal((await world.sh('web', FETCH)).stdout, 'served');
    t.equal(await (await fetch(url)).text(), 'served');
    await world.create('--label', 'other');
    t.equal((await world.sh('other', 'curl -s localhost:3000')).exitCode, 7, 'another box has another');
    const { port } = new URL(world.daemon.url);
    t.equal((await world.sh('web', `curl -s localhost:${port}`)).exitCode, 7, "and neither has the host's");
    await world.box(['stop', '--all']);
    await t.rejects(fetch(url));
    t.same(await world.untilClean(), []);
  });
}

t.test('msb: a port of the host that is allowed while a box is idle is open for its next command', async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  await world.create('--label', 'dev');
  const { port } = world.daemon;
  await world.cli(['allow', `localhost:${port}`]);
  t.equal((await world.sh('dev', `curl -s localhost:${port}/health`)).stdout, '{"status":"ok"}');
});

t.test("msb: a command's connection to a port of the host outlasts a command that began before it", async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  const sockets = [];
  const port = await listen(
    t,
    createServer((socket) => sockets.push(socket.on('error', () => {}))),
  );
  await world.create('--label', 'dev', '--allow', `localhost:${port}`);
  const first = world.sh('dev', `echo up >first; ${untilFile('done')}`);
  await until('the first command runs', () => existsSync(join(world.worktree, 'first')));
  const second = world.sh('dev', `bash -c 'cat </dev/tcp/127.0.0.1/${port}'`);
  await until('the second has connected', () => sockets.length > 0);
  write(join(world.worktree, 'done'), '');
  await first;
  sockets[0].end('still there');
  t.equal((await second).stdout, 'still there');
});

t.test('exec enters a live task on local, and what it plants is undone even if the task ends first', async (t) => {
  const world = await makeBoxWorld(t);
  const taskId = '0190a1b2-0000-7000-8000-00000000abcd';
  const task = await world.liveTask(`echo mine >/tmp/note; ${SERVER} >/dev/null 2>&1 & true`, { taskId });
  t.equal((await world.sh(taskId, `cat /tmp/note; ${FETCH}`)).stdout, 'mine\nserved');
  const planter = world.sh(taskId, `${PLANT}; while :; do git -C inner config core.pager planted; done`);
  await until('it has planted', () => mayBePlanted(world));
  t.equal((await task.finish()).exitCode, 0);
  t.match(await planter, { exitCode: 6, stderr: /was removed/ });
  t.notOk(isPlanted(world));
  t.same(await world.untilClean(), []);
});
