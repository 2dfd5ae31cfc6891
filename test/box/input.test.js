import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { KEY, read, write } from '../support/world.js';
import { makeBoxWorld } from './support.js';

t.test('bad input is refused before anything is made', async (t) => {
  const world = await makeBoxWorld(t);
  const plain = join(write(join(world.root, 'plain', 'file'), ''), '..');
  const unborn = join(write(join(world.root, 'unborn', 'file'), ''), '..');
  world.git(unborn, 'init', '-q');
  const cases = [
    [[], 2, /needs a command.*create, list/],
    [['lst'], 2, /"box lst" is not a command/],
    [['runs', 'show'], 2, /Choose from: runs list, runs view/],
    [['view'], 2, /needs a BOX/],
    [['runs', 'view'], 2, /needs a BOX/],
    [['exec', 'a', 'ls'], 2, /a command goes after "--"/],
    [['run', 'a', '--'], 2, /needs a command/],
    [['create', '--', 'ls'], 2, /takes no command/],
    [['create', ''], 2, /empty DIR/],
    [['list', '--ttl', '1h'], 2, /does not take --ttl/],
    [['create', '--labels', 'a'], 2, /does not take --labels/],
    [['create', '--ttl', 'soon'], 2, /--ttl must be a duration/],
    [['create', '--ttl', '0'], 2, /above zero/],
    [['create', '--max-active', '0'], 2, /whole number from 1/],
    [['create', '--label', 'x'.repeat(257)], 2, /1 to 256 characters/],
    [['create', '--label', 'box-0123456789abc'], 2, /taken for an id/],
    [['create', 'missing'], 4, /missing is not a folder/],
    [['create', world.home], 5, /would expose your home folder/],
    [['fanout', '--count', '1', '--mount', world.home], 5, /would expose your home folder/],
    [['create', '--backend', 'msb'], 3, /acq was not found/],
    [['fanout'], 2, /needs a count/],
    [['fanout', '--count', '101'], 2, /from 1 to 100/],
    [['fanout', '--count', '1.5'], 2, /whole number/],
    [['fanout', '--count', '3', '--labels', 'a,b'], 2, /--labels has 2/],
    [['fanout', '--labels', 'a, a'], 2, /"a" twice/],
    [['fanout', '--labels', 'a,,b'], 2, /a label must have/],
    [['fanout', '--count', '1', '--wait'], 2, /--wait needs a fanout with a command/],
    [['fanout', '--request-id', 'x', '--', 'ls'], 2, /cannot change it/],
    [['fanout', '--request-id', '../x'], 4, /no plan "..\/x".*none/],
    [['fanout', plain, '--count', '1'], 4, /has no .git/],
    [['fanout', unborn, '--count', '1'], 4, /no commit to start from/],
    [['runs', 'output', 'a', 'b', '--offset=-1'], 2, /--offset must be/],
    [['stop', '../leases/x'], 4, /there is no box/],
    [['_keep'], 2, /only for agor-sandbox itself/],
  ];
  for (const [args, exitCode, stderr] of cases) {
    t.match(await world.box(args), { exitCode, stderr, stdout: /^$/ }, args.join(' ').slice(0, 60));
  }
  t.notOk(existsSync(world.stateDir));
  t.equal(world.git(world.repo, 'branch', '--format=%(refname:short)'), 'feature\nmain');
});

t.test('a label stays text, and any folder will do', async (t) => {
  const world = await makeBoxWorld(t);
  const folder = join(write(join(world.root, 'my files [é]', 'in'), 'plain'), '..');
  const label = '../$(touch x) "José"\n\u001b[2J'.padEnd(200, '語');
  const { box_id: id } = await world.create(folder, '--label', label);
  t.equal((await world.view(label)).label, label);
  await world.sh(label, 'cp in out');
  t.equal(read(join(folder, 'out')), 'plain');
  const { stdout } = await world.box(['list']);
  t.equal(stdout.split('\n').length, 2, 'a table keeps it on one line');
  t.match(stdout, '"José"\\n\\u001b[2J語');
  t.match(await world.box(['create', '--label', label]), { exitCode: 5, stderr: `box stop ${id}` });
  t.match(await world.box(['view', 'other']), { exitCode: 4, stderr: `Boxes that exist: ${id} (../$(touch x)` });
});

t.test('a dry run prints the plan or refuses, and changes nothing', async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  const dry = { env: { AGOR_SANDBOX_DRY_RUN: '1' } };
  const { stdout } = await world.box(['create', '--dry-run']);
  t.same(
    stdout.split('\n').filter((line) => !line.startsWith('[dry-run] ')),
    [],
  );
  t.match(stdout, `acq create shell ${world.worktree} `);
  t.notMatch(stdout, KEY);
  const { boxes } = await world.json(['fanout', '--count', '3', '--max-active', '2', '--', 'make', 'a b'], dry);
  t.same(
    boxes.map(({ admission }) => admission),
    ['start', 'start', 'queue'],
  );
  t.match(boxes[0].commands.map((argv) => argv.join('|')).join('\n'), /worktree\|add.*\|create\|.*\|--\|make\|a b/s);
  t.same([existsSync(world.stateDir), world.acq.created()], [false, []]);
  t.equal(world.git(world.repo, 'worktree', 'list').split('\n').length, 2);

  const { box_id: id } = await world.create();
  for (const args of [
    ['stop', id],
    ['exec', id, '--', 'touch', 'x'],
    ['run', id, '--', 'touch', 'x'],
  ]) {
    t.match(await world.box(args, dry), { exitCode: 2, stderr: /has no dry run/ });
  }
  t.equal((await world.json(['view', id], dry)).box.state, 'running');
  t.notOk(existsSync(join(world.worktree, 'x')));
});
