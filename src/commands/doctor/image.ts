import { text } from 'node:stream/consumers';
import { openBackend } from '../../backends/backends.ts';
import { type Check, failed, fault, ok } from '../../base/check.ts';
import { Log } from '../../base/log.ts';
import { runsAgor } from '../../base/node.ts';
import { takeLease } from '../../lease/owner.ts';
import { sandboxName } from '../../model/layout.ts';
import { startJob } from '../../sandbox/job.ts';
import { planJob } from '../../sandbox/job-plan.ts';
import { openSandbox, prepareSandbox } from '../../sandbox/open.ts';
import type { Settings } from '../../settings/settings.ts';

/** Makes a sandbox with nothing in it, which also shows whether files look the same on both sides. */
export async function checkImage(given: Settings): Promise<Check> {
  const settings = { ...given, mount: [] };
  const backend = await openBackend(settings, { usesUsai: false });
  const prepared = await prepareSandbox({ settings, backend }, sandboxName(settings.prefix, undefined));
  const lease = await takeLease(settings.stateDir, { name: prepared.plan.name, kind: 'task' });
  const { plan } = await openSandbox({ settings, backend }, prepared, lease, new Log());
  let printed = Promise.resolve('');
  const running = await startJob(lease, plan, planJob(plan, 'doctor', ['node', '--version'], {}), {
    stdout: (stream) => {
      printed = text(stream);
    },
    stderr: (stream) => stream.resume(),
    say: () => {},
  });
  const { failure } = await running.ended;
  if (failure) return failed('image', failure);
  const version = (await printed).trim().replace(/^v/, '');
  if (runsAgor(version)) return ok('image', `a sandbox starts, and has Node ${version}.`);
  const observed = `the image has Node ${version}, and Agor's executor needs 22.12 or later.`;
  return fault('image', observed, 'Name another with --image; docs/backends.md has a recipe.');
}
