// What needs no cgroup. limits.tools.js has the rest.
import { readFileSync } from 'node:fs';
import t from 'tap';
import { doctorChecks } from '../support/doctor.js';
import { isRoot } from '../support/users.js';
import { makeQuickWorld } from '../support/world.js';

t.test('where no cgroup can be had, a limit is refused with the fix, and doctor says so', async (t) => {
  const world = await makeQuickWorld(t, { settings: { memory: '256M' } });
  const hide = 'mount -t tmpfs none /sys/fs/cgroup && exec "$@"';
  world.wrappers.push('unshare', isRoot ? '-m' : '-Urm', 'sh', '-c', hide, 'sh');
  const refusal = /--memory cannot hold on the local backend.*loginctl enable-linger/;
  t.match(await world.tryGuest('echo ran'), { exitCode: 3, stdout: /^(?!ran)/, stderr: refusal });
  const [check] = await doctorChecks(world, 'backend');
  t.match(`${check.status}: ${check.observed} ${check.fix}`, new RegExp(`^fail: ${refusal.source}`));
  t.strictSame(world.leftovers(), []);
});

t.test('with no limit, the kernel ranks the guest first for a kill, and not its launcher', async (t) => {
  const world = await makeQuickWorld(t);
  const scoreOf = (pid) => readFileSync(`/proc/${pid}/oom_score_adj`, 'utf8');
  const task = await world.liveTask('cat /proc/self/oom_score_adj');
  t.equal(scoreOf(task.pid), scoreOf('self'));
  t.match(await task.finish(), { stdout: /^1000\n/ });
});
