import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { write } from '../support/world.js';
import { makeBoxWorld, untilFile } from './support.js';

t.test('each variant knows itself, starts from --base after --setup, and is reported under its label', async (t) => {
  const world = await makeBoxWorld(t);
  world.git(world.worktree, 'commit', '-q', '--allow-empty', '-m', 'second');
  const script = `echo "$AGOR_SANDBOX_INDEX $AGOR_SANDBOX_LABEL $(cat ~/ready) $(git log -1 --format=%s)"
    test $AGOR_SANDBOX_LABEL = red || { seq 100 130; printf '\\033]0;title\\a'; exit 3; }`;
  const flags = ['--labels', 'red,blue', '--base', 'main', '--setup', 'echo yes | tee ~/ready', '--wait', '--json'];
  const { exitCode, stdout, stderr } = await world.box(['fanout', ...flags, '--', 'sh', '-c', script]);
  t.equal(exitCode, 1);
  t.match(stderr, /==> blue <==\n122\n.*130\n\\x1b/s, "the end of a failure's output, as text");
  t.notMatch(stderr, '==> red');
  const { id } = JSON.parse(stdout).plan;
  const output = (await world.box(['plans', 'output', id])).stdout;
  t.match(
    output,
    /^==> red \(completed\) <==\nyes\n0 red yes first\n\n==> blue \(failed, exit 3\) <==\nyes\n1 blue yes first\n/,
  );
  t.match((await world.json(['plans', 'output', id])).boxes[0], {
    label: 'red',
    runs: [{ output: 'yes\n' }, { exit_status: 0 }],
  });

  const broken = await world.box([
    'fanout',
    '--count',
    '1',
    '--setup',
    'echo no network; exit 4',
    '--',
    'touch',
    'ran',
  ]);
  t.match(broken, { exitCode: 6, stderr: /--setup exited with code 4: no network/ });
  t.match(await world.box(['fanout', '--count', '1', '--base', 'nowhere']), {
    exitCode: 4,
    stderr: /--base nowhere is no commit/,
  });
});

t.test('plans clean drops no work unless it is forced', async (t) => {
  const world = await makeBoxWorld(t);
  const script = `${untilFile('go')}; rm go; case $AGOR_SANDBOX_LABEL in
    edited) touch new;; committed) git commit -q --allow-empty -m one;;
    detached) git switch -q --detach; git commit -q --allow-empty -m two;; esac`;
  const { plan } = await world.json(['fanout', '--labels', 'idle,edited,committed,detached', '--', 'sh', '-c', script]);
  const clean = (...flags) => world.box(['plans', 'clean', plan.id, ...flags]);
  const branches = () => world.git(world.repo, 'branch', '--list', '*-box-*').split('\n').filter(Boolean).length;
  const [, edited, committed] = plan.admitted;
  t.match(await clean('--force'), { exitCode: 5, stderr: /still at work/ });
  for (const { directory } of plan.admitted) write(join(directory, 'go'), '');
  await world.box(['fanout', '--request-id', plan.id, '--wait']);

  const refusal = await clean();
  t.match(refusal, {
    exitCode: 5,
    stderr: /edited .* uncommitted changes; committed .* 1 unmerged commit; detached .* 1 unmerged/,
  });
  t.notMatch(refusal.stderr, 'idle');
  t.same([branches(), existsSync(join(edited.directory, 'new'))], [4, true]);
  world.git(world.worktree, 'merge', '-q', committed.branch);
  t.notMatch((await clean()).stderr, ' committed (');

  t.match(await clean('--force'), { exitCode: 0, stdout: /Removed committed: committed-box-\w+ \(was \w{12}\)/ });
  t.same([branches(), plan.admitted.filter(({ directory }) => existsSync(directory))], [0, []]);
  t.equal(world.git(world.worktree, 'log', '-1', '--format=%s'), 'one');
  t.match(await clean(), { exitCode: 0, stdout: /Nothing was left/ });
});
