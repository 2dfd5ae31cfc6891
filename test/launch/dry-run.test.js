import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { BACKENDS, KEY, makeWorld } from '../support/world.js';

for (const backend of BACKENDS) {
  t.test(`${backend}: a dry run shows the plan, holds no secret and writes nothing`, async (t) => {
    const world = await makeWorld(t, { backend });
    const payload = world.payload({}, { env: { GITHUB_TOKEN: 'users-own-token' } });
    const plan = await world.plan(payload);
    t.match(plan, { name: /^agor-[a-z0-9]{12}-[a-f0-9]{10}$/, backend, where: 'sandbox' });
    const writable = plan.mounts.filter(({ readOnly }) => !readOnly).map(({ path, source = path }) => source);
    t.strictSame(
      writable.filter((path) => !path.startsWith(world.stateDir)),
      [world.worktree],
    );
    t.ok(plan.mounts.some(({ path, source = path, readOnly }) => readOnly && source.startsWith(world.gitDir)));
    const { port } = world.daemon;
    const rules = {
      local: [`127.0.0.1:${port}`, `[::1]:${port}`],
      msb: [`host:${port}`],
      sbx: [`localhost:${port}`, `host.docker.internal:${port}`],
    };
    const toDaemon = ({ allow }) => allow.filter((entry) => entry.endsWith(`:${port}`));
    t.same(toDaemon(plan), backend === 'local' ? rules.local : [], 'a VM has only the gate');
    t.same(toDaemon(await world.plan(payload, ['--daemon-access', 'open'])), rules[backend]);

    const text = await world.launch(payload, [], { env: { AGOR_SANDBOX_DRY_RUN: '1' } });
    t.same(
      text.stdout.split('\n').filter((line) => !line.startsWith('[dry-run] ')),
      [],
    );
    t.notMatch(text.stdout + JSON.stringify(plan), new RegExp(`${KEY}|users-own-token|${payload.sessionToken}`));
    t.notOk(existsSync(world.stateDir));
    t.same([world.acq?.calls() ?? [], world.daemon.requests], [[], []]);
  });
}

t.test('a shell reads the text form back as the same words', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const cwd = world.addWorktree('odd', join(world.dataHome, 'worktrees', `it's $(id) "x" *`));
  const { stdout } = await world.launch(world.payload({ cwd }), ['--dry-run']);
  const create = stdout
    .split('\n')
    .find((line) => line.includes(' create '))
    .replace('[dry-run] ', '');
  t.equal((await execa('sh', ['-c', `set -- ${create}; printf %s "$4"`])).stdout, cwd);
});

t.test('--allow origin with no origin is pointed out, for a task and for a box', async (t) => {
  const world = await makeWorld(t, { settings: { allow: 'origin' } });
  const warnings = async () => [
    (await world.launch(world.payload(), ['--dry-run'])).stderr,
    (await world.cli(['box', 'create', world.worktree, '--dry-run'])).stderr,
  ];
  for (const said of await warnings()) t.match(said, '--allow origin opens nothing here');
  world.git(world.repo, 'remote', 'add', 'origin', 'https://git.example.test/acme/app.git');
  for (const said of await warnings()) t.notMatch(said, 'opens nothing');
});

t.test('with nothing installed it warns, and assumes msb', async (t) => {
  const world = await makeWorld(t);
  const result = await world.launch(world.payload(), ['--dry-run', '--config', '/dev/null']);
  t.match(result, { exitCode: 0, stdout: /acq create shell .*agor-executor --stdin.*acq rm /s });
  t.match(result.stderr, /acq was not found.*executor was not found.*assuming the msb backend/s);
});
