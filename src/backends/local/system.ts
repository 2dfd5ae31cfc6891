import { readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { listDir, readText } from '../../base/files.ts';
import { tryLstat } from '../../base/paths.ts';

export const SYSTEM_FOLDERS = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/libx32'];

/** What installed programs need of /etc. The rest stays out, since it holds the host's own settings and secrets. */
const ETC_NAMES = `alternatives ld.so.* localtime timezone *-release debian_version protocols services mime.types magic*
  fonts terminfo inputrc shells locale.* gai.conf crypto-policies gnutls ca-certificates xml sgml papersize
  java* .java gradle groovy python[0-9]* perl php R mono chromium.d ImageMagick* ghostscript texmf postgresql-common
  manpath.config man_db.conf groff libreoffice dictionaries-common emacs ocamlfind.conf* odbcinst.ini
  matplotlibrc asciidoc highlight a2ps*.cfg enscript.cfg chktexrc latex2html.conf povray octaverc gprc openmpi OpenCL
  dotnet fpc*.cfg lazarus* ldc2.conf gnucobol nim racket sbclrc jython lcovrc nsisconf.nsh avrdude.conf quilt.quiltrc`;
const ETC_PARTS = `ssl/certs ssl/cert.pem ssl/openssl.cnf pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem
  pki/tls/openssl.cnf maven/m2.conf maven/logging dpkg/origins nginx/mime.types`;
/** The parts of installed programs that their packages build or keep in /var. Its other folders hold the host's data. */
const VAR_PARTS = `lib/dpkg lib/texmf lib/ghc lib/gems lib/aspell lib/ispell lib/ghostscript lib/libreoffice
  spool/libreoffice cache/fontconfig cache/postgresql/dicts`;

export const GUEST_SHELL = tryLstat('/bin/bash') ? '/bin/bash' : '/bin/sh';
export const GUEST_PATH = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin'];

/** All that a local guest sees of the system, read-only. */
export function systemPaths(): string[] {
  const wanted = new RegExp(`^(${ETC_NAMES.replaceAll('.', '\\.').replaceAll('*', '.*').replace(/\s+/g, '|')})$`);
  const inEtc = [...listDir('/etc').filter((name) => wanted.test(name)), ...ETC_PARTS.split(/\s+/)];
  const inVar = VAR_PARTS.split(/\s+/).map((name) => `/var/${name}`);
  // Bubblewrap reads the whole table of mounts after each one, so /sys, with its dozen, comes last.
  return [...SYSTEM_FOLDERS, ...inEtc.map((name) => `/etc/${name}`), ...inVar, '/sys'].filter(tryLstat);
}

/** Folders in memory where programs expect that any user can write. */
const SCRATCH = ['/run/lock', '/var/lib/php/sessions'];

/** A link into /usr is made again, which is quicker than a mount. */
function showOptions(path: string): string[] {
  const target = tryLstat(path)?.isSymbolicLink() ? readlinkSync(path) : '';
  return /^(\/|\.\.\/)?usr\//.test(target)
    ? ['--symlink', target, path]
    : ['--dir', dirname(path), '--ro-bind-try', path, path];
}

/**
 * In its cgroup namespace a guest is at the root, so that is where Java, Node and Go look for their limits of memory and
 * processors. `own` is as in /proc/self/cgroup, of either version. A path with `..` lies outside the launcher's sight.
 */
export function cgroupMounts(own: string): [source: string, target: string][] {
  return [...own.matchAll(/^\d+:(|memory|cpu|cpu,cpuacct):(\/(?!\.\.).+)$/gm)].map(([, kind = '', path = '']) => {
    const root = join('/sys/fs/cgroup', kind);
    return [join(root, path), root];
  });
}

/** `limits` are the sandbox's own cgroups, which take the place of the launcher's. */
export function systemOptions(limits: { root: string; folder: string }[]): string[] {
  const inherited = cgroupMounts(readText('/proc/self/cgroup') ?? '').filter(
    ([source, target]) => tryLstat(source) && !limits.some(({ root }) => root === target),
  );
  const cgroups = [...inherited, ...limits.map(({ root, folder }) => [folder, root])];
  return [
    ...SCRATCH.flatMap((path) => ['--perms', '1777', '--dir', path]),
    ...['--symlink', '/run', '/var/run', '--symlink', '/run/lock', '/var/lock'],
    ...systemPaths().flatMap(showOptions),
    ...cgroups.flatMap((mount) => ['--ro-bind', ...mount]),
    ...['--proc', '/proc', '--dev', '/dev', '--chmod', '1777', '/dev/shm'],
  ];
}

/** A Node install's programs and libraries (npm is among them), or the lone binary if it is not in one. */
export function nodePaths(node: string): string[] {
  const prefix = dirname(dirname(node));
  return tryLstat(join(prefix, 'lib', 'node_modules', 'npm')) ? [dirname(node), join(prefix, 'lib')] : [node];
}
