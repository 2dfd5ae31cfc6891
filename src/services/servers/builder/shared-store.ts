import { randomHex } from '../../../base/ids.ts';
import type { ServiceSettings } from '../../../settings/settings.ts';
import { Refusal } from '../refusal.ts';
import { runAfterwards, scratchFolder } from '../scratch.ts';
import { choiceFlags, type Engine, type Probe, SCRATCH } from './engine.ts';

/** Docker, or podman's machine on macOS, whose images are the user's too. Returns why not, if it does not work. */
export async function openSharedStore(
  name: string,
  program: string,
  { buildNetwork, buildIsolation }: ServiceSettings,
  probe: Probe,
): Promise<Engine | string> {
  if (buildIsolation === 'chroot') return 'it has no chroot isolation';
  const trouble = await probe([program, 'images', '--quiet']);
  if (trouble) return trouble;
  const label = `agor-sandbox.builder=${randomHex(16)}`;
  runAfterwards([program, 'image', 'prune', '--all', '--force', '--filter', `label=${label}`]);
  const network = buildNetwork === 'private' ? [] : ['--network', buildNetwork];
  return {
    name,
    env: {},
    scratch: scratchFolder(...SCRATCH),
    pull: ({ full }) => [program, 'pull', '--quiet', full],
    build: ({ dockerfile, context, idFile }, choices) => [
      ...[program, 'build', ...network, '--force-rm', '--label', label],
      ...[...choiceFlags(choices), '--iidfile', idFile, '--file', dockerfile, context],
    ],
    // Docker pushes by name alone, so the name is borrowed if it is free.
    async push(id, { full }, run) {
      if (await run([program, 'image', 'inspect', '--format', '{{.Id}}', full])) {
        throw new Refusal(409, 'name_taken', `The host has an image named ${full}. Push under another tag.`);
      }
      // An image goes with its last name, so it keeps one of ours.
      const keeper = `localhost/agor-sandbox/built:${id}`;
      try {
        const isNamed = (await run([program, 'tag', id, keeper])) && (await run([program, 'tag', id, full]));
        return isNamed && (await run([program, 'push', full]));
      } finally {
        await probe([program, 'rmi', full]);
      }
    },
    remove: (id) => [program, 'rmi', id],
  };
}
