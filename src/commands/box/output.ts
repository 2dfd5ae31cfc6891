import { printJson, warn, writeAll } from '../../base/output.ts';
import { waitFor } from '../../base/wait.ts';
import { findRun } from '../../boxes/find.ts';
import { KEPT_MIB, outputRange, readOutput } from '../../boxes/store/output.ts';
import { isLive, runFolder } from '../../boxes/store/runs.ts';
import type { Invocation } from '../../settings/settings.ts';
import { numberFlag } from '../flags.ts';
import { exitCodeOf, runView } from './views.ts';

/** How many bytes at the end are the start of a UTF-8 character whose rest has not come yet. */
function unfinishedBytes(bytes: Buffer): number {
  for (let count = 1; count <= Math.min(3, bytes.length); count++) {
    const byte = bytes[bytes.length - count] ?? 0;
    if (byte < 0x80) return 0;
    if (byte >= 0xc0) return count < 2 + Number(byte >= 0xe0) + Number(byte >= 0xf0) ? count : 0;
  }
  return 0;
}

export async function output(call: Invocation): Promise<number> {
  const { settings, flags, words } = call;
  const { stateDir, json } = settings;
  const from = numberFlag(call, 'offset', 0) ?? 0;
  const found = findRun(stateDir, words[0] ?? '', words[1]);
  const folder = runFolder(stateDir, found);
  const chunks: Buffer[] = [];
  let offset = from;
  let truncated = false;

  /** Passes on what has been written so far. False once nobody reads. */
  const catchUp = (): boolean => {
    for (const { end } = outputRange(folder); offset < end; ) {
      const { start, bytes } = readOutput(folder, offset);
      if (start > offset) {
        truncated = true;
        warn(`${start - offset} bytes from offset ${offset} are gone: a run keeps its last ${KEPT_MIB} MiB of output.`);
      }
      offset = start + bytes.length;
      if (bytes.length === 0) break;
      if (json) chunks.push(Buffer.from(bytes));
      else if (!writeAll(1, bytes)) return false;
    }
    return true;
  };
  const run = await waitFor(folder, () => {
    // The state comes first: a run that had ended by then has no more output to come.
    const latest = findRun(stateDir, found.boxId, found.id);
    // JSON is printed once, at the end, so it is read then too and the cap bounds it.
    const goesOn = flags.follow && isLive(latest);
    if (json && goesOn) return undefined;
    if (!catchUp()) return 'closed' as const;
    return goesOn ? undefined : latest;
  });
  if (run === 'closed') return 0;

  if (json) {
    const bytes = Buffer.concat(chunks);
    const held = isLive(run) ? unfinishedBytes(bytes) : 0;
    const text = bytes.toString('utf8', 0, bytes.length - held);
    printJson({ run_id: run.id, output: text, next_offset: offset - held, truncated, run: runView(stateDir, run) });
  }
  if (!flags.follow) return 0;
  if (run.reason) warn(`${run.id} ${run.state}: ${run.reason}`);
  return exitCodeOf(run);
}
