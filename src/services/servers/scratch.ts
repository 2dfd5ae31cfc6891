import { spawn } from 'node:child_process';
import { mkdtempSync, realpathSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { inheritedEnv } from '../../base/host-env.ts';
import { passOver } from '../../protocol/debug.ts';

/** The shell exits at once, so that the part which waits is nobody's descendant and outlives a teardown's SIGKILL. */
const JANITOR = '{ trap "" TERM INT HUP; read _ <&3; "$@" || { sleep 1; "$@"; }; } &';

const janitors: Socket[] = [];

/** Has a command run once this process ends, however it ends. */
export function runAfterwards(argv: string[]): void {
  const { stdio } = spawn('/bin/sh', ['-c', JANITOR, 'agor-sandbox', ...argv], {
    cwd: '/',
    env: inheritedEnv(),
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'pipe'],
  });
  janitors.push((stdio[3] as Socket).on('error', passOver('the cleaner of scratch folders')).resume());
}

/** Runs those commands now, and waits for them. */
export async function cleanUp(): Promise<void> {
  const open = janitors.filter((pipe) => !pipe.closed);
  await Promise.all(open.map((pipe) => new Promise((resolve) => pipe.once('close', resolve).end())));
}

/** A private folder that goes with this process. `enter` is put before `rm`, if its files will have other owners. */
export function scratchFolder(parent: string, prefix: string, enter: string[] = []): string {
  const folder = realpathSync(mkdtempSync(join(parent, prefix)));
  runAfterwards([...enter, 'rm', '-rf', '--', folder]);
  return folder;
}
