import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { usualOrFull } from '../support/breadth.js';
import { processesMentioning } from '../support/wait.js';
import { makeQuickWorld, read, write } from '../support/world.js';

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: --env and --env-file reach the agent, and no record or plan`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const lines = [
      '\uFEFF# a comment',
      'export A="one',
      'two"',
      "B='$HOME' # kept as it is",
      'C=file',
      'FROM_HOST',
      '',
    ];
    const file = write(join(world.home, 'app.env'), lines.join('\r\n'));
    const args = ['--env-file', file, '--env', 'C=a=b, c', '--env', 'API_TOKEN', '--env', 'NODE_OPTIONS=--title=mine'];
    const script = `printf '%s|' "$A" "$B" "$C" "$FROM_HOST" "$API_TOKEN" "$SAVED"; node -p process.title`;
    const payload = world.payload({ script }, { env: { C: 'daemon', SAVED: 'user', AGOR_USER_ENV_KEYS: 'SAVED' } });
    const env = { FROM_HOST: 'host', API_TOKEN: 'a-private-value' };
    const { stdout } = await world.launch(payload, [...args, '--env', 'SAVED=operator'], { env });
    t.equal(stdout, 'one\ntwo|$HOME|a=b, c|host|a-private-value|user|mine');
    t.notMatch(JSON.stringify(await world.plan(payload, args, { env })), /a-private-value|a=b/);
    t.notMatch((await world.cli(['logs'])).stdout, 'a-private-value');
  });
}

t.test('bad values get the cause and the fix, and create nothing', async (t) => {
  const world = await makeQuickWorld(t);
  const inWorktree = write(join(world.worktree, '.env'), 'A=1\n');
  write(join(world.home, '.ssh/id_ed25519'), 'private');
  write(join(world.home, '.npmrc'), '//registry.example.test/:_authToken=secret\n');
  write(join(world.home, '.config/gh/hosts.yml'), 'token');
  for (const [args, exitCode, stderr] of [
    [['--env', '1A=hunter2'], 2, /must be NAME or NAME=VALUE.*"1A=…"/],
    [['--env', 'HOME=/x'], 2, /HOME cannot be set/],
    [['--env-file', 'none'], 2, /does not exist/],
    [['--env-file', '/dev/zero'], 2, /larger than the limit/],
    [['--env-file', write(join(world.home, 'bad'), 'A=1\nnot a setting\n')], 2, /line 2 of the env file/],
    [['--env-file', inWorktree], 5, /would expose an env file/],
    [['--home', '/etc/hosts'], 2, /not in your home folder.*--mount/],
    [['--home', 'nothing'], 2, /does not exist/],
    [['--home', '~/.agor'], 5, /would expose Agor's/],
    ...['.ssh/id_ed25519', '.npmrc', '.config'].map((path) => [['--home', path], 5, /would expose the credentials/]),
    [['--toolchain', 'cobol'], 2, /one of node, python/],
    [['--publish', '70000'], 2, /HOST_PORT:PORT/],
    [['--publish', `${world.daemon.port}`], 2, /reaches a server of the host/],
    [['--hide', '../x'], 2, /inside the workspace/],
  ]) {
    t.match(await world.tryGuest('echo ran', {}, args), { exitCode, stderr, stdout: /^$/ }, args.join(' '));
  }
  t.same(world.leftovers(), []);
  t.match(await world.inGuest('true', {}, ['--env', 'UNSET']), { exitCode: 0, stderr: /UNSET is not set here/ });
});

t.test("a box has its caller's variables, which are in no process's arguments", async (t) => {
  const world = await makeBoxWorld(t);
  write(join(world.worktree, '.env'), 'A=file\n');
  const args = ['create', '--env', 'B=a-private-value', '--env', 'C', '--env-file', '.env'];
  const { box } = await world.json(args, { env: { C: 'caller' } });
  t.equal((await world.sh(box.box_id, 'echo $A $B $C')).stdout, 'file a-private-value caller');
  t.same(processesMentioning('a-private-value'), []);
  t.notMatch(read(world.records('live', `${box.box_id}.json`)), 'a-private-value');
});

t.test("a repository's settings add to the general ones, and a dry run says where each came from", async (t) => {
  const repos = {
    'acme/*': { allow: ['a.example.test'], env: { STAGE: 'dev' }, 'create-timeout': '1m' },
    'acme/app': { allow: 'b.example.test' },
    'other/*': { allow: ['c.example.test'] },
  };
  const world = await makeQuickWorld(t, {
    settings: { allow: ['general.example.test'], 'create-timeout': '2m', repos },
  });
  write(join(world.worktree, '.config/agor-sandbox/config.yaml'), 'allow: planted.example.test\n');
  const hostsOf = ({ allow }) => allow.filter((entry) => entry.endsWith('.test')).map((entry) => entry.split('.')[0]);
  const plan = await world.plan();
  t.same(hostsOf(plan), ['general', 'a', 'b']);
  t.same(
    plan.settings.filter(({ from }) => from.startsWith('repos')).map((each) => Object.values(each).join(' ')),
    [
      'allow a.example.test repos: acme/*',
      'allow b.example.test repos: acme/app',
      'create-timeout 1m repos: acme/*',
      'env STAGE=… repos: acme/*',
    ],
  );
  t.same(hostsOf(await world.plan(undefined, ['--allow', 'flag.example.test'])), ['flag', 'a', 'b']);
  const cwd = world.makeRepo(join(world.dataHome, 'worktrees/other/lib/main'));
  t.same(hostsOf(await world.plan(world.payload({ cwd }))), ['general', 'c']);
  t.equal((await world.inGuest('echo $STAGE')).stdout, 'dev');
  t.match(
    (await world.launch(world.payload(), ['--dry-run'])).stdout,
    '# setting allow b.example.test, from repos: acme/app',
  );
  for (const [bad, stderr] of [
    [{ 'x/y': { alow: 'a' } }, /unknown key "alow" in "repos: x\/y".*"allow"/],
    [{ 'x/y': { 'state-dir': '/x' } }, /cannot differ between repositories/],
    [{ 'x/y': { publish: 'web' } }, /"publish" in "repos: x\/y"/],
    [{ 'x/[': {} }, /stray \[ in its pattern/],
    [['x/y'], /must map each slug/],
  ]) {
    world.configure({ repos: bad });
    t.match(await world.tryGuest('true'), { exitCode: 2, stderr });
  }
});
