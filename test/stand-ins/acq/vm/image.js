import { existsSync, lstatSync, mkdirSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

export const GATEWAY = '127.77.0.1';
export const SSH_AGENT_SOCKET = '/home/agent/.acq/ssh-agent.sock';
const GUEST_PATH = '/opt/image/first:/opt/image/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin';
const HOST_ETC = ['alternatives', 'ld.so.cache', 'ssl/certs', 'ssl/openssl.cnf'];
const HOST_ALIASES = {
  msb: `${GATEWAY} host.microsandbox.internal`,
  // Nothing listens at the second address: only the proxy leads to the host.
  sbx: `${GATEWAY} gateway.docker.internal\n127.77.0.2 host.docker.internal`,
};

// The jail has a single user, who owns its root, so there is nothing to elevate.
const SUDO = `#!/bin/sh
while :; do
  case $1 in
    --) shift; break ;;
    -u) shift 2 ;;
    -*) shift ;;
    *) break ;;
  esac
done
exec env "$@"
`;

function put(path, text, mode) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

export function layOutImage(folder, { backend, nodeVersion, hasHostIds }) {
  const root = join(folder, 'root');
  const etc = join(folder, 'etc');
  for (const path of ['home/agent', 'root', 'tmp', 'run', 'var/tmp', 'var/lib/acq', 'var/etc/sudoers.d']) {
    mkdirSync(join(root, path), { recursive: true });
  }
  put(join(root, 'opt/image/bin/sudo'), SUDO, 0o755);
  const [uid, gid] = hasHostIds ? [process.getuid(), process.getgid()] : [1000, 1000];
  put(join(etc, 'passwd'), `root:x:0:0::/root:/bin/sh\nagent:x:${uid}:${gid}::/home/agent:/bin/sh\n`);
  put(join(etc, 'group'), `root:x:0:\nagent:x:${gid}:\n`);
  put(join(etc, 'hosts'), `127.0.0.1 localhost guest\n::1 localhost\n${HOST_ALIASES[backend]}\n`);
  put(join(etc, 'nsswitch.conf'), 'passwd: files\ngroup: files\nhosts: files\n');
  const node = `#!/bin/sh\n[ "$1" != --version ] || exec echo v${nodeVersion}\nexec /opt/image/bin/node "$@"\n`;
  if (nodeVersion) put(join(root, 'opt/image/first/node'), node, 0o755);
  for (const name of ['gitconfig', 'sudoers.d']) symlinkSync(`/var/etc/${name}`, join(etc, name));
  put(join(folder, 'shared/init.cjs'), readFileSync(join(import.meta.dirname, 'init.cjs')));
}

function systemFolder(path) {
  if (!existsSync(path)) return [];
  return lstatSync(path).isSymbolicLink() ? ['--symlink', readlinkSync(path), path] : ['--ro-bind', path, path];
}

/** The read-only mounts inside writable ones. The guest makes them itself, so that its sudo can take them away. */
export function nestedMounts({ mounts, cannotMount }) {
  const underWritable = ({ path }) => mounts.some((other) => !other.readOnly && path.startsWith(`${other.path}/`));
  return cannotMount ? [] : mounts.filter((mount) => mount.readOnly && underWritable(mount));
}

function workspaceArguments(spec) {
  return spec.mounts
    .filter((mount) => !nestedMounts(spec).includes(mount))
    .sort((a, b) => a.path.length - b.path.length)
    .flatMap(({ path, readOnly }) => [readOnly ? '--ro-bind' : '--bind', path, path]);
}

export const agentIds = (folder) =>
  /^agent:x:(\d+):(\d+)/m.exec(readFileSync(join(folder, 'etc/passwd'), 'utf8')).slice(1);

export function jailArguments(folder, spec) {
  const [uid, gid] = agentIds(folder);
  const links = ['/bin', '/sbin', '/lib', '/lib64'].filter((path) => !isLinked(join(folder, 'root', path)));
  return [
    ['--unshare-all', '--unshare-user', '--uid', uid, '--gid', gid, '--cap-drop', 'ALL', '--hostname', 'guest'],
    // For "sudo mount". The supervisor gives the guest a mount namespace in which that counts.
    spec.cannotMount ? [] : ['--cap-add', 'CAP_SYS_ADMIN'],
    ['--die-with-parent', '--new-session', '--clearenv', '--setenv', 'PATH', GUEST_PATH, '--chdir', '/'],
    ['--bind', join(folder, 'root'), '/', '--ro-bind', '/usr', '/usr', '--proc', '/proc', '--dev', '/dev'],
    links.flatMap(systemFolder),
    ['--bind', join(folder, 'etc'), '/etc'],
    HOST_ETC.flatMap((name) => ['--ro-bind-try', `/etc/${name}`, `/etc/${name}`]),
    ['--ro-bind', process.execPath, '/opt/image/bin/node'],
    // A Node from conda-forge has its libraries beside it.
    ['--ro-bind-try', join(process.execPath, '..', '..', 'lib'), '/opt/image/lib'],
    ['--bind', join(folder, 'shared'), '/.vm'],
    spec.sshAgent ? ['--bind-try', spec.sshAgent, SSH_AGENT_SOCKET] : [],
    workspaceArguments(spec),
  ].flat();
}

/** After a restart the links of the first boot are still in the root; mount points must be filled again. */
function isLinked(path) {
  return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
}
