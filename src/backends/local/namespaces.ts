import { Exit, Failure } from '../../base/failure.ts';
import { readText } from '../../base/files.ts';
import { lastWords, run } from '../../base/spawn.ts';
import { NAMESPACES, WITHOUT_PRIVILEGE } from './jail-plan.ts';

/** Each switch, the value at which it forbids user namespaces, and one that allows them. */
const SWITCHES = [
  ['kernel.apparmor_restrict_unprivileged_userns', '1', '0'],
  ['kernel.unprivileged_userns_clone', '0', '1'],
  ['user.max_user_namespaces', '0', '15000'],
] as const;

function howToAllow(): string {
  const closed = SWITCHES.find(([name, off]) => readText(`/proc/sys/${name.replace('.', '/')}`)?.trim() === off);
  if (closed) return `Allow them with "sudo sysctl -w ${closed[0]}=${closed[2]}", and keep that in /etc/sysctl.d.`;
  return (
    'In Docker, start the container with "--security-opt seccomp=unconfined --security-opt apparmor=unconfined ' +
    '--security-opt systempaths=unconfined". Elsewhere, run "sudo sysctl -w user.max_user_namespaces=15000".'
  );
}

export async function checkNamespaces(bwrap: string): Promise<Failure | undefined> {
  const jail = [bwrap, ...NAMESPACES, ...WITHOUT_PRIVILEGE, '--ro-bind', '/', '/', '--proc', '/proc'];
  const result = await run([...jail, '/bin/sh', '-c', ':'], { env: {}, timeoutMs: 20_000 });
  if (/Unknown option/.test(result.stderr)) {
    return new Failure(
      Exit.setup,
      `${bwrap} is too old to keep a guest from making namespaces.`,
      'Install bubblewrap 0.8 or later.',
    );
  }
  if (result.code === 0) return undefined;
  const what = `this host forbids the user namespaces that the local backend needs (${lastWords(result, 1)}).`;
  return new Failure(Exit.setup, what, howToAllow());
}
