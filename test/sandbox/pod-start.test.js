// The wait for a pod, against a kubectl that plays back statuses. "npm run test:cluster" has the real thing.
import { EventEmitter, once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { importSource } from '../support/source.js';
import { write } from '../support/world.js';

const { untilRunning } = await importSource('backends/kubernetes/pod-start.ts');
const { troubleOf } = await importSource('backends/kubernetes/pod-status.ts');

const KUBECTL = 'case "$*" in *--watch*) exec tail -n +1 -f "$0";; esac';

const UNSCHEDULABLE = {
  phase: 'Pending',
  conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: '0/1 nodes are available.' }],
};
const RUNNING = { phase: 'Running', containerStatuses: [{ state: { running: {} } }] };

function waitingFor(reason, message) {
  return { phase: 'Pending', containerStatuses: [{ state: { waiting: { reason, message } } }] };
}

function waitForPod(t, limitMs, ...statuses) {
  const file = write(join(t.testdir(), 'statuses'), '');
  const report = (status) => appendFileSync(file, `the-pod,,${JSON.stringify(status)}\n`);
  for (const status of statuses) report(status);
  const events = new EventEmitter();
  const said = [];
  let hasSpoken = false;
  const result = untilRunning({ program: '/bin/sh', flags: ['-c', KUBECTL, file], env: {} }, 'the-job', {
    limitMs,
    hasSpoken: () => hasSpoken,
    say(message) {
      said.push(message);
      events.emit('said');
    },
  });
  const run = () => {
    report(RUNNING);
    hasSpoken = true;
  };
  return { result, said, report, run, untilSaid: () => Promise.race([once(events, 'said'), result]) };
}

t.test('a pod that waits for a node and then for its image starts, and each wait is told once', async (t) => {
  const { result, said, report, run, untilSaid } = waitForPod(t, 600_000, UNSCHEDULABLE);
  await untilSaid();
  report(waitingFor('ErrImagePull', 'connection refused'));
  await untilSaid();
  run();
  t.equal(await result, 'the-pod');
  t.strictSame(said, [
    'the pod cannot be scheduled (Unschedulable: 0/1 nodes are available), so this waits for up to 10m.',
    'the image cannot be pulled (ErrImagePull: connection refused), so this waits for up to 10m.',
  ]);
});

t.test('the error at the time limit names the last reason', async (t) => {
  const { result } = waitForPod(t, 3000, UNSCHEDULABLE, waitingFor('ImagePullBackOff', 'not found'));
  await t.rejects(result, { message: /within 3s: the image cannot be pulled \(ImagePullBackOff: not found\)/ });
});

t.test('an invalid image name ends the wait', async (t) => {
  const { result } = waitForPod(t, 600_000, waitingFor('InvalidImageName', 'must be lowercase'));
  await t.rejects(result, { message: /^the image's name is not valid .*must be lowercase/ });
});

t.test('no failed pull is final, though a container that cannot be made is', async (t) => {
  for (const reason of ['ErrImagePull', 'ErrImageNeverPull', 'ImagePullBackOff', 'ImageInspectError']) {
    t.equal(troubleOf(waitingFor(reason)), undefined, reason);
  }
  t.match(troubleOf(waitingFor('CreateContainerConfigError')), { message: /container does not run/ });
});
