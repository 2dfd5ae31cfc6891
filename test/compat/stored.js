// A state folder as a fixture. What differs between machines is replaced by a name in angle brackets.
import { createHash } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT, read, write } from '../support/world.js';

/** Written out here, because the names of stored files are part of the promise. */
const digest = (...parts) => createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);

function substitutions(world) {
  return Object.entries({
    '<user-1 in the worktree>': digest('user-1', world.worktree),
    '<user-2 in the worktree>': digest('user-2', world.worktree),
    '<the git directory>': digest(world.gitDir),
    '<root>': world.root,
    '<project>': PROJECT,
  });
}

export function packState(world) {
  const boot = read('/proc/sys/kernel/random/boot_id').trim();
  const pairs = [...substitutions(world), ['an-earlier-boot', boot]];
  const portable = (text) => pairs.reduce((rest, [name, value]) => rest.replaceAll(value, name), text);
  const files = readdirSync(world.stateDir, { recursive: true })
    .filter((path) => /^(leases|guard|agents|boxes)\/|^run\/[^/]+\/(box\.json|secrets\/.*)$/.test(path))
    .filter((path) => statSync(join(world.stateDir, path)).isFile());
  return Object.fromEntries(files.sort().map((path) => [portable(path), portable(read(join(world.stateDir, path)))]));
}

export function unpackState(world, files) {
  const local = (text) => substitutions(world).reduce((rest, [name, value]) => rest.replaceAll(name, value), text);
  for (const [path, text] of Object.entries(files)) write(join(world.stateDir, local(path)), local(text));
}
