import { constants } from 'node:fs';
import { type FileHandle, open, realpath } from 'node:fs/promises';
import { relative, resolve } from 'node:path';
import { errorCode } from '../../../base/failure.ts';
import { contains } from '../../../base/paths.ts';
import { forbidden, invalid } from '../refusal.ts';

const isLinux = process.platform === 'linux';
/** macOS's O_NOFOLLOW_ANY refuses a link anywhere in the path. O_NONBLOCK keeps a FIFO from holding the open. */
const NO_LINKS = constants.O_RDONLY | constants.O_NONBLOCK | (isLinux ? constants.O_NOFOLLOW : 0x20000000);

/** An open file or folder of the workspace. The guest may swap any name for a link at any time, but not this. */
export interface Pinned {
  handle: FileHandle;
  /** Leads to the very thing that was opened. */
  path: string;
}

/** Opens an entry of a pinned folder, and fails if it is a link. */
export async function pin(path: string): Promise<Pinned> {
  const handle = await open(path, NO_LINKS);
  return { handle, path: isLinux ? `/proc/self/fd/${handle.fd}` : path };
}

export async function withPinned<T>(opening: Promise<Pinned>, work: (pinned: Pinned) => Promise<T>): Promise<T> {
  const pinned = await opening;
  try {
    return await work(pinned);
  } finally {
    await pinned.handle.close();
  }
}

/** Opens what a caller named, links resolved, if it lies in the workspace. */
export async function pinInside(workspace: string, path: string, field: string): Promise<Pinned> {
  // The same words for both, so that the caller learns nothing of what exists on the host.
  const refusal = forbidden(
    `${field} does not exist, or leads outside the workspace and the provisioned repositories.`,
  );
  const real = await realpath(resolve(workspace, path)).catch(() => undefined);
  if (real === undefined || !contains(workspace, real)) throw refusal;
  try {
    let pinned = await pin(workspace);
    for (const segment of relative(workspace, real).split('/').filter(Boolean)) {
      pinned = await withPinned(Promise.resolve(pinned), (folder) => pin(`${folder.path}/${segment}`));
    }
    return pinned;
  } catch (error) {
    throw invalid(`${field} cannot be opened (${errorCode(error)}).`);
  }
}
