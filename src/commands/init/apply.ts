import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { type Document, isMap, isScalar } from 'yaml';
import type { AgorConfig } from '../../agor/config.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { makePrivateDir, writeAtomic } from '../../base/files.ts';
import { realPath, tryLstat } from '../../base/paths.ts';

/** Sets leaves one by one, so that the keys and comments beside them stay. Returns whether anything changed. */
function merge(document: Document, path: string[], value: unknown): boolean {
  const node = document.getIn(path, true);
  if (typeof value !== 'object' || value === null) {
    if (document.getIn(path) === value) return false;
    document.setIn(path, value);
    return true;
  }
  if (node === undefined || (isScalar(node) && node.value === null)) {
    const map = document.createNode({});
    map.commentBefore = [node?.commentBefore, node?.comment].filter(Boolean).join('\n') || undefined;
    document.setIn(path, map);
  } else if (!isMap(node)) {
    throw new Failure(
      Exit.usage,
      `"${path.join('.')}" in Agor's config.yaml is not a plain mapping.`,
      'Add the lines by hand.',
    );
  }
  return Object.entries(value)
    .map(([key, inner]) => merge(document, [...path, key], inner))
    .includes(true);
}

/** Writes the settings into Agor's config.yaml. Undefined if it already had them. */
export function applySettings(
  config: AgorConfig,
  execution: object,
  retired: string[],
): { backup?: string } | undefined {
  const { document } = config;
  if (isScalar(document.contents) && document.contents.value === null) document.contents = null;
  const isChanged = merge(document, ['execution'], execution);
  const removed = retired.filter((key) => document.deleteIn(['execution', key]));
  if (!isChanged && removed.length === 0) return undefined;
  return saveConfig(config);
}

/** The document as text, with the line ends of the text that it was read from. */
export function inLineEndsOf(text: string | undefined, document: Document): string {
  const written = document.toString({ lineWidth: 0, flowCollectionPadding: false });
  return written.replace(/\r?\n/g, /\r\n?/.exec(text ?? '')?.[0] ?? '\n');
}

/** Writes the changed document, or `bytes` in its place, and keeps the old file beside it. */
export function saveConfig({ file, text, document }: AgorConfig, bytes?: Buffer): { backup?: string } {
  const target = realPath(file);
  const backup = text === undefined ? undefined : `${target}.${new Date().toISOString().replace(/\D/g, '')}.bak`;
  makePrivateDir(dirname(target));
  const stats = tryLstat(target);
  if (backup) writeAtomic(backup, readFileSync(target), stats);
  writeAtomic(target, bytes ?? inLineEndsOf(text, document), stats);
  return { backup };
}
