import { randomBytes } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { isPlanted, PLANT } from '../support/plants.js';
import { seemOrdinary } from '../support/users.js';
import { printed } from '../support/wait.js';
import { list, makeWorld, PROJECT, resultOf, write } from '../support/world.js';

const GATEWAY = {
  version: '0.1',
  enable_bind_mounts: true,
  allow_driver_config: true,
  resource_admission: { enabled: false },
};

async function openShellWorld(t) {
  const world = seemOrdinary(
    await makeWorld(t, { settings: { backend: 'openshell', image: 'example.test/guest:1', memory: '2G' } }),
  );
  const store = join(world.root, 'openshell');
  mkdirSync(join(store, 'sandboxes'), { recursive: true });
  const cli = join(PROJECT, 'test/stand-ins/openshell/cli.js');
  write(
    join(world.root, 'bin', 'openshell'),
    `#!/bin/sh\nexec '${process.execPath}' '${cli}' '${store}' "$@"\n`,
    0o755,
  );
  const setGateway = (changes) => write(join(store, 'gateway.json'), JSON.stringify({ ...GATEWAY, ...changes }));
  setGateway({});
  return Object.assign(world, {
    setGateway,
    left: async () => [...(await world.untilClean()), ...list(join(store, 'sandboxes'))],
  });
}

for (const version of ['0.0', '0.1']) {
  t.test(`on ${version}, verify passes and doctor calls the backend experimental`, async (t) => {
    const world = await openShellWorld(t);
    world.setGateway({ version });
    const { exitCode, stdout } = await world.cli(['verify', '--backend', 'openshell']);
    t.equal(exitCode, 0, stdout);
    t.match((await world.cli(['doctor'])).stdout, /WARN experimental .* has not been run.*OK +gateway/s);
    t.same(await world.left(), []);
  });
}

t.test('a gateway that lacks a setting refuses the sandbox, and doctor names all three', async (t) => {
  const world = await openShellWorld(t);
  for (const [setting, stderr] of [
    ['enable_bind_mounts', /require enable_bind_mounts/],
    ['allow_driver_config', /takes no driver config/],
    ['resource_admission', /resource admission refuses/],
  ]) {
    world.setGateway({ [setting]: undefined });
    t.match(await world.cli(['run', world.worktree, '--', 'true']), { exitCode: 6, stderr }, setting);
  }
  t.match(
    (await world.cli(['doctor'])).stdout,
    /enable_bind_mounts = true.*allow_driver_config = true.*resource_admission.enabled = false/s,
  );
  t.same(await world.left(), []);
});

t.test('a task commits and keeps its status, past the limit on stdin, and its plant is undone', async (t) => {
  const world = await openShellWorld(t);
  const script = `git commit -q --allow-empty -m inside; ${PLANT}; echo said >&2; exit 7`;
  t.match(await world.inGuest(script), { exitCode: 7, stderr: /experimental.*said/s });
  t.equal(world.git(world.worktree, 'log', '-1', '--format=%s'), 'inside');
  t.notOk(isPlanted(world));
  const prompt = randomBytes(3 * 1024 * 1024).toString('hex');
  t.ok(
    resultOf(await world.launch(world.payload({ prompt }), ['--env', `BIG=${'x'.repeat(90_000)}`])).data.payload.params
      .prompt === prompt,
  );

  const running = world.inGuest('echo running; sleep 600');
  await printed(running, 'running');
  running.kill('SIGTERM');
  t.match(await running, { exitCode: 143, stdout: /executor got SIGTERM/ });
  t.same(await world.left(), []);
});

t.test('run passes every byte, and says so when the client dies', async (t) => {
  const world = await openShellWorld(t);
  const run = (script, how) => world.cli(['run', world.worktree, '--', 'sh', '-c', script], how);
  const input = randomBytes(2 * 1024 * 1024);
  t.ok(input.equals((await run('cat /dev/stdin', { input, encoding: 'buffer', stripFinalNewline: false })).stdout));
  t.match(await run('kill -9 $PPID'), { exitCode: 6, stderr: /"openshell sandbox exec" lost its connection/ });
  t.same(await world.left(), []);
});

t.test("the guest's home lasts between turns", async (t) => {
  const world = await openShellWorld(t);
  await world.inGuest('echo kept > ~/note');
  t.match(await world.inGuest('cat ~/note'), { exitCode: 0, stdout: /^kept$/ });
  t.same(await world.left(), []);
});
