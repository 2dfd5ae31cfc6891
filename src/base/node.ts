import { dirname, join } from 'node:path';
import { readText } from './files.ts';
import { realPath, whichAll } from './paths.ts';

export interface NodeProgram {
  path: string;
  version: string;
  /** Whether it is 22.12 or later, as Agor's executor requires. */
  runsAgor: boolean;
}

export function runsAgor(version: string): boolean {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  return major > 22 || (major === 22 && minor >= 12);
}

function describe(path: string, version: string): NodeProgram {
  return { path, version, runsAgor: runsAgor(version) };
}

/** Read from its headers, since a dry run spawns nothing. A version manager's shim has none, and is passed over. */
function installedVersion(path: string): string {
  const header = readText(join(dirname(path), '..', 'include', 'node', 'node_version.h')) ?? '';
  return ['MAJOR', 'MINOR', 'PATCH']
    .map((part) => new RegExp(`NODE_${part}_VERSION (\\d+)`).exec(header)?.[1] ?? 0)
    .join('.');
}

/** The Node for the executor: ours if it is new enough, else the first on PATH that is, else ours after all. */
export function findNode(): NodeProgram {
  const own = describe(realPath(process.execPath), process.versions.node);
  if (own.runsAgor) return own;
  const others = [...new Set(whichAll('node').map(realPath))].filter((path) => path !== own.path);
  return others.map((path) => describe(path, installedVersion(path))).find((node) => node.runsAgor) ?? own;
}
