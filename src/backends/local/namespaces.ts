import { Exit, Failure } from '../../base/failure.ts';
import { readText } from '../../base/files.ts';
import { lastWords, run } from '../../base/spawn.ts';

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

/** Tries the namespaces that a jail needs, with the nested one that its system call filter starts in. */
export async function checkNamespaces(bwrap: string): Promise<Failure | undefined> {
  const jail = [bwrap, '--unshare-user', '--unshare-pid', '--unshare-net', '--ro-bind', '/', '/', '--proc', '/proc'];
  const nested = ['/bin/sh', '-c', 'if command -v unshare >/dev/null; then exec unshare --user true; fi'];
  const result = await run([...jail, ...nested], { env: { PATH: '/usr/bin:/bin' }, timeoutMs: 20_000 });
  if (result.code === 0) return undefined;
  const what = `this host forbids the user namespaces that the local backend needs (${lastWords(result, 1)}).`;
  return new Failure(Exit.setup, what, howToAllow());
}
