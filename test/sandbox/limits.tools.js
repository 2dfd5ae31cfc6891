// These need a cgroup: root, systemd's user manager, or one that is delegated. Each test removes those that it makes.
import { existsSync } from 'node:fs';
import { execa } from 'execa';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { doctorChecks } from '../support/doctor.js';
import { importSource } from '../support/source.js';
import { printed } from '../support/wait.js';
import { makeQuickWorld } from '../support/world.js';

const { findCgroupPlace } = await importSource('backends/local/cgroup-place.ts');
const { cgroupRemoval, cgroupsOf, makeCgroup, planCgroup, underLimits } =
  await importSource('backends/local/cgroup.ts');
const { removeSandbox } = await importSource('sandbox/teardown.ts');

const place = await findCgroupPlace({ memory: '1G', cpus: '1' });
if (place instanceof Error) throw place;

const holding = (mebibytes, then = '') => `const held = Buffer.alloc(${mebibytes} * 2 ** 20, 1); ${then}`;
const hog = (mebibytes) => `node -e '${holding(mebibytes)}' 2>/dev/null; echo "took ${mebibytes}: $?"`;
const foldersOf = ({ plan }) => cgroupsOf(plan.own.cgroup, plan.name).map(({ folder }) => folder);

t.test('--memory holds, and the conversation hears of the kill', async (t) => {
  const world = await makeQuickWorld(t, { settings: { memory: '256M' } });
  t.match(await world.inGuest(`${hog(64)}; node -p 'process.constrainedMemory() / 2 ** 20'`), {
    stdout: /^took 64: 0\n256$/,
  });
  t.strictSame(world.daemon.told(), []);
  t.match(await world.inGuest(hog(716)), { exitCode: 0, stdout: 'took 716: 137' });
  t.match(world.daemon.told().join(), /^agor-sandbox: the sandbox ran out of memory at its limit of 256 MiB.*--memory/);
  t.match(await doctorChecks(world, 'limits'), [{ status: 'ok' }]);
});

t.test('--cpus holds, and the processes are capped', async (t) => {
  const world = await makeQuickWorld(t, { settings: { cpus: '1' } });
  const quota = 'cd /sys/fs/cgroup; cat cpu.max || echo $(cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us)';
  const raise = 'for file in pids.max pids/pids.max; do echo max > $file; done';
  const flood = `i=0; while [ $i -lt 5000 ]; do sleep 600 & i=$((i + 1)); echo $i > /tmp/count; done`;
  const { stdout } = await world.inGuest(`${quota}; ${raise}; sh -c '${flood}'; read count < /tmp/count; echo $count`);
  t.match(stdout, /^100000 100000\n40\d\d$/);
  t.strictSame(world.leftovers(), []);
});

t.test("a box's commands share one limit", async (t) => {
  const world = await makeBoxWorld(t, { settings: { memory: '512M' } });
  await world.create('--label', 'one');
  const first = world.sh('one', `node -e '${holding(300, 'console.log("holding"); setInterval(() => held, 1000)')}'`);
  await printed(first, 'holding');
  t.match(await world.sh('one', hog(200)), { stdout: 'took 200: 0', stderr: 'ran out of memory' });
  t.equal((await first).exitCode, 137);
});

t.test('the cgroup goes with its sandbox, also after SIGKILL', async (t) => {
  const world = await makeQuickWorld(t, { settings: { memory: '256M', cpus: '1' } });
  for (const isKilled of [false, true]) {
    const task = await world.liveTask();
    const folders = foldersOf(world.leases()[0]);
    t.ok(folders.length > 0 && folders.every(existsSync));
    if (isKilled) process.kill(task.pid, 'SIGKILL');
    await task.finish();
    t.strictSame([await world.untilClean(), folders.filter(existsSync)], [[], []]);
  }
});

t.test('with no limit, a host that runs out loses the guest, and not a larger daemon', async (t) => {
  const world = await makeQuickWorld(t);
  const [host, name] = [planCgroup(place, { memory: '800M', cpus: '2' }), `agor-test-host-${process.pid}`];
  await makeCgroup(host, name);
  const variables = Object.entries(world.env).map((entry) => entry.join('='));
  const asUsual = ['/bin/sh', '-c', 'echo 0 >/proc/self/oom_score_adj && exec env -u NODE_OPTIONS "$@"', 'sh'];
  const [program, ...onHost] = [...underLimits(host, name), ...asUsual, ...variables];
  const script = holding(450, 'console.log("holding"); process.stdin.on("end", () => console.log(held[0])).resume()');
  const daemon = execa(program, [...onHost, process.execPath, '-e', script], { reject: false });
  await printed(daemon, 'holding');
  world.wrappers.push(program, ...onHost);
  t.match(await world.inGuest(hog(400)), { stdout: 'took 400: 137' });
  t.match(world.daemon.told().join(), /^agor-sandbox: the host ran out of memory/);
  daemon.stdin.end();
  t.match(await daemon, { exitCode: 0, stdout: 'holding\n1' });
  await world.untilClean();
  t.equal(
    await removeSandbox(name, cgroupRemoval(host, name, {}), { PATH: process.env.PATH, ...host.manager?.env }),
    undefined,
  );
});
