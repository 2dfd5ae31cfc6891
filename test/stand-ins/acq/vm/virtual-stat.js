// Unless told otherwise, msb keeps a guest's modes and links in extended attributes. This leaves what the host sees.
import { chmodSync, lstatSync, readdirSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

function flatten(folder, since) {
  for (const name of readdirSync(folder)) {
    const path = join(folder, name);
    const stats = lstatSync(path);
    if (stats.isDirectory()) flatten(path, since);
    if (stats.birthtimeMs < since) continue;
    if (stats.isFile()) chmodSync(path, 0o600);
    if (!stats.isSymbolicLink()) continue;
    const target = readlinkSync(path);
    rmSync(path);
    writeFileSync(path, target, { mode: 0o600 });
  }
}

export function hideFromHost({ mounts, virtualMounts = [] }, since) {
  for (const { path, readOnly } of mounts) if (!readOnly && virtualMounts.includes(path)) flatten(path, since);
}
