import { withLock } from '../../model/lock.ts';
import { type Baseline, readBaseline, writeBaseline } from './baseline.ts';
import { parseConfig, type Setting, withSettings } from './config.ts';
import { baselinesFor } from './live.ts';
import { fileBytes, readContent } from './scan.ts';

type Written = [key: string, value: string][];

async function join(stateDir: string, baseline: Baseline | undefined, written: Written): Promise<void> {
  const path = `${Object.values(baseline?.holders ?? {})[0]?.gitDir}/config`;
  const content = baseline?.files[path]?.content;
  if (!baseline || content?.type !== 'file') return;
  const [before, now] = await Promise.all([content.bytes, fileBytes(readContent(path)) ?? ''].map(parseConfig));
  const settings = [...new Map(written)]
    .filter(([key, value]) => now?.get(key)?.includes(value))
    .map(([key, value]): Setting => [key, before?.get(key) ?? [], [value]]);
  content.bytes = await withSettings(content.bytes, settings);
  writeBaseline(stateDir, baseline);
}

/** Takes settings that upkeep wrote into the baseline of each of its repositories whose config has them now. */
export async function joinBaselines(stateDir: string, paths: string[] | undefined, written: Written): Promise<void> {
  for (const { id } of baselinesFor(stateDir, paths)) {
    await withLock(stateDir, `guard-${id}`, () => join(stateDir, readBaseline(stateDir, id), written));
  }
}
