import { constants, createWriteStream, type Stats } from 'node:fs';
import { chmod, mkdir, readdir, readlink, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import ignoreModule from '@balena/dockerignore';
import { errorCode } from '../../../base/failure.ts';
import { decodeText } from '../../../base/files.ts';
import { passOver } from '../../../protocol/debug.ts';
import { failed, invalid, Refusal } from '../refusal.ts';
import { type Pinned, pin, withPinned } from './pinned.ts';

/** Its types declare a default export, but the module itself is the function. */
const dockerignore = ignoreModule as unknown as typeof ignoreModule.default;

const MOST_BYTES = 2 * 1024 ** 3;
const MOST_FILES = 200_000;
const LONGEST_TEXT = 256 * 1024;
/** In the order in which the engines look for them. */
const IGNORE_FILES = ['.containerignore', '.dockerignore'];

export async function readSmallFile({ handle }: Pinned, field: string): Promise<string> {
  const stats = await handle.stat();
  if (!stats.isFile() || stats.size > LONGEST_TEXT) throw invalid(`${field} must be a file of at most 256 KB.`);
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(stats.size), 0, stats.size, 0);
  return decodeText(buffer.subarray(0, bytesRead));
}

/** Returns whether an entry can be left out. The engine applies the same rules again, to what is copied. */
async function ignoreRules(context: Pinned): Promise<(path: string, isFolder: boolean) => boolean> {
  for (const name of IGNORE_FILES) {
    const rules = await withPinned(pin(`${context.path}/${name}`), (file) => readSmallFile(file, name)).catch(
      passOver("a build's ignore file"),
    );
    if (rules === undefined) continue;
    const matcher = dockerignore({ ignorecase: false }).add(rules);
    const hasExceptions = /^\s*!/m.test(rules);
    return (path, isFolder) => !(isFolder && hasExceptions) && matcher.ignores(path);
  }
  return () => false;
}

/**
 * Copies the context where the guest cannot reach it. The engine would otherwise follow whatever link the guest put
 * in place after the check. Links are copied as links, which an engine resolves within the context.
 */
export async function copyContext(
  context: Pinned,
  destination: string,
  abort: AbortSignal,
  isHidden: (stats: Stats) => boolean,
): Promise<void> {
  if (!(await context.handle.stat()).isDirectory()) throw invalid('context_dir is not a folder.');
  const isIgnored = await ignoreRules(context);
  let [bytes, files] = [0, 0];

  async function copy(source: Pinned, path: string): Promise<void> {
    const stats = await source.handle.stat();
    const copied = join(destination, path);
    const mode = stats.mode & 0o777;
    if (isHidden(stats)) return;
    if (stats.isDirectory()) {
      await mkdir(copied);
      await copyEntries(source, path);
      await chmod(copied, mode | constants.S_IRWXU);
    } else if (stats.isFile()) {
      bytes += stats.size;
      if (bytes > MOST_BYTES) throw failed('The context is larger than 2 GB. Narrow it, or add a .dockerignore.');
      // A file that grows meanwhile is cut at the size that was counted.
      const content = stats.size === 0 ? [] : source.handle.createReadStream({ end: stats.size - 1 });
      await pipeline(content, createWriteStream(copied), { signal: abort });
      await chmod(copied, mode);
    }
  }

  async function copyEntries(folder: Pinned, parent: string): Promise<void> {
    for (const entry of await readdir(folder.path, { withFileTypes: true })) {
      abort.throwIfAborted();
      const [source, path] = [`${folder.path}/${entry.name}`, join(parent, entry.name)];
      // The engine itself reads an ignore file, and would follow a link there.
      if (IGNORE_FILES.includes(path) ? !entry.isFile() : isIgnored(path, entry.isDirectory())) continue;
      if (++files > MOST_FILES) throw failed(`The context has over ${MOST_FILES} files. Add a .dockerignore.`);
      try {
        if (entry.isSymbolicLink()) await symlink(await readlink(source), join(destination, path));
        else if (entry.isFile() || entry.isDirectory()) await withPinned(pin(source), (opened) => copy(opened, path));
      } catch (error) {
        if (error instanceof Refusal) throw error;
        throw failed(`${JSON.stringify(path)} in the context could not be copied (${errorCode(error)}).`);
      }
    }
  }

  await copy(context, '');
}
