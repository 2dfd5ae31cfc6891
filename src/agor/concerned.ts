import { textField } from '../base/json.ts';
import { realPath } from '../base/paths.ts';
import { pathsRemovedBy } from './commands.ts';
import { lookUp } from './daemon.ts';
import { type Payload, param } from './payload.ts';

const PATH_PARAMS = ['cwd', 'branchPath', 'repoPath', 'referencePath', 'outputPath', 'path', 'url'];

/** The folders in which a host command runs git. Undefined if that could be any. */
export async function concernedPaths(payload: Payload): Promise<string[] | undefined> {
  if (/\.auth-file$|^unix\.sync-user$/.test(payload.command)) return [];
  const named = [...PATH_PARAMS.map((name) => param(payload, name)), ...(pathsRemovedBy(payload) ?? [])];
  const absolute = named.filter((path): path is string => path?.startsWith('/') === true);
  if (absolute.length > 0) return absolute.map(realPath);
  // A branch that is being added has no folder yet.
  const rows = [
    lookUp(payload, 'branches', param(payload, 'branchId')),
    lookUp(payload, 'repos', param(payload, 'repoId')),
  ];
  const [branch, repository] = await Promise.all(rows);
  const found = [textField(branch, 'path'), textField(repository, 'local_path')].filter((path) => path !== undefined);
  return found.length > 0 ? found.map(realPath) : undefined;
}
