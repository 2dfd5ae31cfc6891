import { ADVICE } from '../../agor/tools/tools.ts';

/** The tools complain early, so only the start of the output is searched. */
const SEARCHED_BYTES = 256 * 1024;

/** Watches the executor's output for failures whose cause is the sandbox. */
export function adviser(): { watch(chunk: Buffer): void; found: Set<string> } {
  const found = new Set<string>();
  let searched = 0;
  let overlap = '';
  const watch = (chunk: Buffer) => {
    if (searched > SEARCHED_BYTES) return;
    searched += chunk.length;
    const text = overlap + chunk;
    overlap = text.slice(-200);
    for (const [pattern, advice] of ADVICE) if (pattern.test(text)) found.add(advice);
  };
  return { watch, found };
}
