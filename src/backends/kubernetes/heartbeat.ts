import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { guestDir } from '../../sandbox/layout.ts';

/* A pod lives for as long as a file on the shared volume keeps changing. That needs no API server and no common clock. */

const BEAT_MS = 2000;

/** The pod's first process. It ends 45 s after the last beat, and it writes nothing for the node to log. */
const WAIT_FOR_SILENCE = `trap exit TERM; exec >/dev/null 2>&1; silent=0
while [ $silent -lt 15 ]; do
  sleep 3 & wait $!
  last=$beat; read beat <"$1"
  if [ "$beat" = "$last" ]; then silent=$((silent + 1)); else silent=0; fi
done`;

function beatFile(runDir: string): string {
  return join(guestDir(runDir), 'heartbeat');
}

export function mainCommand(runDir: string): string[] {
  return ['/bin/sh', '-c', WAIT_FOR_SILENCE, 'agor-sandbox', beatFile(runDir)];
}

/** Keeps the pod alive for as long as this process is. */
export function startBeating(runDir: string): void {
  setInterval(() => writeFile(beatFile(runDir), `${Date.now()}\n`).catch(() => {}), BEAT_MS).unref();
}
