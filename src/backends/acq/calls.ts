import { Exit, Failure } from '../../base/failure.ts';
import type { BackendPlan } from '../../model/plan.ts';
import { usaiKey } from '../../model/secrets.ts';
import type { Mount } from '../../model/spec.ts';
import { quickStep } from '../../model/step.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Flavour } from './flavour.ts';

export interface AcqHost {
  name: string;
  acq: string;
  flavour: Flavour;
  settings: Settings;
  kitTemplate: string;
  tierHosts: string;
  /** The sandbox gets its own key, not acq's global one. */
  ownKey: boolean;
  /** acq's global secrets stay out. */
  ownStore: boolean;
  sshAgent?: string;
}

function mountArgument({ path, readOnly }: Mount): string {
  const character = /[:,;\n]/.exec(path)?.[0];
  if (character === undefined) return readOnly ? `${path}:ro` : path;
  const what = `acq cannot mount ${JSON.stringify(path)}, because its path contains ${JSON.stringify(character)}.`;
  throw new Failure(Exit.input, what, 'Rename that folder, or use --backend local.');
}

interface Wanted {
  name: string;
  mounts: Mount[];
  /** The folder of the egress kit. */
  kit: string;
  flags: string[];
  leftovers?: string[];
}

/** Every call to acq in the life of one sandbox. */
export function acqCalls(
  { acq, flavour, settings, ownKey }: AcqHost,
  { name, mounts, kit, flags, leftovers }: Wanted,
): Pick<BackendPlan, 'create' | 'enter' | 'remove'> {
  const create = [
    ...[acq, 'create', settings.acqAgent, ...mounts.map(mountArgument), '--name', name],
    ...[kit, ...settings.kit].flatMap((reference) => ['--kit', reference]),
    ...(settings.image ? ['--image', settings.image] : []),
    ...flags,
  ];
  // acq refuses to create before the key is stored, and "acq rm" leaves the key behind.
  const secret = (verb: string) => quickStep(`acq secret ${verb}`, [acq, 'secret', verb, name, 'usai'], settings);
  return {
    create: [
      // It stores the key, and then fails if another backend is installed but logged out. With no key the create fails.
      ...(ownKey ? [{ ...secret('set'), stdin: usaiKey(settings.usaiKeyFile), mayFail: true }] : []),
      { what: 'acq create', argv: create, timeoutMs: settings.createTimeout },
    ],
    enter: [acq, ...flavour.enter(name)],
    remove: {
      steps: [quickStep('acq rm', [acq, 'rm', name], settings), ...(ownKey ? [secret('rm')] : [])],
      list: quickStep('acq ls', [acq, 'ls', '-q'], settings),
      leftovers,
    },
  };
}
