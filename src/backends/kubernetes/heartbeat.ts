import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { quoteWords } from '../../base/shell.ts';
import { guestDir } from '../../model/layout.ts';
import { passOver } from '../../protocol/debug.ts';
import { type Canary, PROBE } from './closed.ts';
import { heldLauncher } from './standby.ts';

/* A pod lives for as long as a file on the shared volume keeps changing. That needs no API server and no common clock. */

const BEAT_MS = 2000;

/** Where the pod has the file of `verdictFile`. */
export const VERDICT_IN_POD = '/agor-sandbox/verdict';

/**
 * The pod's first process. It runs the probe, unless the kernel lists no interface but loopback. It ends 45 s after the
 * last beat.
 */
const MAIN = `trap exit TERM; file=$1 silent=0 links=; shift
while read name _; do case $name in *:*) links=$links\${name%:*}/;; esac; done </proc/net/dev
if [ "$links" = lo/ ] && command -v "$1"; then set -- echo closed; fi
"$@" >${VERDICT_IN_POD} || echo failed >${VERDICT_IN_POD}
while [ $silent -lt 15 ]; do
  sleep 3 & wait $!
  last=$beat; read beat <"$file"
  if [ "$beat" = "$last" ]; then silent=$((silent + 1)); else silent=0; fi
done`;

function beatFile(runDir: string): string {
  return join(guestDir(runDir), 'heartbeat');
}

/** It writes nothing for the node to log. */
export function mainCommand(runDir: string, canary: Canary | undefined): string[] {
  const probe = ['node', '--eval', PROBE, ...(canary ? [canary.address, String(canary.port)] : [])];
  const script = `exec >/dev/null 2>&1; ${quoteWords(heldLauncher(runDir))} &\n${MAIN}`;
  return ['/bin/sh', '-c', script, 'agor-sandbox', beatFile(runDir), ...probe];
}

/** Keeps the pod alive for as long as this process is. */
export function startBeating(runDir: string): void {
  setInterval(() => writeFile(beatFile(runDir), `${Date.now()}\n`).catch(passOver('the heartbeat')), BEAT_MS).unref();
}
