// What needs no cluster. "npm run test:cluster" has the rest.
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { isRoot, seemOrdinary } from '../support/users.js';
import { KEY, makeWorld, write } from '../support/world.js';

const world = seemOrdinary(await makeWorld(t));
world.configure({
  backend: 'kubernetes',
  image: 'example.test/guest:1',
  'kube-claim': `data:${world.home}`,
  'kube-context': 'there',
  'kube-namespace': 'agor',
});
const dryRun = (...args) => world.launch(world.payload(), ['--dry-run', ...args]);
const podFile = (text) => ['--kube-pod', write(join(world.root, 'pod.yaml'), text)];

async function planned(payload, ...args) {
  const plan = await world.plan(payload, args);
  const job = JSON.parse(Object.entries(plan.files).find(([path]) => path.endsWith('job.json'))[1]);
  return { plan, job, pod: job.spec.template.spec };
}

t.test('the Job is restricted, ends for good, mounts by subPath, and holds no secret', async (t) => {
  const payload = world.payload({ prompt: 'a-private-prompt' });
  const flags = ['--memory', '2g', '--cpus', '3', '--kube-runtime-class', 'nonet', '--allow', 'db.example.test:5432'];
  const { plan, job, pod } = await planned(payload, ...flags);
  t.has(job.spec, { backoffLimit: 0, ttlSecondsAfterFinished: 10 });
  t.has(pod, {
    automountServiceAccountToken: false,
    runtimeClassName: 'nonet',
    securityContext: { runAsNonRoot: true, runAsUser: isRoot ? 1000 : process.getuid() },
    hostAliases: [{ hostnames: ['db.example.test'] }],
    containers: [
      { resources: { limits: { cpu: '3', memory: '2Gi' } }, securityContext: { capabilities: { drop: ['ALL'] } } },
    ],
  });
  const mountAt = (path) => pod.containers[0].volumeMounts.find(({ mountPath }) => mountPath === path);
  t.has(mountAt(world.worktree), { subPath: '.agor/worktrees/acme/app/feature', readOnly: false });
  t.match(mountAt('/agor-sandbox/home'), { name: 'shared', subPath: /agents\/\w+\.home$/, readOnly: false });
  t.match(mountAt(world.gitDir), { subPath: /git\/\w+\/private$/, readOnly: false });
  t.has(mountAt('/run/agor-sandbox/git'), { subPath: '.agor/repos/acme/app/.git', readOnly: true });
  t.match(mountAt(world.executor), { subPath: /guest\/files/, readOnly: true }, 'a single file is a copy');
  for (const secret of [KEY, payload.sessionToken, 'a-private-prompt']) t.notMatch(JSON.stringify(plan), secret);
  for (const command of plan.commands) t.match(command.join(' '), '--context=there --namespace=agor');
});

t.test('a path keeps its dollars, and a linked spelling gets a folder to be made in', async (t) => {
  symlinkSync(world.dataHome, join(world.root, 'link'));
  const payload = world.payload({ cwd: world.worktree.replace(world.dataHome, join(world.root, 'link')) });
  const { pod } = await planned(payload, '--state-dir', join(world.home, '$(HOME)'));
  const [{ command, volumeMounts }] = pod.containers;
  t.match(command.join(' '), '/$$(HOME)/run/');
  t.match(
    volumeMounts.find(({ mountPath }) => mountPath === world.root),
    { name: /^scratch/ },
  );
});

t.test('--kube-pod decides where a pod runs, and nothing else', async (t) => {
  for (const text of [
    'nodeSelector: { gpu: true }',
    '\uFEFFkind: Pod\r\nspec:\r\n  nodeSelector:\r\n    gpu: "true"\r\n',
  ]) {
    t.same((await planned(undefined, ...podFile(text))).pod.nodeSelector, { gpu: 'true' });
  }
  t.match(await dryRun(...podFile('hostNetwork: true')), { exitCode: 2, stderr: /"hostNetwork", which cannot be set/ });
  t.match(await dryRun(...podFile('```yaml\ntolerations: []\n```\n')), { exitCode: 2, stderr: /Markdown fence/ });
  t.match(await dryRun(...podFile('tolerations: none')), {
    exitCode: 2,
    stderr: /wrong kind of value at "tolerations"/,
  });
});

t.test("the cluster's schema is fetched only to check what --kube-pod adds", async (t) => {
  const create = async (...args) => (await planned(undefined, ...args)).plan.commands[0];
  t.ok((await create()).includes('--validate=false'));
  t.ok((await create(...podFile('priorityClassName: low'))).includes('--validate=true'));
});

t.test('what a pod cannot have is refused, with the way out', async (t) => {
  const kubeconfig = write(join(world.worktree, 'kubeconfig'), '');
  for (const [args, exitCode, stderr] of [
    [['--kube-claim', `data:${world.dataHome}`], 5, /outside the claim data .* Move the state directory there/],
    [['--kube-claim', `data:${world.stateDir}`], 5, /outside the claim .* paths.data_home/],
    [['--mount', '/usr/share:ro'], 5, /cannot mount \/usr\/share/],
    [['--kubeconfig', kubeconfig], 5, /expose the backend's login/],
    [['--kube-claim', 'data'], 2, /a claim and a path/],
    [['--kube-canary', 'example.test'], 2, /HOST:PORT/],
    [['--hide', '.env'], 0, /--hide does not work on kubernetes/],
    [['--backend', 'local'], 0, /--kube-claim has no effect on the local backend/],
  ]) {
    t.match(await dryRun(...args), { exitCode, stderr }, args.join(' '));
  }
});
