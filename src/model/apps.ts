import { join } from 'node:path';
import * as z from 'zod/mini';
import { writeAtomic } from '../base/files.ts';
import { identify, isAlive } from '../base/processes.ts';
import { processSchema, tryReadJson } from '../base/record.ts';
import { withLock } from './lock.ts';

/* Where each branch's app listens. Its keeper writes that down, and the gates of the branch's other sandboxes read it. */

export const APPS_FILE = 'apps.json';

export const portSchema = z.object({ host_port: z.number(), port: z.number(), url: z.string() });

/** A port of a guest, and where the host has it. */
export type PublishedPort = z.infer<typeof portSchema>;

const appSchema = z.object({ worktree: z.string(), owner: processSchema, ports: z.array(portSchema) });
const fileSchema = z.object({ version: z.literal(1), apps: z.array(appSchema) });

/** The ports of a keeper that has ended may be anybody's by now. */
function liveApps(stateDir: string) {
  return (tryReadJson(join(stateDir, APPS_FILE), fileSchema)?.apps ?? []).filter(({ owner }) => isAlive(owner));
}

export function appPorts(stateDir: string, worktree: string | undefined): PublishedPort[] {
  return liveApps(stateDir).find((app) => app.worktree === worktree)?.ports ?? [];
}

/** They hold for as long as this process lives. */
export function announcePorts(stateDir: string, worktree: string, ports: PublishedPort[]): Promise<void> {
  return withLock(stateDir, 'apps', () => {
    const others = liveApps(stateDir).filter((app) => app.worktree !== worktree);
    const apps = [...others, { worktree, owner: identify(process.pid), ports }];
    writeAtomic(join(stateDir, APPS_FILE), JSON.stringify({ version: 1, apps }));
  });
}
