import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { BIN, WITHOUT_TAP, write } from '../support/world.js';
import { makeTurnWorld } from './support.js';

const world = await makeTurnWorld(t);
const taskId = randomUUID();
const script = 'echo a > a; git add a; git commit -qm a; mkdir sub; echo b > sub/b; echo "* -diff" > .gitattributes';
await world.inGuest(script, { taskId, tool: 'codex' });
await world.here('run', '--', 'sh', '-c', 'echo run >> a');
const ids = async (args, cwd) =>
  JSON.parse((await world.cli(['turns', '--json', ...args], { cwd })).stdout).turns.map(({ id }) => id);

t.test('turns says when, who, and how many files and commits', async (t) => {
  const [prompt, run] = await world.turns();
  const { started_at, ended_at, ...rest } = prompt;
  t.ok(started_at < ended_at && ended_at < run.started_at);
  const who = { id: taskId.slice(-8), kind: 'task', task: taskId, user: 'user-1', tool: 'codex' };
  t.strictSame(rest, { ...who, folder: world.folder, branch: 'feature', live: false, files: 3, commits: 1 });
  t.has(run, { kind: 'run', task: null, files: 1, commits: 0 });
  t.match((await world.here('turns')).stdout, /^TURN .* COMMITS\n\w{8} +20\S+Z +task +user-1 +codex +feature +3 +1\n/);
});

t.test('WHERE is a folder, a branch or a task', async (t) => {
  const both = await ids([], world.folder);
  t.equal(both.length, 2);
  t.strictSame(await ids([], join(world.folder, 'sub')), both);
  for (const where of [world.folder, 'feature']) t.strictSame(await ids([where], world.root), both);
  for (const where of [taskId, taskId.slice(0, 8), both[0]]) t.strictSame(await ids([where], world.root), [both[0]]);
  t.strictSame(await ids([both[1]], world.root), [both[1]]);
  t.strictSame(await ids([], world.repo), []);
  t.match(await world.here('diff', 'nothing'), {
    exitCode: 4,
    stderr: '"nothing" is no folder, and no branch or task',
  });
});

t.test('diff shows the last turn, or a named one, committed or not', async (t) => {
  t.match((await world.here('diff')).stdout, /^diff --git a\/a b\/a\n.*\n a\n\+run$/s);
  t.match((await world.here('diff', taskId, '--stat')).stdout, /a +\| 1 \+\n sub\/b +\| 1 \+\n 3 files changed/);
  t.strictSame(JSON.parse((await world.here('diff', '--json')).stdout).files, [{ path: 'a', change: 'modified' }]);
});

t.test("on a terminal, diff has git's colours and the user's pager", async (t) => {
  world.git(world.root, 'config', '--global', 'core.pager', 'sed s/^/paged:/');
  const command = [...WITHOUT_TAP, process.execPath, BIN, 'diff'].map((word) => `'${word}'`).join(' ');
  const options = { cwd: world.folder, env: { ...world.env, TERM: 'xterm' }, extendEnv: false };
  t.match((await execa('script', ['-qec', command, '/dev/null'], options)).stdout, 'paged:\x1b[32m+');
});

t.test('undo of a turn that changed nothing names the last that did', async (t) => {
  const [, { id }] = await world.turns();
  await world.turn('true');
  t.match(await world.here('undo'), { exitCode: 4, stderr: `agor-sandbox undo ${id}` });
});

t.test('a branch with turns in two folders must be named by its folder', async (t) => {
  const other = world.makeRepo(join(world.root, 'other'));
  world.git(other, 'switch', '-qc', 'feature');
  await world.cli(['run', other, '--', 'true']);
  t.match(await world.cli(['undo', 'feature']), { exitCode: 2, stderr: 'more than one folder' });
});

t.test('a damaged record hides no other, and keeps gc from the objects', async (t) => {
  const world = await makeTurnWorld(t);
  await world.turn('echo a > a');
  write(join(world.store(), 'ended', '1.broken.json'), '{');
  t.match(await world.here('diff'), { exitCode: 0, stdout: '+a', stderr: '1.broken.json is damaged' });
  t.match(await world.cli(['gc']), { exitCode: 1, stderr: 'old checkpoints stay' });
});
