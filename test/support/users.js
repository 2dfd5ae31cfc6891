import { randomInt } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa, execaSync } from 'execa';
import { printed } from './wait.js';
import { PROJECT, write } from './world.js';

export const isRoot = process.getuid() === 0;

/** Hands the world to an ordinary user, who runs its commands from now on. Returns that user's id. */
export function makeOrdinaryUser(world) {
  if (!isRoot) return process.getuid();
  const id = randomInt(40_000, 60_000);
  mkdirSync(join(world.root, 'product'));
  const { packages } = JSON.parse(readFileSync(join(PROJECT, 'package-lock.json'), 'utf8'));
  const libraries = Object.keys(packages).filter(
    (path) => path && !packages[path].dev && existsSync(join(PROJECT, path)),
  );
  const installed = ['bin', 'dist', 'kits', 'package.json', ...libraries];
  execaSync('cp', ['-a', '--parents', ...installed, join(world.root, 'product')], { cwd: PROJECT });
  world.git(world.root, 'config', '--global', 'safe.directory', '*');
  execaSync('chown', ['-R', `${id}:${id}`, world.root]);
  world.bin = join(world.root, 'product', 'bin', 'agor-sandbox.cjs');
  world.wrappers.push('setpriv', `--reuid=${id}`, `--regid=${id}`, '--clear-groups');
  return id;
}

/** Puts the state folder on a disk of 16 MiB, which only the world's commands see. */
export async function useSmallDisk(t, world) {
  const disk = join(write(join(world.home, '.local', 'keep'), ''), '..');
  const script = 'mount -t tmpfs -o size=16m,nr_inodes=2000 small "$0" && echo mounted && exec cat';
  const holder = execa('unshare', [isRoot ? '-m' : '-Urm', 'sh', '-c', script, disk], { reject: false });
  await printed(holder, 'mounted');
  t.teardown(() => holder.kill());
  world.wrappers.push('nsenter', '-t', String(holder.pid), '-m', ...(isRoot ? [] : ['-U', '--preserve-credentials']));
  world.stateDir = `/proc/${holder.pid}/root${world.stateDir}`;
  return world;
}

/** Under root, has the world's commands see themselves as user 1000, with the same files. */
export function seemOrdinary(world) {
  if (isRoot) world.wrappers.push('unshare', '--map-user=1000', '--map-group=1000');
  return world;
}

/** Has the world's commands run on a host where nftables is not installed. */
export function withoutNft(world) {
  const hide = 'for nft in /usr/sbin/nft /usr/bin/nft; do test -e $nft && mount --bind /dev/null $nft; done; exec "$@"';
  world.wrappers.push('unshare', isRoot ? '-m' : '-Urm', 'sh', '-c', hide, 'sh');
  return world;
}
