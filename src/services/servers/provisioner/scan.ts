import { open, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { decodeText } from '../../../base/files.ts';
import { contains, tryLstat } from '../../../base/paths.ts';
import type { Finding } from './finding.ts';
import { hookFindings, mayBeHook } from './hooks.ts';
import { injectionFindings, isInstructions } from './injection.ts';
import { resolveInside } from './links.ts';

const LONGEST_READ = 8 * 1024 * 1024;
/** Of each severity. */
const MOST_FINDINGS = 100;
const CONFIG_FOLDER = /(^|\/)(\.[^/]+|conf|configs?|etc)\//i;
/** ELF, the Mach-O kinds and Java, WebAssembly, and Windows. */
const PROGRAM = /^(7f454c46|feedfac[ef]|c[ef]faedfe|cafebab[ef]|0061736d|4d5a(..)*?00)/;

async function scanFile(file: string, path: string, size: number): Promise<Finding[]> {
  const handle = await open(file);
  const length = Math.min(size, LONGEST_READ);
  const { buffer } = await handle.read(Buffer.alloc(length), 0, length, 0).finally(() => handle.close());
  const text = decodeText(buffer);
  const isObeyed = isInstructions(path) || mayBeHook(path);
  const isText = isObeyed || !text.slice(0, 8000).includes('\0');
  const findingsIn = (read: string) => [...hookFindings(path, read), ...(isText ? injectionFindings(path, read) : [])];
  const findings = findingsIn(text);
  // A tool may read UTF-8 whatever mark the file starts with.
  const plain = isObeyed ? buffer.toString() : text;
  if (findings.length === 0 && plain !== text) findings.push(...findingsIn(plain));
  if (CONFIG_FOLDER.test(path) && PROGRAM.test(buffer.toString('hex', 0, 16))) {
    const description = 'a compiled program in a folder of settings';
    findings.push({ type: 'suspicious_binary', severity: 'medium', path, description });
  }
  if (isText && size > length) {
    const description = 'only its first 8 MB were scanned';
    findings.push({ type: 'unscanned_file', severity: isObeyed ? 'high' : 'medium', path, description });
  }
  return findings;
}

/** Looks at every file of a checkout that the guest cannot reach yet. High findings come first. */
export async function scan(root: string, abort: AbortSignal): Promise<Finding[]> {
  const found: Record<Finding['severity'], Finding[]> = { high: [], medium: [] };
  const add = (...findings: Finding[]) => {
    for (const finding of findings)
      if (found[finding.severity].length < MOST_FINDINGS) found[finding.severity].push(finding);
  };

  /** A tool goes by the name that it opens, so what a link leads to is judged under the link's `path` as well. */
  async function visit(stored: string, path: string, above: string[]): Promise<void> {
    abort.throwIfAborted();
    const stats = tryLstat(join(root, stored));
    if (stats?.isSymbolicLink()) {
      const target = resolveInside(root, stored);
      if (target === undefined) {
        return add({
          type: 'symlink_escape',
          severity: 'high',
          path,
          description: 'a link that leaves the tracked files',
        });
      }
      const isLoop = target === '' || above.some((folder) => contains(target, folder));
      const matters = /(^|\/)\./.test(path) || isInstructions(path) || mayBeHook(path);
      if (matters && (!isLoop || stored === path)) await visit(target, path, above);
    } else if (stats?.isDirectory()) {
      for (const name of (await readdir(join(root, stored))).sort()) {
        if (name !== '.git') await visit(join(stored, name), join(path, name), [...above, stored]);
      }
    } else if (stats?.isFile()) {
      add(...(await scanFile(join(root, stored), path, stats.size)));
    } else if (stored.includes('\uFFFD')) {
      add({ type: 'unscanned_file', severity: 'high', path, description: 'its name is not UTF-8' });
    }
  }

  await visit('', '', []);
  return [...found.high, ...found.medium];
}
