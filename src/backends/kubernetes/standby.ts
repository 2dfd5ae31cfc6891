import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readText } from '../../base/files.ts';
import { tryLstat } from '../../base/paths.ts';

/*
 * Most of a launch into a waiting pod is `kubectl exec` and the guest launcher's start. So a spare makes that call
 * ahead, with named pipes for its stdio, and the task that claims the spare joins them.
 */

/** When the call ends, its pipes are removed, so that a task makes its own. Opening them first frees a `cat` that waits. */
const HOLD = `at=$1; shift; mkfifo -m 600 "$at.in" "$at.out" || exit
cat "$at.in" | { "$@" 2>"$at.err"; rm "$at.in" "$at.out" 3<>"$at.in" 4<>"$at.out"; } | cat >"$at.out"`;

const JOIN = `exec 3<&0; cat <&3 >"$1.in" 2>/dev/null & cat "$1.out"; kill $! 2>/dev/null; cat "$1.err" >&2`;

function stem(runDir: string): string {
  return join(runDir, 'standby');
}

/** The program that holds `call` open until a task joins it. */
export function holdCall(runDir: string, call: string[]): string[] {
  writeFileSync(`${stem(runDir)}.json`, JSON.stringify(call));
  return ['/bin/sh', '-c', HOLD, 'agor-sandbox', stem(runDir), ...call];
}

/** The program to run in place of `call`, if that very call is being held. */
export function joinCall(runDir: string, call: string[]): string[] | undefined {
  const at = stem(runDir);
  if (!tryLstat(`${at}.out`) || readText(`${at}.json`) !== JSON.stringify(call)) return undefined;
  return ['/bin/sh', '-c', JOIN, 'agor-sandbox', at];
}
