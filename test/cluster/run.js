// npm run test:cluster: the kubernetes backend against the cluster that KUBECONFIG names.
import { randomBytes } from 'node:crypto';
import { existsSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { isPlanted, PLANT } from '../support/plants.js';
import { openTerminal } from '../support/terminal.js';
import { printed, processesMentioning, until, watchdogsMentioning } from '../support/wait.js';
import { KEY, write } from '../support/world.js';
import { kubectl, makeClusterWorld, needed } from './support.js';

const told = (world) => JSON.stringify(world.daemon.requests);

const PREWARM = ['--prewarm', '2m'];

async function readySpare(world) {
  await world.inGuest('true', {}, PREWARM);
  return (await world.untilSpare()).name;
}

async function sleepingTask(world, args) {
  const running = world.inGuest('echo running; sleep 600', {}, args);
  await printed(running, 'running');
  return { running };
}

t.test('verify passes, and doctor finds the cluster in order', async (t) => {
  const world = await makeClusterWorld(t);
  const { exitCode, stdout } = await world.cli(['verify', '--backend', 'kubernetes']);
  t.equal(exitCode, 0, stdout);
  const { checks } = JSON.parse((await world.cli(['doctor', '--json'])).stdout);
  for (const name of ['cluster', 'rights', 'claim', 'image'])
    t.equal(checks.find((check) => check.name === name)?.status, 'ok', name);
  t.same(await world.left(), []);
});

t.test('a task commits, keeps its exit code, and puts no secret into the cluster', async (t) => {
  const world = await makeClusterWorld(t);
  const sibling = world.addWorktree('sibling');
  const script = `printf '#!/bin/sh' >run.sh; chmod +x run.sh; ln -s run.sh link; git add .; git commit -qm "from a pod"
    ${PLANT}; ls ${sibling} ${world.dataHome}/agor.db /var/run/secrets 2>&1 | grep -c 'No such'
    node -p 'os.userInfo().username'; echo "$USAI_API_KEY $GITHUB_TOKEN"`;
  const secrets = [KEY, 'ghp_a-real-token', 'a-private-prompt'];
  const go = join(world.worktree, 'go');
  const payload = world.payload(
    {
      prompt: secrets[2],
      script: `${script}; echo running; until test -e ${go}; do sleep 0.1; done; rm ${go}; rm -rf ${world.gitDir}/* /run/agor-sandbox/git/*; exit 7`,
    },
    { env: { GITHUB_TOKEN: secrets[1] } },
  );
  const running = world.launch(payload);
  t.match(await printed(running, 'running'), /^3\nagent\nfake_value_\w+ /);
  const objects = JSON.stringify(await world.objects());
  for (const secret of [...secrets, payload.sessionToken]) t.notMatch(objects, secret);
  await until('the host has the commit', () => world.git(world.worktree, 'log', '--format=%s').includes('from a pod'));
  write(go, '');
  const { exitCode, stderr } = await running;
  t.equal(exitCode, 7);
  t.notMatch(stderr, /command terminated/);
  t.match(stderr, 'destroyed its own git directory');
  t.match(world.git(world.worktree, 'ls-tree', 'HEAD'), /120000 .*link\n100755 .*run.sh/);
  t.equal(world.git(world.worktree, 'status', '--porcelain'), '?? inner/');
  t.notOk(isPlanted(world));
  t.same(await world.left(), []);
});

t.test('a box has rules, a log of connections, a published port, exact stdio and a terminal', async (t) => {
  const world = await makeClusterWorld(t);
  const port = await listen(
    t,
    createServer((_, response) => response.end('from the host')),
  );
  const { ports } = await world.create('--label', 'dev', '--publish', '0:3000');
  const fetchHost = `curl -s --noproxy '' localhost:${port}`;
  t.match((await world.sh('dev', fetchHost)).stdout, /agor-sandbox allow/);
  await world.cli(['allow', `localhost:${port}`]);
  t.equal((await world.sh('dev', fetchHost)).stdout, 'from the host');
  t.match((await world.cli(['net', 'dev', '--verbose'])).stdout, /denied.*allowed/s);
  await world.start('dev', `node -e 'http.createServer((_, r) => r.end("served")).listen(3000)'`);
  t.equal(
    await until('it serves', () =>
      // Node 20's first fetch never settles if the connection is closed at once.
      fetch(ports[0].url, { signal: AbortSignal.timeout(5000) }).then(
        (reply) => reply.text(),
        () => {},
      ),
    ),
    'served',
  );
  const bytes = randomBytes(5 * 1024 * 1024);
  const copied = await world.sh('dev', 'cat /dev/stdin; exit 3', {
    input: bytes,
    encoding: 'buffer',
    stripFinalNewline: false,
  });
  t.same([bytes.equals(copied.stdout), copied.exitCode, copied.stderr.length], [true, 3, 0]);
  t.equal((await world.box(['exec', 'dev', '--timeout', '2', '--', 'sleep', '600'])).exitCode, 124);

  const { enter, stty, close } = await openTerminal(t, world);
  await enter(`agor-sandbox box exec dev -it -e PS1='guest> ' -- sh`, /\nguest> /);
  stty('rows', '41', 'cols', '133');
  await enter('until [ "$(stty size)" = "41 133" ]; do sleep 0.1; done; echo re$?sized; exit', /re0sized.*host> /s);
  await close();
  await world.box(['stop', 'dev']);
  await world.untilClean();
  t.same(await world.left(), []);
});

t.test('Stop reaches the executor, and a prewarmed pod serves the next prompt', async (t) => {
  const world = await makeClusterWorld(t);
  const name = await readySpare(world);
  const { running } = await sleepingTask(world, PREWARM);
  t.match(world.leases(), [{ name, kind: 'task' }]);
  running.kill('SIGTERM');
  t.match(await running, { exitCode: 143, stdout: /SIGTERM/ });
  await world.untilClean();
  t.same(await world.left(), []);
});

t.test('a prewarmed pod serves its prompt even if the exec that was made ahead has died', async (t) => {
  const world = await makeClusterWorld(t);
  const name = await readySpare(world);
  const client = await until('the exec is made', () =>
    processesMentioning(name).find(({ argv }) => /^\S*kubectl exec/.test(argv)),
  );
  process.kill(client.pid, 'SIGKILL');
  await until('its pipes are gone', () => !existsSync(join(world.stateDir, 'run', name, 'standby.out')));
  const result = await world.inGuest('echo "$AGOR_SANDBOX_CONTEXT"; ls -A /tmp; exit 3', {}, PREWARM);
  t.match(result, { exitCode: 3, stdout: name });
  t.notMatch(result.stdout, 'standby');
  process.kill((await world.untilSpare()).owner.pid);
  t.same(await world.untilClean(), []);
});

t.test("a prewarmed task's command ends when its launcher and watchdog are killed", async (t) => {
  const world = await makeClusterWorld(t);
  const name = await readySpare(world);
  const { running } = await sleepingTask(world, PREWARM);
  const pod = (await world.objects()).find(({ kind }) => kind === 'Pod').metadata.name;
  const inPod = () => kubectl('exec', pod, '--', 'sh', '-c', 'cat /proc/[0-9]*/cmdline 2>/dev/null; true');
  t.match(await inPod(), 'sleep\u0000600');
  const watchdogs = watchdogsMentioning(name);
  for (const { pid } of [...watchdogs, running]) process.kill(pid, 'SIGKILL');
  await until('the command has ended', async () => !(await inPod()).includes('sleep\u0000600'), 30_000);
  await world.cli(['ps']);
  t.same(await world.untilClean(), []);
});

t.test('the time limit of run ends a command that a waiting launcher took on', async (t) => {
  const world = await makeClusterWorld(t);
  const script = 'trap "" TERM; echo running; sleep 600';
  const result = await world.cli(['run', world.worktree, '--timeout', '2', '--', 'sh', '-c', script]);
  t.match(result, { exitCode: 124, stdout: 'running' });
  t.same(await world.left(), []);
});

t.test('with the launcher and its watchdog killed together, the Job ends itself', async (t) => {
  const world = await makeClusterWorld(t);
  const { running } = await sleepingTask(world);
  const [watchdog] = watchdogsMentioning(world.stateDir);
  for (const pid of [watchdog.pid, running.pid]) process.kill(pid, 'SIGKILL');
  t.equal((await world.objects()).length, 2, 'nobody has removed it');
  await world.untilNoObjects();
  await world.cli(['ps']);
  t.same(await world.left(), []);
});

t.test("gc removes a Job that has lost its lease, and not another state folder's", async (t) => {
  const world = await makeClusterWorld(t);
  const other = await sleepingTask(world, ['--state-dir', join(world.root, 'other-state')]);
  const { running } = await sleepingTask(world);
  const [{ name }] = world.leases();
  const [watchdog] = watchdogsMentioning(world.stateDir);
  for (const pid of [watchdog.pid, running.pid]) process.kill(pid, 'SIGKILL');
  for (const folder of ['leases', 'copies']) rmSync(join(world.stateDir, folder), { recursive: true });
  t.match(JSON.parse((await world.cli(['gc', '--json'])).stdout), { removed: [name], failed: [] });
  t.same(
    (await world.objects()).map(({ metadata }) => metadata.name.startsWith(name)),
    [false, false],
  );
  other.running.kill();
  await other.running;
  t.same(await world.left(), []);
});

t.test('a restart of the API server fails the task with that reason, keeps a box, and leaves nothing', async (t) => {
  const world = await makeClusterWorld(t);
  const restart = needed('TEST_RESTART_API', 'a command that restarts the API server');
  await world.create('--label', 'dev');
  await world.sh('dev', 'echo kept >/tmp/mark');
  const { running } = await sleepingTask(world);
  await execa(restart, { shell: true });
  t.match(await running, { exitCode: 6, stderr: /lost its connection/ });
  t.match(told(world), /lost its connection/);
  await until('the cluster answers', () => world.objects().catch(() => {}));
  t.match(await world.sh('dev', 'cat /tmp/mark'), { exitCode: 0, stdout: 'kept' });
  await world.box(['stop', 'dev']);
  await world.untilNoObjects();
  t.same(await world.untilClean(), []);
});

t.test('a pod that is not shown to be closed gets no payload', async (t) => {
  const world = await makeClusterWorld(t);
  world.configure({ 'kube-runtime-class': undefined, 'kube-canary': undefined });
  const reachable = needed(
    'TEST_OPEN_CANARY',
    'HOST:PORT that this host and a pod without TEST_RUNTIME_CLASS both reach',
  );
  for (const [args, stderr] of [
    [[], /nothing shows that it is closed.*--kube-canary/],
    [['--kube-canary', reachable], /network is open: it reached the canary/],
    [['--kube-canary', new URL(world.daemon.url).host], /proves nothing/],
  ]) {
    t.match(await world.tryGuest('touch ran', {}, args), { exitCode: 5, stderr });
  }
  t.equal(world.git(world.worktree, 'status', '--porcelain'), '');
  t.same(await world.left(), []);
});

t.test('a task that no node can take waits until one can', async (t) => {
  const world = await makeClusterWorld(t);
  const { running } = await sleepingTask(world);
  // Every node has the same system, so none takes the second pod while the first one runs.
  const apart = {
    topologyKey: 'kubernetes.io/os',
    labelSelector: { matchLabels: { 'agor-sandbox/name': world.leases()[0].name } },
  };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
  const podFile = write(join(world.root, 'pod.yaml'), JSON.stringify({ affinity }));
  const waiting = world.inGuest('echo placed', {}, ['--kube-pod', podFile]);
  t.match(await printed(waiting, 'so this waits', 'stderr'), /cannot be scheduled.*anti-affinity/);
  running.kill();
  await running;
  t.match(await waiting, { exitCode: 0, stdout: 'placed' });
  t.same(await world.left(), []);
});

t.test('Stop ends a task that waits for its image', async (t) => {
  const world = await makeClusterWorld(t);
  const waiting = world.tryGuest('true', {}, ['--image', 'localhost:9/missing:1']);
  t.match(await printed(waiting, 'so this waits', 'stderr'), /image cannot be pulled/);
  waiting.kill('SIGTERM');
  await waiting;
  t.same(await world.left(), []);
});

t.test('what the cluster does to a pod is named in the conversation', async (t) => {
  const world = await makeClusterWorld(t);
  const nowhere = write(join(world.root, 'pod.yaml'), 'nodeSelector: { agor-sandbox-test: nowhere }');
  const hog = write(join(world.root, 'agor', 'hog.cjs'), 'for (const all = []; ; ) all.push(Buffer.alloc(1e7, 1));');
  for (const [args, reason] of [
    [['--image', 'localhost:9/missing:1', '--create-timeout', '15s'], /within 15s: the image cannot be pulled/],
    [['--image', 'localhost:9/Capitals:1'], /name is not valid/],
    [['--kube-pod', nowhere, '--create-timeout', '15s'], /within 15s: the pod cannot be scheduled/],
    [['--kube-runtime-class', 'missing'], /refuses the pod.*RuntimeClass/],
    [['--memory', '128M', '--executor', hog], /ran out of memory/],
  ]) {
    t.match(await world.tryGuest('true', {}, args), { exitCode: 6, stderr: reason });
    t.match(told(world), reason);
  }
  const { running } = await sleepingTask(world);
  await kubectl('delete', 'job', world.leases()[0].name, '--wait=false');
  t.match(await running, { exitCode: 6, stderr: /evicted or deleted/ });
  t.same(await world.left(), []);
});
