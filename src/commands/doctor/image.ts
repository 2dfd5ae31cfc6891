import { text } from 'node:stream/consumers';
import { openBackend } from '../../backends/backends.ts';
import { type Check, failed, fault, ok } from '../../base/check.ts';
import { Log } from '../../base/log.ts';
import { runsAgor } from '../../base/node.ts';
import { sandboxName } from '../../model/layout.ts';
import { isCreatedAhead } from '../../model/plan.ts';
import { debug } from '../../protocol/debug.ts';
import { openSandbox } from '../../sandbox/open.ts';
import { planSandbox } from '../../sandbox/plan.ts';
import type { Settings } from '../../settings/settings.ts';

/** Makes a sandbox with nothing in it, which also shows whether files look the same on both sides. */
export async function checkImage(given: Settings): Promise<Check[]> {
  const settings = { ...given, mount: [] };
  const site = { settings, backend: await openBackend(settings, { usesUsai: false }) };
  const name = sandboxName(settings.prefix, undefined);
  if (!isCreatedAhead(planSandbox(site, {}, name))) return [];
  const sandbox = await openSandbox(site, {}, { name, about: { kind: 'task' } }, new Log());
  let printed = Promise.resolve('');
  const running = await sandbox.exec({
    role: 'task',
    command: ['node', '--version'],
    stdout: (stream) => {
      printed = text(stream);
    },
    stderr: (stream) => stream.resume(),
    say: debug,
  });
  const { failure } = await running.ended;
  if (failure) return [failed('image', failure)];
  const version = (await printed).trim().replace(/^v/, '');
  if (runsAgor(version)) return [ok('image', `a sandbox starts, and has Node ${version}.`)];
  const observed = `the image has Node ${version}, and Agor's executor needs 22.12 or later.`;
  return [fault('image', observed, 'Name another with --image; docs/guides/acq.md#a-guest-image has a recipe.')];
}
