// npm run bench:cluster: start-up against a bare Job, and the host's memory for each of 20 tasks at once.
import { join } from 'node:path';
import { execa } from 'execa';
import { memoryOf, wrapperProcesses } from '../bench/memory.js';
import { median, ratio, report, withWorlds } from '../bench/support.js';
import { printed, until } from '../support/wait.js';
import { write } from '../support/world.js';
import { kubectl, makeClusterWorld } from './support.js';

const [ROUNDS, TASKS] = [15, 20];

/** A Job with no mounts, a wait for its pod, and one exec that starts the executor's Node. */
async function bareJob(name) {
  const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
  const pod = {
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 0,
    runtimeClassName: process.env.TEST_RUNTIME_CLASS,
    securityContext: { runAsNonRoot: true, runAsUser: process.getuid(), seccompProfile: { type: 'RuntimeDefault' } },
    containers: [{ name: 'guest', image: process.env.TEST_IMAGE, command: ['sleep', '600'], securityContext }],
  };
  const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec: { template: { spec: pod } } };
  const begun = performance.now();
  await execa('kubectl', ['create', '--filename=-'], { input: JSON.stringify(job) });
  const format = '--output=jsonpath={.metadata.name} {.status.phase}{"\\n"}';
  const watch = execa('kubectl', ['get', 'pods', `--selector=job-name=${name}`, '--watch', format], { reject: false });
  const [, podName] = /(\S+) Running/.exec(await printed(watch, 'Running'));
  watch.kill();
  await kubectl('exec', podName, '--', 'node', '--eval', '0');
  const ms = performance.now() - begun;
  await kubectl('delete', 'job', name, '--wait=false');
  await kubectl('wait', 'pod', podName, '--for=delete');
  return ms;
}

async function untilExecutor(world, args) {
  const begun = performance.now();
  const running = world.inGuest('echo running', {}, args);
  await printed(running, 'running');
  const ms = performance.now() - begun;
  await running;
  return ms;
}

async function startUp(world) {
  const times = { bare: [], cold: [], warm: [] };
  const prewarm = ['--prewarm', '1m'];
  for (let round = 0; round < ROUNDS; round++) {
    times.bare.push(await bareJob(`${world.settings.prefix}bare-${round}`));
    times.cold.push(await untilExecutor(world, prewarm));
    await until('a spare is ready', () => world.leases().some(({ spare }) => spare?.ready));
    times.warm.push(await untilExecutor(world, prewarm));
    process.kill(
      (await until('the next one is too', () => world.leases().find(({ spare }) => spare?.ready))).owner.pid,
    );
    await world.untilClean();
  }
  const [bare, cold, warm] = Object.values(times).map(median);
  return [
    ratio('time until the executor starts, against a bare Job and one `kubectl exec`', 1.3, cold, bare),
    ratio('the same when prewarmed', 1.3 / 4, warm, bare),
  ];
}

async function manyTasks(world) {
  const go = join(world.gitDir, 'go');
  const script = `echo running; until test -e ${go}; do sleep 1; done; git commit -q --allow-empty -m done`;
  const tasks = Array.from({ length: TASKS }, (_, index) =>
    world.inGuest(script, { cwd: world.addWorktree(`task-${index}`) }),
  );
  await Promise.all(tasks.map((task) => printed(task, 'running')));
  const { pss } = memoryOf(tasks.flatMap(({ pid }) => wrapperProcesses(pid)));
  const nodes = new Set((await world.objects()).flatMap(({ spec }) => spec.nodeName ?? [])).size;
  write(go, '');
  const failed = (await Promise.all(tasks)).filter(({ exitCode }) => exitCode !== 0).length;
  const left = await world.left();
  const result = `${failed} failed and ${left.length} things left, on ${nodes} nodes; ${(pss / TASKS).toFixed(0)} MB of the host each`;
  return [
    { measure: `${TASKS} tasks at once`, target: 'none fails, nothing left', result, ok: failed + left.length === 0 },
  ];
}

await withWorlds(async (_, t) => {
  await report([async () => startUp(await makeClusterWorld(t)), async () => manyTasks(await makeClusterWorld(t))]);
});
