import { dirname } from 'node:path';
import { decodeText, MIB } from '../base/files.ts';
import { readGuestFile } from '../base/guest-files.ts';
import { contains, expandPath, realPath, tryLstat } from '../base/paths.ts';

/* An instruction file can import others by `@PATH`. They are not in the sandbox, so their text goes at its end. */

const IMPORT = /(?<=^|\s)@((?:\\ |[^\s#])+\.(?:md|txt))(?![\w/-])/g;
const CODE = /^```[\s\S]*?^```|`[^`\n]*`/gm;
/** As in Claude Code. */
const DEEPEST = 5;
const MOST_FILES = 100;

export interface ImportRules {
  home: string;
  /** The tool's folder. */
  folder: string;
  isClosed(path: string): boolean;
}

/**
 * The text of all that `file` imports. A file outside the user's settings may lie where a sandbox has worked. So no link
 * leads to it, and it imports only from its own folder.
 */
export function importedBy(file: string, text: string, { home, folder, isClosed }: ImportRules): string {
  const start = realPath(file);
  const isOwn = (path: string) => [realPath(folder), folder, dirname(start)].some((top) => contains(top, path));
  const seen = new Set([start]);
  const follow = (from: string, source: string, isTrusted: boolean, depth: number): string[] =>
    [...source.replace(CODE, '').matchAll(IMPORT)].flatMap(([, name = '']) => {
      const named = expandPath(name.replaceAll('\\ ', ' '), realPath(home), dirname(from));
      const staysTrusted = isTrusted && isOwn(named);
      const path = staysTrusted ? realPath(named) : named;
      const mayRead = (isTrusted || contains(dirname(from), path)) && depth <= DEEPEST && !seen.has(path);
      const fits = seen.size <= MOST_FILES && (tryLstat(path)?.size ?? 0) <= MIB;
      const bytes = mayRead && fits && !isClosed(named) && readGuestFile(path);
      if (!bytes) return [];
      seen.add(path);
      const imported = decodeText(bytes);
      return [`\n\nContents of ${name}:\n\n${imported}`, ...follow(path, imported, staysTrusted, depth + 1)];
    });
  return follow(start, text, true, 1).join('');
}
