import { existsSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { isRoot, useSmallDisk } from '../support/users.js';
import { until, watchdogsMentioning } from '../support/wait.js';
import { list, read, write } from '../support/world.js';
import { makeTurnWorld, UNCOMMITTED } from './support.js';

t.test('the conversation hears of destroyed work, with a line that brings it back', async (t) => {
  const world = await makeTurnWorld(t);
  world.sh(UNCOMMITTED);
  const before = world.state();
  await world.turn('git reset -q --hard; git clean -qfdx');
  const [told, ...more] = world.daemon.told();
  t.match(told, 'destroyed work that was in no commit: .env, README.md, notes/new, staged.');
  t.strictSame(more, []);
  await world.cli(/`agor-sandbox (.*)`/.exec(told)[1].split(' '));
  t.strictSame(world.state(), before);
});

t.test('a run says so on stderr, also of a file that was written over', async (t) => {
  const world = await makeTurnWorld(t, 'plain');
  world.sh('echo SECRET=1 > .env');
  t.match((await world.turn('echo SECRET= > .env')).stderr, /in no commit: \.env\..*agor-sandbox undo \w{8}/);
});

for (const [what, script] of Object.entries({
  'goes on with it': 'echo agent | tee -a README.md .env >> notes/new; git rm -q tracked',
  'commits it and then deletes it': 'git add -A; git commit -qm all; git rm -qr notes staged; git commit -qm gone',
  'commits it to another branch': 'git switch -qc other; git add -A; git commit -qm all; git switch -q -',
  'stashes it': 'git stash -qu',
  'moves it': 'mv notes moved; mv staged renamed; echo x >> renamed',
})) {
  t.test(`a turn that ${what} draws no notice about uncommitted work`, async (t) => {
    const world = await makeTurnWorld(t);
    world.sh(UNCOMMITTED);
    await world.turn(script);
    t.ok((await world.turns())[0].files > 0);
    t.strictSame(world.daemon.told(), []);
  });
}

for (const signal of ['SIGTERM', 'SIGKILL']) {
  t.test(`a turn whose launcher got ${signal} is told of in the next, and can be undone`, async (t) => {
    const world = await makeTurnWorld(t);
    world.sh(UNCOMMITTED);
    const before = world.state();
    const { running } = await world.liveTurn('git commit -qm agent; git clean -qfdx');
    running.kill(signal);
    t.strictSame(await world.untilClean(), []);
    const [{ id, ...turn }] = await world.turns();
    t.has(turn, { live: false, files: 2, commits: 1 });
    await world.turn('true');
    t.match(world.daemon.told().join(), `agor-sandbox undo ${id}`);
    await world.here('undo', id);
    t.strictSame(world.state(), before);
  });
}

t.test('a turn whose launcher and watchdog were both killed can be undone', async (t) => {
  const world = await makeTurnWorld(t);
  world.sh(UNCOMMITTED);
  const before = world.state();
  const { running } = await world.liveTurn('git reset -q --hard; git clean -qfdx');
  for (const { pid } of watchdogsMentioning(world.root)) process.kill(pid, 'SIGKILL');
  running.kill('SIGKILL');
  await running;
  t.equal((await world.here('undo')).exitCode, 0);
  t.strictSame(world.state(), before);
});

t.test('with two sessions in one worktree, undo waits for both and says what it includes', async (t) => {
  const world = await makeTurnWorld(t);
  const before = world.state();
  const first = await world.liveTurn('echo 1 > one');
  const second = await world.liveTurn('echo 2 > two');
  await first.finish();
  const [one, two] = await world.turns();
  t.strictSame([one.live, two.live], [false, true]);
  t.match(await world.here('undo', one.id), { exitCode: 5, stderr: 'is still at work' });
  t.match((await world.here('diff', '--stat')).stdout, /^ two \|/);
  await second.finish();
  t.match(await world.here('undo', one.id), { exitCode: 0, stderr: `done meanwhile by turn ${two.id}` });
  t.strictSame(world.state(), before);
});

t.test("a checkpoint runs nothing of a nested repository's, and follows no changed .git pointer", async (t) => {
  const world = await makeTurnWorld(t);
  const mark = join(world.root, 'ran');
  world.sh(`git init -q in; cd in; echo '* filter=x' > .gitattributes; echo a > a; git add .; git commit -qm a
    cd ..; git add in 2>&1`);
  const live = await world.liveTurn('echo b > in/a');
  world.sh(`cd in; git config filter.x.clean 'touch ${mark}; cat'; git config core.fsmonitor 'touch ${mark}'`);
  const pointer = read(join(world.folder, '.git'));
  write(join(world.folder, '.git'), 'gitdir: in/.git\n');
  t.match((await world.here('diff')).stdout, /in\/a\n.*-a\n\+b/s);
  t.notOk(existsSync(mark));
  write(join(world.folder, '.git'), pointer);
  world.sh('git status');
  t.ok(existsSync(mark), 'plain git does run it');
  await live.finish();
});

t.test('no guest sees the store, and the shared repository gets none of its files', async (t) => {
  const world = await makeTurnWorld(t);
  world.sh(UNCOMMITTED);
  await world.turn('true');
  const look = `test ! -e ${world.store()}; ! git cat-file -e $(git hash-object .env) && echo unseen`;
  t.equal((await world.turn(look)).stdout, 'unseen');
});

t.test('what --hide names is in no checkpoint', async (t) => {
  const world = await makeTurnWorld(t);
  world.sh(UNCOMMITTED);
  await world.turn('rm notes/new', '--hide', '.env');
  const blobs = world.git(world.store(), 'cat-file', '--batch-all-objects', '--batch');
  t.match(blobs, 'mine');
  t.notMatch(blobs, 'SECRET');
  await world.here('undo');
  t.equal(world.sh('cat .env notes/new'), 'SECRET=1\nmine');
});

t.test('--no-checkpoints stores nothing, and neither does a read-only turn', async (t) => {
  const world = await makeTurnWorld(t);
  await world.turn('echo a > a', '--no-checkpoints');
  await world.inGuest('true', { principalBranchAccess: 'read' });
  t.strictSame([list(join(world.stateDir, 'checkpoints')), world.pins()], [[], '']);
  t.match(await world.here('undo'), { exitCode: 4, stderr: 'no turn has a checkpoint' });
});

t.test('a checkpoint leaves out what would fill the disk, and says so once', async (t) => {
  const world = await useSmallDisk(t, await makeTurnWorld(t));
  world.sh('head -c 20M /dev/urandom > data; echo mine > mine');
  await world.turn('true');
  t.strictSame(world.daemon.told(), [
    'agor-sandbox: the checkpoint has no room for data, so "undo" cannot bring that back.',
  ]);
  await world.turn('echo more >> mine');
  t.equal(world.daemon.told().length, 1);
  await world.cli(['undo', world.folder]);
  t.equal(world.sh('cat mine'), 'mine');
});

t.test('a full disk costs the first checkpoint, and not the turn', async (t) => {
  const world = await makeTurnWorld(t);
  const folder = dirname(write(join(world.stateDir, 'checkpoints', 'keep'), ''));
  const full = `mount -t tmpfs -o size=4k none ${folder} && head -c 4096 /dev/zero > ${folder}/filler && exec "$@"`;
  world.wrappers.push('unshare', isRoot ? '-m' : '-Urm', 'sh', '-c', full, 'sh');
  t.equal((await world.turn('echo ran')).stdout, 'ran');
  t.match(world.daemon.told().join(), /has no checkpoint, and cannot be undone: ENOSPC/);
});

t.test('a turn whose last checkpoint found the disk full can still be undone', async (t) => {
  const world = await useSmallDisk(t, await makeTurnWorld(t));
  world.sh(UNCOMMITTED);
  const live = await world.liveTurn('rm .env');
  const filler = join(world.stateDir, 'filler');
  t.throws(() => write(filler, Buffer.alloc(17e6)), { code: 'ENOSPC' });
  t.equal((await live.finish()).exitCode, 0);
  t.match(world.daemon.told().join(), 'the end of this turn has no checkpoint');
  rmSync(filler);
  t.match(await world.cli(['undo', world.folder]), { exitCode: 0, stderr: 'all changes since it began' });
  t.equal(world.sh('cat .env'), 'SECRET=1');
});

t.test('of a large plain folder the small parts are kept, and the rest is named', async (t) => {
  const world = await makeTurnWorld(t, 'plain');
  world.sh('mkdir huge src; echo a > src/a; cd huge; seq 10001 | xargs touch');
  t.match((await world.turn('rm -r src')).stderr, 'the checkpoint has no room for huge/,');
  await world.here('undo');
  t.equal(world.sh('cat src/a; ls huge | wc -l'), 'a\n10001');
});

t.test('in a plain folder of over 50,000 files a run goes ahead with no checkpoint, and says so', async (t) => {
  const world = await makeTurnWorld(t, 'plain');
  world.sh('seq 50001 | xargs touch');
  t.match(await world.turn('echo ran'), { stdout: 'ran', stderr: /cannot be undone: .* more than 50,000 files/ });
  t.strictSame(await world.turns(), []);
});

t.test('a small plain folder at rest costs no git, and an edit that keeps size and time is still seen', async (t) => {
  const world = await makeTurnWorld(t, 'plain');
  world.sh('touch -d 2020-01-01 README.md');
  await sleep(2100);
  await world.turn('true');
  const calls = join(world.root, 'calls');
  write(
    join(world.root, 'bin', 'git'),
    `#!/bin/sh\necho "$*" >> ${calls}\nexec ${world.sh('command -v git')} "$@"\n`,
    0o755,
  );
  await world.turn('true');
  t.notMatch(read(calls), 'status');
  await world.turn('echo jello > README.md; touch -d 2020-01-01 README.md');
  t.match((await world.here('diff')).stdout, '-hello\n+jello');
});

t.test('a repository that was made anew at the same path gets whole checkpoints', async (t) => {
  const world = await makeTurnWorld(t, 'clone');
  await world.turn('true');
  world.sh('rm -rf .git; git init -q; git commit -q --allow-empty -m anew');
  await world.turn('rm README.md');
  await world.here('undo');
  t.equal(world.sh('cat README.md'), 'hello');
});

t.test('a worktree that is removed under its turn leaves nothing live', async (t) => {
  const world = await makeTurnWorld(t);
  const { running } = await world.liveTurn('true');
  world.git(world.repo, 'worktree', 'remove', '--force', world.folder);
  running.kill('SIGTERM');
  await until('it has ended', () => world.leftovers().length === 0);
  t.notMatch((await running).stderr, 'checkpoint');
  t.match(JSON.parse((await world.cli(['turns', 'feature', '--json'])).stdout).turns, [{ live: false }]);
});
