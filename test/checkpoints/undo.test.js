import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { DRIVERS, read } from '../support/world.js';
import { makeTurnWorld, UNCOMMITTED } from './support.js';

/** Runs a turn, and checks that one undo brings back what was before it, and a second what was after. */
async function roundTrip(t, world, script) {
  const before = world.state();
  await world.turn(script);
  const after = world.state();
  t.notSame(after, before, 'the turn changed something');
  t.match(await world.here('undo'), { exitCode: 0, stderr: /^$/ });
  t.strictSame(world.state(), before, 'undone');
  t.match(await world.here('undo'), { exitCode: 0, stderr: /^$/ });
  t.strictSame(world.state(), after, 'the undo is undone');
}

for (const [kind, backend] of [...DRIVERS.map((each) => ['worktree', each]), ['clone', 'local']]) {
  t.test(`reset --hard and clean -fdx in a ${kind} on ${backend} cost nothing`, async (t) => {
    const world = await makeTurnWorld(t, kind, { backend });
    world.sh(UNCOMMITTED);
    await roundTrip(t, world, 'git reset -q --hard; git clean -qfdx');
  });
}

const CONFLICT = `git switch -qc other; echo a > README.md; git commit -qam a; git switch -q -; echo b > README.md; git commit -qam b`;
const CASES = {
  commits: [UNCOMMITTED, 'git add -A; git commit -qm one; git rm -q tracked; git commit -qm two'],
  'a new branch after a commit': [
    UNCOMMITTED,
    'git commit -qam one; git switch -qc new; git commit -q --allow-empty -m two',
  ],
  'a deleted branch': ['true', 'git switch -qc new; git branch -qD feature'],
  'a detached HEAD': ['git switch -q --detach', 'git commit -q --allow-empty -m one; git switch -qc new'],
  'the first commit of a branch': ['git switch -q --orphan new; echo a > a; git add a', 'git commit -qm one'],
  'a conflict in the index': [`${CONFLICT}; git merge other || git merge --quit`, 'git reset -q --hard'],
  'a file and a folder that change places': [
    'mkdir d; echo a > d/a; echo f > f',
    'rm -r d f; echo d > d; mkdir -p f/g; echo h > f/g/h',
  ],
  'a folder that becomes a link': ['mkdir d e; echo a > d/a; echo other > e/a; git add d', 'rm -r d; ln -s e d'],
  permissions: ['echo a > key; chmod 600 key; echo b > tool', 'chmod 644 key; chmod 755 tool README.md'],
  'odd names': [
    String.raw`for name in 'a b' -rf '*' ':(top)x' __proto__ 'git~1' "$(printf 'n\nl')" "$(printf '\377\376')" 'é"\'; do
      mkdir ./"$name"; echo "$name" > ./"$name/$name"; done; git -c core.protectNTFS=false add -- ./__proto__ "$(printf '\377\376')"`,
    'git reset -q --hard; git clean -qfdx',
  ],
  'line ends and filters': [
    String.raw`git config filter.r.clean 'tr a-y b-z'; git config filter.r.smudge 'tr b-z a-y'
      printf '*.txt text\n*.r filter=r\n' > .gitattributes; printf 'a\r\n' > a.txt; echo abc > b.r
      touch -d 2020-01-01 a.txt b.r; git add .; git commit -qm two`,
    'rm a.txt b.r',
  ],
  'edits that git was told to pass over': [
    'git update-index --assume-unchanged README.md; echo a >> README.md',
    'rm README.md',
  ],
  'a split index': [
    `${UNCOMMITTED}; git config core.splitIndex true; git update-index --split-index`,
    'rm tracked staged',
  ],
  'a sparse checkout': [
    'mkdir in out; echo a | tee in/a > out/a; git add .; git commit -qm a; echo b | tee in/a > out/a; git commit -qam b; git sparse-checkout set --sparse-index in',
    'git reset -q --hard HEAD~',
  ],
  'a tracked file in an ignored folder': [
    'echo dist/ > .gitignore; mkdir dist; echo a > dist/a; git add -f dist; git commit -qm a; echo b >> dist/a',
    'git checkout -q dist',
  ],
  'the files of a nested repository': [
    'git init -q in; git init -q in/deep; echo a > in/a; echo b > in/deep/b; git -C in add a; git -C in commit -qm a; git add in 2>&1',
    'rm in/a in/deep/b',
  ],
};

for (const [name, [setUp, script]] of Object.entries(CASES)) {
  t.test(`undo takes back ${name}`, async (t) => {
    const world = await makeTurnWorld(t);
    world.sh(setUp);
    await roundTrip(t, world, script);
  });
}

t.test('a run in a plain folder is undone', async (t) => {
  const world = await makeTurnWorld(t, 'plain');
  world.sh('echo SECRET=1 > .env; mkdir src; echo a > src/a');
  await roundTrip(t, world, 'rm -r .env src; echo new > new');
  t.notOk(existsSync(join(world.folder, '.git')));
});

t.test('a repository with SHA-256 ids is undone', async (t) => {
  const world = await makeTurnWorld(t, 'clone');
  world.sh(`rm -rf .git; git init -q --object-format=sha256; ${UNCOMMITTED}`);
  await roundTrip(t, world, 'rm .env staged tracked');
});

