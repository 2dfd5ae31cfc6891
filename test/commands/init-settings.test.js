import { statSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { doctorChecks } from '../support/doctor.js';
import { openTerminal } from '../support/terminal.js';
import { BIN, makeQuickWorld, read, write } from '../support/world.js';

async function makeInitWorld(t, template) {
  const world = await makeQuickWorld(t);
  const execution = template && { executor_command_template: template };
  const config = write(
    join(world.dataHome, 'config.yaml'),
    JSON.stringify({ daemon: { port: world.daemon.port }, execution }),
  );
  const file = join(world.home, '.config/agor-sandbox/config.yaml');
  return Object.assign(world, { file, execution: () => parse(read(config)).execution });
}

t.test("--write moves a template's settings into the file, beside what is there", async (t) => {
  const old = `exec env AGOR_SANDBOX_PREFIX=007 TZ=UTC ${process.execPath} ${BIN} --allow npm -e ID={task_id} --no-checkpoints {session_id}`;
  const world = await makeInitWorld(t, old);
  write(
    world.file,
    `# mine\r\n${read(world.file).replaceAll('\n', '\r\n')}repos:\r\n  acme/app:\r\n    allow: go # why\r\n`,
  );
  const before = read(world.file);
  t.equal((await world.cli(['init', '--write', '--ask', '*'])).exitCode, 0);
  t.equal(world.execution().executor_command_template, `exec env TZ=UTC ${process.execPath} ${BIN} -e 'ID={task_id}'`);
  t.ok(read(world.file).startsWith(before));
  t.has(parse(read(world.file), { schema: 'failsafe' }), {
    prefix: '007',
    allow: ['npm'],
    ask: ['*'],
    checkpoints: 'false',
    prewarm: '10m',
  });
  t.match((await world.plan()).name, /^007/, 'a launch with no flag has them');
  const written = read(world.file);
  t.notMatch((await world.cli(['init', '--write'])).stderr, /wrote/);
  t.equal(read(world.file), written);
});

t.test('a new file is private, and says what each setting is', async (t) => {
  const world = await makeInitWorld(t);
  await world.cli(['init', '--write', '--executor', world.executor], { env: { HOME: join(world.root, 'new') } });
  const file = join(world.root, 'new/.config/agor-sandbox/config.yaml');
  t.match(read(file), /^# The settings.*\n# .*\n\n# .*\nbackend: local\n\n# .*\nexecutor: .*\n\n# .*\nprewarm: 10m\n$/);
  t.equal(statSync(file).mode & 0o777, 0o600);
});

function addNeeds(world) {
  write(join(world.repo, 'web/pnpm-lock.yaml'), '');
  write(join(world.worktree, 'go.sum'), '');
  world.git(world.repo, 'remote', 'add', 'origin', 'https://git.example.test/acme/app.git');
}

t.test('with no terminal it only suggests what the repositories need, and says who needs a key', async (t) => {
  const world = await makeInitWorld(t);
  addNeeds(world);
  const { stderr } = await world.cli(['init', '--write', '--allow', 'go']);
  t.match(stderr, /pnpm-lock.yaml.*init --write --allow go --allow origin --allow npm --ask '\*'\n/s);
  t.match(stderr, /Each person who sends prompts.*User Settings.*claude setup-token/);
  t.strictSame(parse(read(world.file)).allow, ['go']);
});

t.test('on a terminal it asks, writes, and restarts the daemon', async (t) => {
  const world = await makeInitWorld(t);
  addNeeds(world);
  write(join(world.dataHome, 'daemon.pid'), `${process.pid}`);
  write(join(world.root, 'bin/agor'), `#!/bin/sh\necho "$@" >${world.root}/called`, 0o755);
  const terminal = await openTerminal(t, world);
  await terminal.enter('agor-sandbox init', /"allow: origin".*\[Y\/n\]/);
  await terminal.enter('', /"allow: npm".*\[Y\/n\]/);
  await terminal.enter('n', /"allow: go".*\[Y\/n\]/);
  await terminal.enter('Yes ', /"ask: \*".*\[Y\/n\]/);
  await terminal.enter('y', /write .*\[Y\/n\]/);
  t.equal(world.execution(), undefined);
  await terminal.enter('', /restart .*\[Y\/n\]/);
  await terminal.enter('', /next prompt runs in a sandbox/);
  const { allow, ask } = parse(read(world.file));
  t.strictSame([allow, ask], [['origin', 'go'], ['*']]);
  t.equal(read(join(world.root, 'called')), 'daemon restart\n');
});

t.test('--environments turns them on again, and gives the lines for .agor.yml', async (t) => {
  const world = await makeInitWorld(t);
  const check = async () => (await doctorChecks(world, 'environments'))[0];
  await world.cli(['init', '--write']);
  t.equal(world.execution().managed_envs_minimum_role, 'none');
  t.match(await check(), { status: 'warn', fix: /--environments/ });
  t.match(
    (await world.cli(['init', '--write', '--environments'])).stderr,
    /\.agor\.yml:\nenvironment:\n {2}start: agor-sandbox app start/,
  );
  await world.cli(['init', '--write']);
  t.equal(world.execution().managed_envs_minimum_role, undefined);
  t.match(await check(), { status: 'warn', observed: /on the host/ });
});

t.test('doctor marks no loss as OK, and notices a program that has moved', async (t) => {
  const world = await makeInitWorld(t);
  await world.cli(['init', '--write']);
  const { checks } = JSON.parse((await world.cli(['doctor', '--json'])).stdout);
  const losses = checks.filter(({ name }) => ['environments', 'terminals', 'opencode', 'logins'].includes(name));
  t.strictSame(
    losses.map(({ status }) => status),
    ['warn', 'warn', 'warn', 'warn'],
  );
  const copy = write(join(world.root, 'old/agor-sandbox.cjs'), '');
  for (const [program, expected] of [
    [`${process.execPath} ${copy}`, { status: 'warn', observed: /another copy/ }],
    [`${process.execPath} /gone/agor-sandbox.cjs`, { status: 'fail', observed: /does not exist/ }],
    ['agor-sandbox', { status: 'fail', observed: /does not exist/ }],
  ]) {
    const other = await makeInitWorld(t, `exec ${program}`);
    t.match((await doctorChecks(other, 'template'))[0], expected, program);
  }
});
