import { basename } from 'node:path';
import { isModelKey } from '../agents/tools.ts';
import { digest } from '../base/ids.ts';
import { contains, realPath } from '../base/paths.ts';
import { announcePorts, type PublishedPort } from '../model/apps.ts';
import { passOver } from '../protocol/debug.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Settings } from '../settings/settings.ts';
import { type Box, boxIds, readBoxes, updateBox } from './store/boxes.ts';

/* A branch's app is a box that runs one command, and lasts until that ends or the branch goes. */

const MOST_PORTS = 20;

/** No two live boxes have one label, so a folder has one app. */
export function appLabel(directory: string): string {
  return `app-${basename(directory).slice(0, 100)}-${digest(realPath(directory)).slice(0, 6)}`;
}

/** The folder's live app, or else its last. */
export function findApp(stateDir: string, directory: string): Box | undefined {
  const wanted = appLabel(directory);
  const among = (part: 'live' | 'ended') =>
    readBoxes(stateDir, boxIds(stateDir, part)).found.find(({ isApp, label }) => isApp && label === wanted);
  return among('live') ?? among('ended');
}

/** Every user's agent can change what an app runs, so it has no model's key, and no secret that is one user's. */
export function withoutKeys(settings: Settings): Settings {
  const isPersonal = (file: string) => settings.keyFolders?.some((folder) => contains(folder, file));
  const secret = settings.secret.filter(({ name, file }) => !isModelKey(name) && !isPersonal(file));
  return { ...settings, secret, usaiFor: [] };
}

/** Returns what to call when the app first listens at a port. One that is not published gets a free port of loopback. */
export function announcerOf(sandbox: Sandbox, { id }: Box, published: PublishedPort[]): (port: number) => void {
  const { stateDir, worktree = '' } = sandbox;
  const seen = new Set<number>();
  const ports: PublishedPort[] = [];
  const announce = async (port: number) => {
    const own = published.filter((each) => each.port === port);
    ports.push(...(own.length > 0 ? own : await sandbox.publish([{ hostPort: 0, port }])));
    await announcePorts(stateDir, worktree, ports);
    await updateBox(stateDir, id, () => ({ ports }));
  };
  return (port) => {
    if (seen.has(port) || seen.size >= MOST_PORTS) return;
    seen.add(port);
    announce(port).catch(passOver("an app's port"));
  };
}