for (const [kind, flags] of Object.entries({
  shallow: '--depth 1',
  partial: '--filter=blob:none',
  borrowing: '--shared',
})) {
  t.test(`a ${kind} clone is undone`, async (t) => {
    const world = await makeTurnWorld(t, 'clone');
    const url = kind === 'borrowing' ? world.repo : `file://${world.repo}`;
    world.sh(`(cd ${world.repo}; git config uploadpack.allowFilter true; echo b > README.md; git commit -qam b)
      rm -rf .git README.md; git clone -q ${flags} ${url} .; ${UNCOMMITTED}`);
    await roundTrip(t, world, 'git commit -qm agent; git clean -qfdx; rm README.md');
  });
}

t.test('a merge that the turn left unfinished is dropped', async (t) => {
  const world = await makeTurnWorld(t);
  world.sh(CONFLICT);
  const before = world.state();
  await world.turn('! git merge other');
  await world.here('undo');
  t.strictSame(world.state(), before);
  t.throws(() => world.sh('git rev-parse -q --verify MERGE_HEAD'));
  t.match((await world.here('undo')).stdout, 'not restored: a "git merge" was under way');
});

t.test("the user's later edits stay, and are named", async (t) => {
  const world = await makeTurnWorld(t);
  await world.turn('echo agent | tee a b > README.md');
  world.sh('echo user >> a; echo user > c; git add c');
  t.match(
    (await world.here('undo')).stdout,
    /restored: README.md, b\nnot restored, because they have been edited since: a\n/,
  );
  t.equal(world.sh('cat a c README.md; git status --porcelain'), 'agent\nuser\nuser\nhello\nA  c\n?? a');
});

t.test("the user's later commit stays", async (t) => {
  const world = await makeTurnWorld(t);
  await world.turn('echo agent > a; git add a; git commit -qm agent');
  world.sh('echo user > b; git add b; git commit -qm user');
  t.match((await world.here('undo')).stdout, 'feature has moved on since the turn');
  t.equal(world.sh('git log -1 --format=%s; git status --porcelain'), 'user\nD  a');
});

t.test('undo refuses once the user is on another branch', async (t) => {
  const world = await makeTurnWorld(t);
  await world.turn('echo agent > a');
  world.sh('git switch -qc other');
  t.match(await world.here('undo'), { exitCode: 5, stderr: 'git switch feature' });
  t.equal(read(join(world.folder, 'a')), 'agent\n');
});

t.test('undo refuses to go back to a branch that a colleague has checked out since', async (t) => {
  const world = await makeTurnWorld(t);
  await world.turn('git switch -qc new');
  world.git(world.repo, 'switch', '-q', 'feature');
  t.match(await world.here('undo'), {
    exitCode: 5,
    stderr: 'began on feature, which another worktree has checked out',
  });
});

t.test('a turn that deletes .gitignore does not make undo delete node_modules', async (t) => {
  const world = await makeTurnWorld(t);
  world.sh(`${UNCOMMITTED}; mkdir node_modules; echo a > node_modules/a`);
  await roundTrip(t, world, 'rm .gitignore');
  t.equal((await world.turns())[0].files, 1);
});

t.test('undo names what no checkpoint held', async (t) => {
  const world = await makeTurnWorld(t);
  world.sh(`${UNCOMMITTED}; mkdir node_modules; echo a > node_modules/a; truncate -s 51M big`);
  t.match((await world.turn('git clean -qfdx')).stderr, 'deleted what its checkpoint had no room for: big.');
  t.match((await world.here('undo')).stdout, 'not undone, because checkpoints leave them out: node_modules/, big\n');
});

t.test('undo writes over nothing that is not saved, and through no link', async (t) => {
  const world = await makeTurnWorld(t);
  world.sh('echo a > grown; mkdir d ../outside; echo a > d/a');
  await world.turn('truncate -s 51M grown; rm -r d');
  world.sh('ln -s ../outside d');
  t.strictSame(JSON.parse((await world.here('undo', '--json')).stdout).not_restored, ['d/a', 'grown']);
  t.equal(world.sh('ls ../outside; wc -c < grown'), String(51 * 1024 * 1024));
});

t.test("the host's gc --prune=now takes nothing that undo needs", async (t) => {
  const world = await makeTurnWorld(t);
  world.sh(`${UNCOMMITTED}; echo loose > loose; git hash-object -w loose`);
  const before = world.state();
  await world.turn('git reset -q --hard HEAD~; git clean -qfdx');
  world.sh('git reflog expire --expire=now --all; rm -f "$(git rev-parse --git-dir)/ORIG_HEAD"; git gc -q --prune=now');
  t.equal((await world.here('undo')).exitCode, 0);
  t.strictSame(world.state(), before);
  t.equal(world.sh('git show :staged; git fsck --no-dangling 2>&1'), 'staged');
});

t.test('with index.lock in the way undo changes nothing', async (t) => {
  const world = await makeTurnWorld(t, 'clone');
  await world.turn('echo a > a; git add a; git commit -qm a');
  const after = world.state();
  world.sh('touch .git/index.lock');
  t.match(await world.here('undo'), { exitCode: 3, stderr: 'index.lock' });
  t.strictSame(world.state(), after);
  world.sh('rm .git/index.lock');
  t.equal((await world.here('undo')).exitCode, 0);
  t.equal(world.sh('ls'), 'README.md');
});
