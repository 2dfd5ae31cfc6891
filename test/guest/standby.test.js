import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { printed } from '../support/wait.js';
import { PROJECT, write } from '../support/world.js';

t.test("a spare's guest launcher that outlives its keeper ends when the sandbox's folder goes", async (t) => {
  const folder = join(t.testdir(), 'guest');
  cpSync(join(PROJECT, 'dist', 'guest'), folder, { recursive: true });
  const jobFile = join(folder, 'task.json');
  write(join(folder, 'standby.json'), JSON.stringify({ jobFile, argv: ['true'], loading: { notes: jobFile } }));
  const args = [join(folder, 'launcher.cjs'), '--standby', jobFile, '--', 'true'];
  const waiting = execa(process.execPath, args, { stdin: 'ignore', reject: false, timeout: 60_000 });
  await printed(waiting, 'waits for its task', 'stderr');
  rmSync(folder, { recursive: true });
  t.match(await waiting, { timedOut: false, stderr: /removed before any task claimed it/ });
});
