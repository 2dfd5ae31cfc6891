// npm run bench:cluster: start-up against a bare Job, a download, and the host's memory for each of 20 tasks at once.
import { createServer } from 'node:http';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { median, ratio, report, withWorlds } from '../bench/support.js';
import { listen } from '../stand-ins/daemon.js';
import { printed } from '../support/wait.js';
import { write } from '../support/world.js';
import { memoryOf, wrapperProcesses } from './memory.js';
import { kubectl, makeClusterWorld } from './support.js';

const [ROUNDS, TASKS] = [15, 20];

/** How long after its spare is ready the next prompt comes. */
const PAUSE_MS = 2000;

/** Both sides run the same program, so neither pays for a start-up that the other is spared. */
const EXECUTORS = {
  shell: ['sh', '-c', 'echo running'],
  node: ['node', '--eval', 'console.log("running")', '--'],
};

/** A Job with no mounts, a wait for its pod, and one exec. */
async function bareJob(name, executor) {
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
  await kubectl('exec', podName, '--', ...executor);
  const ms = performance.now() - begun;
  await kubectl('delete', 'job', name, '--wait=false');
  await kubectl('wait', 'pod', podName, '--for=delete');
  return ms;
}

async function untilExecutor(world, executor) {
  const args = ['--prewarm', '1m', '--guest-executor', executor.map((word) => `'${word}'`).join(' ')];
  const begun = performance.now();
  const running = world.launch(world.payload(), args);
  await printed(running, 'running');
  const ms = performance.now() - begun;
  await running;
  const spare = await world.untilSpare();
  await sleep(PAUSE_MS);
  return { ms, keeper: spare.owner.pid };
}

/** The medians of a bare Job, a cold launch and a prewarmed one, which take turns. */
async function startUp(world, executor) {
  const context = await kubectl('config', 'current-context');
  const namespace = await kubectl('config', 'view', '--minify', '--output=jsonpath={..namespace}');
  world.configure({ executor: undefined, 'kube-context': context, 'kube-namespace': namespace || 'default' });
  const times = { bare: [], cold: [], warm: [] };
  for (let round = 0; round < ROUNDS; round++) {
    times.bare.push(await bareJob(`${world.settings.prefix}bare-${round}`, executor));
    times.cold.push((await untilExecutor(world, executor)).ms);
    const { ms, keeper } = await untilExecutor(world, executor);
    times.warm.push(ms);
    process.kill(keeper);
    await world.untilClean();
  }
  return Object.values(times).map(median);
}

async function untilStart(world) {
  const [bare, cold, warm] = await startUp(world, EXECUTORS.shell);
  return [
    ratio('time until the executor starts, against a bare Job and one `kubectl exec`', 1.3, cold, bare),
    ratio('the same when prewarmed', 1.3 / 4, warm, bare),
  ];
}

async function untilNodeIsUp(world) {
  const [bare, cold, warm] = await startUp(world, EXECUTORS.node);
  return [
    ratio("time until the executor's Node has loaded, against the same", undefined, cold, bare),
    ratio('the same when prewarmed', undefined, warm, bare),
  ];
}

async function manyTasks(world) {
  const go = join(world.gitDir, 'objects/go');
  const script = `echo running; until test -e /run/agor-sandbox/git/objects/go; do sleep 1; done; git commit -q --allow-empty -m done`;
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

async function download(world, t) {
  const blocks = Array(128).fill(Buffer.alloc(1024 * 1024));
  const server = createServer((_, response) => Readable.from(blocks).pipe(response));
  const at = `localhost:${await listen(t, server)}`;
  const { stdout } = await world.inGuest(`curl -sSo /dev/null -w '%{speed_download}' ${at}`, {}, ['--allow', at]);
  return [{ measure: '128 MiB into a pod', target: 'none', result: `${(stdout / 1024 / 1024).toFixed(0)} MiB/s` }];
}

await withWorlds(async (_, t) => {
  await report(
    [untilStart, untilNodeIsUp, download, manyTasks].map(
      (measure) => async () => measure(await makeClusterWorld(t), t),
    ),
  );
});
