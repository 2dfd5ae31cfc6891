import * as z from 'zod/mini';
import { someText } from '../../base/json.ts';
import { realPath } from '../../base/paths.ts';
import { askDaemon, lookUp, rowsOf } from '../daemon.ts';
import type { Task } from '../task.ts';

/* What one of Agor's own commands is about, from its parameters or else from the daemon. */

const paramsSchema = z.object({
  repoId: someText,
  branchId: someText,
  branchPath: someText,
  branchPaths: z.catch(z.array(someText), []),
  removal: z.catch(z.object({ branchPath: someText }), {}),
  repoPath: someText,
  referencePath: someText,
  outputPath: someText,
  path: someText,
  url: someText,
  filePath: someText,
  subpath: someText,
  operation: someText,
  provisioningAttemptId: someText,
  operationId: someText,
  executionId: someText,
  generation: z.optional(z.unknown()),
});

export function upkeepParams({ payload }: Task) {
  return paramsSchema.parse(payload.params);
}

function absolute(paths: (string | undefined)[]): string[] {
  return paths.flatMap((path) => (path?.startsWith('/') ? realPath(path) : []));
}

function namedForRemoval(task: Task): string[] | undefined {
  if (!/^(git\.branch\.(remove|clean)|git\.repo\.delete|branch\.(clean|archive|delete))$/.test(task.command))
    return undefined;
  const { branchPath, branchPaths, removal, repoPath } = upkeepParams(task);
  const repository = task.command === 'git.repo.delete' ? repoPath : undefined;
  return absolute([branchPath, task.cwd, removal.branchPath, repository, ...branchPaths]);
}

/** The folders that a command removes or cleans. Old Agor names a repository to delete by its id alone. */
export async function pathsRemovedBy(task: Task): Promise<string[] | undefined> {
  const { repoId } = upkeepParams(task);
  const named = namedForRemoval(task);
  if (!named || task.command !== 'git.repo.delete' || repoId === undefined) return named;
  const page = await askDaemon(task, `/branches?repo_id=${encodeURIComponent(repoId)}&$limit=1000`);
  const branches = rowsOf(z.object({ repo_id: someText, path: someText }), page?.body);
  const paths = branches.filter((branch) => branch.repo_id === repoId).map(({ path }) => path);
  return [...named, ...absolute([(await lookUp(task, 'repos', repoId)).local_path, ...paths])];
}

/** Old Agor sends the same command for archiving and for deleting, so only the daemon can say which it was. */
export async function wasDeleted(task: Task): Promise<boolean> {
  if (task.command === 'branch.delete' || task.command === 'git.repo.delete') return true;
  const id = task.command === 'git.branch.remove' ? upkeepParams(task).branchId : undefined;
  const reply = id === undefined ? undefined : await askDaemon(task, `/branches/${encodeURIComponent(id)}`);
  return reply?.status === 404 && z.object({ name: z.literal('NotFound') }).safeParse(reply.body).success;
}

/** The file or folder in the branch that a command reads or writes by name. */
export function fileNamedBy(task: Task): string | undefined {
  const { filePath, subpath } = upkeepParams(task);
  if (task.command.startsWith('branch.agor-yml.')) return '.agor.yml';
  if (task.command === 'branch.upload.materialize') return '.agor/session-staging';
  return task.command.startsWith('branch.') ? (filePath ?? subpath) : undefined;
}

export async function branchPathOf(task: Task): Promise<string | undefined> {
  return task.cwd || (await lookUp(task, 'branches', upkeepParams(task).branchId)).path;
}

/** The folders in which a host command runs git. Undefined if that could be any. */
export async function concernedPaths(task: Task): Promise<string[] | undefined> {
  if (/\.auth-file$|^unix\.sync-user$/.test(task.command)) return [];
  const { branchId, repoId, branchPath, repoPath, referencePath, outputPath, path, url } = upkeepParams(task);
  const named = absolute([task.cwd, branchPath, repoPath, referencePath, outputPath, path, url]);
  named.push(...(namedForRemoval(task) ?? []));
  if (named.length > 0) return named;
  // A branch that is being added has no folder yet.
  const [branch, repository] = await Promise.all([lookUp(task, 'branches', branchId), lookUp(task, 'repos', repoId)]);
  const found = absolute([branch.path, repository.local_path]);
  return found.length > 0 ? found : undefined;
}
