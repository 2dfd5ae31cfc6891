import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { guestDir, guestLauncher } from '../../model/layout.ts';
import type { Plan } from '../../model/plan.ts';

/*
 * Once a pod runs, much of the wait is the start of the guest launcher's Node. So the pod starts its launcher at once.
 * That is held, with named pipes for its stdio, until the main job joins it.
 */

/**
 * `PIPES PROGRAM...`. The pipes go when the program ends. Opening them first frees each `cat` that still waits.
 * A `cat` that starts only after that makes a plain file, which the last line removes.
 */
const HOLD = `at=$1; shift; mkfifo -m 600 "$at.in" "$at.err" "$at.out" || exit
cat "$at.in" | {
  { "$@" 2>&1 >&6 6>&-; rm -f "$at.in" "$at.err" "$at.out" 3<>"$at.in" 4<>"$at.err" 5<>"$at.out"; } | cat >"$at.err" 6>&-
} 6>&1 | cat >"$at.out"
rm -f "$at.err" "$at.out"`;

/** `PIPES PROGRAM...`. With nothing held, it runs the program. It unlinks the pipes, so that nobody else reads them. */
const JOIN = `at=$1; shift; [ -p "$at.out" ] || exec "$@"
exec 3<&0 4>"$at.in" 5<"$at.err" 6<"$at.out"; cat <&3 >&4 2>/dev/null & feed=$!; exec 4>&-
rm -f "$at.in" "$at.err" "$at.out" & cat <&5 >&2 & cat <&6; kill $feed 2>/dev/null; wait`;

const POD_PIPES = '/tmp/.agor-sandbox-standby';

function inShell(script: string, pipes: string, program: string[]): string[] {
  return ['/bin/sh', '-c', script, 'agor-sandbox', pipes, ...program];
}

export function held(pipes: string, program: string[]): string[] {
  return inShell(HOLD, pipes, program);
}

export function joined(pipes: string, program: string[]): string[] {
  return inShell(JOIN, pipes, program);
}

function argumentsFile(runDir: string): string {
  return join(guestDir(runDir), 'main-arguments');
}

function launcherAhead(runDir: string): string[] {
  return ['node', guestLauncher(runDir), '--ahead', argumentsFile(runDir)];
}

/** For the pod to start. */
export function heldLauncher(runDir: string): string[] {
  return held(POD_PIPES, launcherAhead(runDir));
}

/** What to run in place of the main job's `argv`. */
export function joinedExec(plan: Plan, argv: string[]): string[] {
  const launcherArguments = argv.slice(argv.indexOf(guestLauncher(plan.runDir)) + 1);
  writeFileSync(argumentsFile(plan.runDir), JSON.stringify(launcherArguments));
  return [...plan.enter, ...joined(POD_PIPES, launcherAhead(plan.runDir))];
}
