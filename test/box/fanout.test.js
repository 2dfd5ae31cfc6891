import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { printed, until } from '../support/wait.js';
import { DRIVERS, KEY, list, write } from '../support/world.js';
import { environmentOf, makeBoxWorld, untilFile } from './support.js';

const labelsOf = (items) => items.map(({ label }) => label);

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: each box commits on its own branch, the queued one too`, async (t) => {
    const world = await makeBoxWorld(t, { backend });
    const script = 'git branch --show-current >mine && git add mine && git commit -qm mine';
    const flags = ['--count', '3', '--labels', 'a,b,c', '--max-active', '2', '--wait'];
    const result = await world.box(['fanout', world.repo, ...flags, '--', 'sh', '-c', script]);
    t.equal(result.exitCode, 0, result.stderr);
    t.match(result.stdout, /2 admitted, 1 queued.* c +queued .*limit of 2.* c +completed +0/s);
    t.match(result.stderr, /c: queued.*\[3\/3\] \w: completed/s);

    const { plan } = await world.json(['fanout', '--request-id', /^plan-\w+/.exec(result.stdout)[0]]);
    t.same([labelsOf(plan.admitted), plan.queued], [['a', 'b', 'c'], []]);
    for (const { branch, directory, state, stop_reason } of plan.admitted) {
      t.same([state, stop_reason], ['stopped', 'finished']);
      t.equal(world.git(world.repo, 'show', `${branch}:mine`), branch);
      t.equal(world.git(directory, 'status', '--porcelain'), '', 'the worktree is kept, and works');
    }
    t.equal(world.git(world.repo, 'status', '--porcelain', '--branch'), '## main');
    t.same(await world.untilClean(), []);
  });
}

t.test("branches carry their labels, and plans diff shows each box's work, committed or not", async (t) => {
  const world = await makeBoxWorld(t);
  const script =
    'echo "$AGOR_SANDBOX_LABEL" >new; test $AGOR_SANDBOX_INDEX = 0 || { git add new; git commit -qm new; }';
  const { stdout } = await world.box(['fanout', '--labels', 'plain,-a b..c', '--wait', '--', 'sh', '-c', script]);
  const [plan] = /^plan-\w+/.exec(stdout);
  const { boxes } = await world.json(['plans', 'diff', plan]);
  t.match(boxes, [
    { branch: /^plain-box-/, diff: '+plain' },
    { branch: /^a-b-c-box-/, diff: '+-a b..c' },
  ]);
  t.match((await world.box(['plans', 'diff', plan, '--stat'])).stdout, /==> plain .*new \| 1.*==> -a b.*new \| 1/s);
  t.equal(world.git((await world.view('plain')).directory, 'status', '--porcelain'), '?? new');
  await world.json(['plans', 'clean', plan, '--force']);
  t.equal(world.git(world.repo, 'branch', '--format=%(refname:short)'), 'feature\nmain');
  t.match((await world.box(['plans', 'diff', plan])).stdout, 'Its worktree is gone');
});

t.test('--wait shows progress while boxes run, and fails if one does', async (t) => {
  const world = await makeBoxWorld(t);
  write(join(world.worktree, 'unsaved'), '');
  const started = await world.box([
    'fanout',
    '--labels',
    'good,bad',
    '--json',
    '--',
    'sh',
    '-c',
    'until test -s code; do sleep 0.05; done; exit $(cat code)',
  ]);
  t.match(started.stderr, /without uncommitted changes/);
  const { id, admitted } = JSON.parse(started.stdout).plan;
  const waiting = world.box(['fanout', '--request-id', id, '--wait']);
  write(join(admitted[0].directory, 'code'), '0');
  await printed(waiting, '[1/2] good: completed', 'stderr');
  write(join(admitted[1].directory, 'code'), '5');
  t.match(await waiting, { exitCode: 1, stdout: /good +completed +0.*bad +failed +5/s, stderr: /1 of 2 did not/ });
});

t.test('however a box ends, the oldest queued one of any plan takes its slot', async (t) => {
  const world = await makeBoxWorld(t);
  const how = { env: { USAI_API_KEY: KEY, GITHUB_TOKEN: 'callers-token' } };
  const fanout = async (...flags) => (await world.json(['fanout', '--max-active', '1', ...flags], how)).plan;
  const first = await fanout('--labels', 'a,b');
  const second = await fanout('--labels', 'c', '--ttl', '1s');
  const third = await fanout('--labels', 'd,e,f');
  t.match(first, { admitted: [{ position: 0 }], queued: [{ position: 1, queue_reason: 'global_active_limit' }] });
  t.same(second.admitted, []);
  t.match(await world.sh('b', 'true'), { exitCode: 6, stderr: /is queued/ });

  await world.box(['stop', 'a']);
  await world.untilState('b', 'running');
  t.equal((await world.view('c')).state, 'queued');
  const { pid } = await world.view('b');
  t.notMatch(environmentOf(pid), new RegExp(`${KEY}|callers-token`));
  t.equal((await execa('grep', ['-rlF', KEY, world.stateDir], { reject: false })).exitCode, 1, 'no file has the key');
  t.match(await world.sh('b', 'test -n "$USAI_API_KEY"', how), { exitCode: 0, stderr: /^$/ });
  t.match(await world.sh('b', 'test -n "$USAI_API_KEY"'), { exitCode: 1, stderr: /gets no key/ });

  process.kill(pid, 'SIGKILL');
  await world.untilState('d', 'running');
  t.match(await world.view('b'), { state: 'lost', stop_reason: 'killed' });
  t.match(await world.view('c'), { state: 'stopped', stop_reason: 'ttl' });

  t.equal((await world.json(['stop', 'e'])).box.state, 'cancelled');
  const { plan } = await world.json(['plans', 'cancel', third.id]);
  t.match(plan.admitted, [{ label: 'd', state: 'stopped' }]);
  t.same([labelsOf(plan.dropped), plan.queued], [['e', 'f'], []]);
  const { plans } = await world.json(['plans', 'list']);
  t.same(
    plans.map(({ id }) => id),
    [third.id, second.id, first.id],
  );
  t.match(await world.box(['plans', 'cancel', 'nope']), { exitCode: 4, stderr: first.id });
  t.same(await world.untilClean(), []);
});

t.test('boxes whose queue was killed read lost, and --wait does not hang on them', async (t) => {
  const world = await makeBoxWorld(t);
  const { pid } = await world.create();
  const { plan } = await world.json(['fanout', '--count', '2', '--max-active', '1', '--', 'true']);
  t.not(plan.queued[0].pid, pid);
  process.kill(plan.queued[0].pid, 'SIGKILL');
  t.match(await world.box(['fanout', '--request-id', plan.id, '--wait']), { exitCode: 1, stdout: /lost.*lost/s });
});

t.test('a box that does not come up fails the fanout, and frees its slot', async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  world.acq.fault({ step: 'create', mode: 'fail-late', times: 1 });
  const result = await world.box(['fanout', '--labels', 'a,b', '--max-active', '1']);
  t.match(result, { exitCode: 6, stderr: /"acq create" failed/ });
  await world.untilState('b', 'running');
  t.same(world.acq.sandboxes(), [(await world.view('b')).sandbox]);
});

t.test("the host's checkout runs no filter that a live box has configured", async (t) => {
  const world = await makeBoxWorld(t);
  const { box_id: id } = await world.create();
  const mark = join(world.root, 'ran-on-host');
  const script = `echo '* filter=x' >.gitattributes && git add . && git commit -qm x && git config filter.x.smudge 'touch ${mark}; cat'`;
  const running = world.sh(id, `${script} && echo planted && ${untilFile('go')}`);
  await printed(running, 'planted');
  await until('the host has the commit', () => world.git(world.worktree, 'ls-files').includes('.gitattributes'));
  t.match(await world.box(['fanout', '--count', '1']), { exitCode: 0 });
  write(join(world.worktree, 'go'), '');
  await running;
  t.notOk(existsSync(mark));
});

t.test('a checkout that fails or is interrupted leaves no worktree, branch or plan', async (t) => {
  const world = await makeBoxWorld(t);
  write(join(world.repo, '.gitattributes'), 'README.md filter=once\n');
  world.git(world.repo, 'add', '.');
  world.git(world.repo, 'commit', '-qm', 'attributes');
  const settings = { smudge: `mkdir ${join(world.root, 'once')} && cat`, clean: 'cat', required: 'true' };
  for (const [key, value] of Object.entries(settings)) world.git(world.repo, 'config', `filter.once.${key}`, value);
  t.match(await world.box(['fanout', world.repo, '--count', '3']), { exitCode: 4, stderr: /worktree add" failed/ });

  const [begun, go] = [join(world.root, 'begun'), join(world.root, 'go')];
  world.git(world.repo, 'config', 'filter.once.smudge', `touch ${begun}; ${untilFile(go)}; cat`);
  const interrupted = world.box(['fanout', world.repo, '--count', '3']);
  await until('the checkout has begun', () => existsSync(begun));
  interrupted.kill('SIGINT');
  write(go, '');
  t.match(await interrupted, { exitCode: 130, stderr: /No box or worktree was made/ });
  t.equal(world.git(world.repo, 'branch', '--format=%(refname:short)'), 'feature\nmain');
  t.same([list(join(world.stateDir, 'worktrees')), list(world.records())], [[], []]);
});
