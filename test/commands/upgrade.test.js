import { mkdirSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { startUsai } from '../stand-ins/usai.js';
import { doctorChecks } from '../support/doctor.js';
import { KEY, makeWorld, read, write } from '../support/world.js';

const check = async (world, name, env) => (await doctorChecks(world, name, [], { env }))[0];

function installAgor(world, version) {
  const root = join(world.root, version, 'lib/node_modules/agor-live');
  write(join(root, 'package.json'), JSON.stringify({ name: 'agor-live', version }));
  write(join(root, 'dist/executor/cli.js'), read(world.executor));
  mkdirSync(join(world.root, version, 'bin'));
  symlinkSync(write(join(root, 'bin/agor.js'), '', 0o755), join(world.root, version, 'bin/agor'));
  return { root, env: { PATH: `${join(world.root, version, 'bin')}:${world.env.PATH}` } };
}

t.test('doctor asks whether the key works, and warns before its seventh day', async (t) => {
  const world = await makeWorld(t);
  await startUsai(t, world, KEY);
  const accepted = () => check(world, 'key accepted');
  t.match(await accepted(), { status: 'ok' });
  const saved = new Date(Date.now() - 6.1 * 86_400_000);
  utimesSync(world.keyFile, saved, saved);
  t.match(await accepted(), { status: 'warn', observed: /saved 6 days ago/ });
  write(world.keyFile, 'expired');
  t.match(await accepted(), { status: 'fail', observed: /refuses the key/, fix: world.keyFile });
});

t.test('an upgraded Agor is noticed and followed, and so is a daemon that was not restarted', async (t) => {
  const world = await makeWorld(t, { settings: { executor: undefined } });
  write(join(world.dataHome, 'config.yaml'), `daemon:\n  port: ${world.daemon.port}\n`);
  const [old, next] = ['0.21.0', '0.22.0'].map((version) => installAgor(world, version));
  world.daemon.rows['/health'].version = '0.21.0';
  utimesSync(write(join(world.dataHome, 'daemon.pid'), `${process.pid}`), 1, 1);
  await world.cli(['init', '--write'], old);
  t.match(await check(world, 'daemon', old.env), { status: 'warn', observed: /has changed since it started/ });
  t.match(await check(world, 'upgrade', next.env), { status: 'fail', observed: /Agor 0.22.0 is at/ });
  t.match((await world.cli(['init', '--write'], next)).stderr, /settings follow it/);
  t.match(read(join(world.home, '.config/agor-sandbox/config.yaml')), `executor: ${next.root}\n`);
  t.match(await check(world, 'daemon', next.env), {
    observed: /it is Agor 0.21.0, and 0.22.0 is installed/,
    fix: /restart/,
  });
});

t.test('init says what a flag drops of a list', async (t) => {
  const world = await makeWorld(t);
  await world.cli(['init', '--write', '--allow', 'npm,a.example.test']);
  t.match(
    (await world.cli(['init', '--allow', 'npm,pypi'])).stderr,
    /--allow replaces.*also give: --allow a.example.test\n?/,
  );
});

t.test('init --undo puts the config back, keeps later edits, and gives the conversations back', async (t) => {
  const world = await makeWorld(t);
  const original = '# mine\r\nexecution:\r\n    allow_web_terminal:   true\r\n';
  const config = write(join(world.dataHome, 'config.yaml'), original);
  for (const host of ['npm', 'pypi']) await world.cli(['init', '--write', '--allow', host]);
  const project = world.worktree.replace(/\W/g, '-');
  const onHost = (name) => join(world.home, '.claude/projects', name);
  write(onHost(`${project}/older.jsonl`), 'one\n');
  write(onHost(`${project}/went-on.jsonl`), 'one\nhost\n');
  const script = `cd $CLAUDE_CONFIG_DIR; mkdir -p projects/${project} projects/other; cd projects
    for name in ${project}/older ${project}/new ${project}/went-on other/planted; do printf 'one\\nsandbox\\n' > ./$name.jsonl; done`;
  await world.inGuest(script.replace('mkdir -p', 'mkdir -p --'));
  t.match(await world.cli(['init', '--undo']), { exitCode: 0, stderr: /gave back 2 conversation files/ });
  t.equal(read(config), original);
  t.same(
    ['older', 'new', 'went-on'].map((name) => read(onHost(`${project}/${name}.jsonl`))),
    ['one\nsandbox\n', 'one\nsandbox\n', 'one\nhost\n'],
  );

  await world.cli(['init', '--write']);
  write(config, `${read(config)}ui:\r\n  port: 1\r\n`);
  await world.cli(['init', '--undo']);
  t.equal(read(config), '# mine\r\nexecution:\r\n  allow_web_terminal: true\r\nui:\r\n  port: 1\r\n');
  t.match(await world.cli(['init', '--undo']), { exitCode: 0, stderr: /does not run agor-sandbox/ });
});
