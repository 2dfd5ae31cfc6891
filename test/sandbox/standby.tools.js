import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { importSource } from '../support/source.js';
import { printed, until } from '../support/wait.js';

const { held, joined } = await importSource('backends/kubernetes/standby.ts');

const start = ([file, ...args], options) => execa(file, args, { reject: false, ...options });
const FRESH = ['sh', '-c', 'echo fresh; exit 3'];

async function hold(t, script) {
  const folder = t.testdir();
  const pipes = join(folder, "it's $(held)");
  const holder = start(held(pipes, ['sh', '-c', script]));
  await until('the pipes are made', () => existsSync(`${pipes}.out`));
  return { folder, pipes, holder };
}

t.test('a caller gets the stdio of the held program, byte for byte, and nothing is left', async (t) => {
  const { folder, pipes, holder } = await hold(t, 'echo early >&2; cat');
  const input = randomBytes(1024 * 1024);
  const options = { input, encoding: 'buffer', stripFinalNewline: false };
  const { stdout, stderr } = await start(joined(pipes, FRESH), options);
  t.ok(input.equals(stdout));
  t.equal(Buffer.from(stderr).toString(), 'early\n');
  await holder;
  t.same(readdirSync(folder), []);
});

t.test('while one caller is joined, it sees stderr at once, and another runs the program afresh', async (t) => {
  const { folder, pipes, holder } = await hold(t, 'echo early >&2; read word; echo "got $word"');
  const first = start(joined(pipes, FRESH));
  await printed(first, 'early', 'stderr');
  await until('the pipes are unlinked', () => readdirSync(folder).length === 0);
  t.match(await start(joined(pipes, FRESH)), { stdout: 'fresh', exitCode: 3 });
  first.stdin.write('this\n');
  t.equal((await first).stdout, 'got this', 'it ends with the program, though its stdin is open');
  await holder;
});

for (const [holder, wrapper] of Object.entries({
  'a holder': [],
  'a holder that is slow to fork': ['strace', '-o', '/dev/null', '-e', 'inject=clone:delay_exit=200ms'],
})) {
  t.test(`the program of ${holder} ends first and takes its pipes along, so the caller runs it afresh`, async (t) => {
    const folder = t.testdir();
    const pipes = join(folder, 'pipes');
    t.equal((await start([...wrapper, ...held(pipes, ['sh', '-c', 'echo lost; echo lost >&2'])])).exitCode, 0);
    t.same(readdirSync(folder), []);
    t.match(await start(joined(pipes, FRESH)), { stdout: 'fresh', exitCode: 3 });
  });
}

t.test("the held program's stdin ends when its caller is killed", async (t) => {
  const { folder, pipes, holder } = await hold(t, 'echo running; cat');
  const caller = start(joined(pipes, FRESH), { detached: true });
  await printed(caller, 'running');
  process.kill(-caller.pid, 'SIGKILL');
  await holder;
  t.same(readdirSync(folder), []);
});
