import { join } from 'node:path';
import { execa, execaSync } from 'execa';
import t from 'tap';
import { listEcho } from '../services/support.js';
import { installCommand, openTerminal } from '../support/terminal.js';
import { write } from '../support/world.js';
import { makeBoxWorld } from './support.js';

const world = await makeBoxWorld(t);
const dev = await world.create('--label', 'dev', '--allow', 'npm');

t.test('-e and -w hold for one command, and no record has the value', async (t) => {
  write(join(world.worktree, 'web', 'file'), '');
  const flags = ['-e', 'GIVEN=one-secret', '-ePASSED', '-w', 'web'];
  const script = 'echo "$GIVEN $PASSED $(ls)" | tr a-z A-Z';
  const how = { env: { PASSED: 'other-secret' } };
  const expected = 'ONE-SECRET OTHER-SECRET FILE';
  t.equal((await world.box(['exec', 'dev', ...flags, '--', 'sh', '-c', script], how)).stdout, expected);
  await world.start('dev', 'echo earlier');
  await world.box(['run', 'dev', ...flags, '--', 'sh', '-c', script], how);
  t.equal((await world.box(['runs', 'output', 'dev', '-f'])).stdout, expected, 'the latest run is the default');
  t.equal((await world.sh('dev', 'echo "[$GIVEN]"')).stdout, '[]');
  t.equal(execaSync('grep', ['-rlE', 'one-secret|other-secret', world.stateDir], { reject: false }).stdout, '');
});

t.test('nothing is dropped in silence', async (t) => {
  const warnings = async (verb, ...flags) => (await world.box([verb, 'dev', ...flags, '--', 'true'])).stderr;
  t.match(await warnings('exec', '--allow', 'pypi'), /--allow has no effect on a box that exists. Create a new box/);
  t.match(await warnings('run', '--mount', world.repo), /--mount has no effect/);
  t.equal(await warnings('exec', '--allow', 'npm', '--backend', 'local'), '');
  const { stderr } = await world.box([
    'create',
    'web',
    '--label',
    'two',
    '--image',
    'mine:1',
    '--services',
    listEcho(world),
  ]);
  for (const warning of [/--image has no effect/, /no --policy is set/]) t.match(stderr, warning);
});

t.test('slips get advice that fits', async (t) => {
  for (const [args, stderr] of [
    [['exec', 'dev', 'ls', '-la'], /Write: agor-sandbox box exec dev -- ls -la$/],
    [['exec', 'dev', 'node', '--version'], /exec dev -- node --version$/],
    [['list', '--zebra'], /unknown flag --zebra. See/],
    [['create', '--lable', 'x'], /Did you mean --label/],
    [['run', 'dev', '-it', '--', 'sh'], /does not take --interactive/],
    [['stop'], /needs a BOX/],
    [['stop', 'dev', '--all'], /either boxes or --all/],
  ]) {
    t.match(await world.box(args), { exitCode: 2, stderr }, args.join(' '));
  }
  const names = [...(await world.box(['--help'])).stdout.matchAll(/^ {2}([a-z]+( [a-z]+)?)[, ] /gm)].map(
    ([, name]) => name,
  );
  t.equal(names.length, 16);
  for (const name of names) {
    t.match(
      (await world.box([...name.split(' '), '-h'])).stdout,
      new RegExp(`^Usage: agor-sandbox box ${name}.*Examples:\\n  agor-sandbox box`, 's'),
    );
  }
});

t.test('bash, zsh and fish complete commands, flags and boxes', async (t) => {
  for (const [shell, load] of [
    ['bash --norc', 'eval "$(agor-sandbox completion bash)"'],
    ['zsh -f', 'autoload compinit; compinit -uD; eval "$(agor-sandbox completion zsh)"'],
  ]) {
    const { enter, type, expect } = await openTerminal(t, world, shell);
    await enter(`${load}; echo load$?ed`, /load0ed/);
    for (const [keys, shown] of [
      ['agor-sandbox box ex', /ec /],
      ['de', /v /],
      ['--workd', /ir /],
    ]) {
      type(`${keys}\t`);
      await expect(shown);
    }
    t.ok(await enter('web -- ls', /\nfile\n/), shell);
  }
  installCommand(world);
  const script =
    'agor-sandbox completion fish | source; complete -C "agor-sandbox box stop d"; complete -C "agor-sandbox box plans cl"';
  t.equal((await execa('fish', ['-c', script], { env: { ...world.env, NODE_OPTIONS: '' } })).stdout, 'dev\nclean');
  t.match(await world.cli(['completion', 'csh']), { exitCode: 2, stderr: /bash, zsh or fish/ });
});

t.test('ls, -q, rm and --all work as in docker', async (t) => {
  const third = await world.create();
  const live = async () => (await world.box(['ls', '-q'])).stdout.split('\n').filter(Boolean);
  t.equal((await live()).length, 3);
  t.match(await world.box(['rm', 'two', 'nowhere', third.box_id]), {
    exitCode: 4,
    stdout: /stopped\n.*stopped/,
    stderr: /no box "nowhere"/,
  });
  t.same(await live(), [dev.box_id]);
  t.match((await world.json(['stop', '--all'])).boxes, [{ label: 'dev', state: 'stopped' }]);
  t.same([await live(), await world.untilClean()], [[], []]);
});
