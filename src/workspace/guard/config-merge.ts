import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type GitConfig, git, parseConfigList } from '../git.ts';
import { type ConfigSite, judgeConfig } from './config-rules.ts';

/** A larger config is not one that ordinary work wrote. */
const LARGEST_CONFIG = 1024 * 1024;

/** Git itself does the parsing, on a private copy, so no file can mean one thing to the guard and another to git. */
async function parse(file: string, bytes: string): Promise<GitConfig | undefined> {
  if (bytes.length > LARGEST_CONFIG) return undefined;
  writeFileSync(file, bytes, 'latin1');
  const { code, stdout } = await git(['config', '--file', file, '--no-includes', '--list', '-z']);
  return code === 0 ? parseConfigList(stdout) : undefined;
}

/** The values of `keys` as the text of a config file. */
function render(config: GitConfig, keys: string[]): string {
  const quoted = (text: string) => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
  const sections = new Map<string, string>();
  for (const key of keys) {
    const [first, last] = [key.indexOf('.'), key.lastIndexOf('.')];
    const section = key.slice(0, first) + (first === last ? '' : ` ${quoted(key.slice(first + 1, last))}`);
    const lines = (config.get(key) ?? []).map((value) => `\t${key.slice(last + 1)} = ${quoted(value)}\n`).join('');
    if (lines !== '') sections.set(section, (sections.get(section) ?? `[${section}]\n`) + lines);
  }
  return [...sections.values()].join('');
}

/** The old config with the harmless changes applied, or undefined if the new one can stay as it is. */
export async function mergeConfig(
  oldBytes: string,
  newBytes: string,
  site: ConfigSite,
  scratchPrefix: string,
): Promise<{ bytes: string; reverted: string[] } | undefined> {
  const scratch = mkdtempSync(scratchPrefix);
  try {
    const merged = join(scratch, 'old');
    const [before, after] = await Promise.all([parse(merged, oldBytes), parse(join(scratch, 'new'), newBytes)]);
    if (!before || !after) return { bytes: oldBytes, reverted: [] };
    const { keep, revert } = judgeConfig(before, after, site);
    if (revert.length === 0) return undefined;
    for (const key of keep.filter((name) => before.has(name)))
      await git(['config', '--file', merged, '--unset-all', key]);
    const added = render(after, keep);
    const kept = readFileSync(merged, 'latin1').replace(/(?<=[^\n])$/, '\n');
    return { bytes: kept + Buffer.from(added).toString('latin1'), reverted: revert };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
