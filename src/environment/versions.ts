import { basename, dirname, join } from 'node:path';
import * as toml from 'smol-toml';
import * as z from 'zod/mini';
import { decodeText, listDir, MIB, readText } from '../base/files.ts';
import { readGuestFile } from '../base/guest-files.ts';
import { parseJson, someText } from '../base/json.ts';
import { isDirectory, realPath, tryLstat } from '../base/paths.ts';

/* The version that each manager would choose on the host. A worktree can only choose among those that are mounted. */

export interface Places {
  /** The manager's folder. */
  root: string;
  home: string;
  worktree?: string;
}

export type Chooser = (places: Places) => string | undefined;

/** A task may have put a link, a pipe or a huge file there. */
function inProject({ worktree }: Places, name: string): string {
  const file = worktree && join(worktree, name);
  const bytes = file && (tryLstat(file)?.size ?? 0) <= MIB ? readGuestFile(file) : undefined;
  return bytes ? decodeText(bytes) : '';
}

function inHome({ home }: Places, name: string): string {
  return readText(join(home, name)) ?? '';
}

function inToolVersions(text: string, names: string[]): string | undefined {
  const lines = text.split(/[\r\n]/).map((line) => line.trim().split(/[\s#]+/));
  return lines.find(([name = '']) => names.includes(name))?.[1];
}

function inMiseFile(text: string, names: string[]): string | undefined {
  const version = z.union([
    z.string(),
    z.pipe(
      z.object({ version: z.string() }),
      z.transform((each) => each.version),
    ),
  ]);
  try {
    const { tools } = z.object({ tools: z.record(z.string(), z.unknown()) }).parse(toml.parse(text));
    return version.parse(names.flatMap((name) => tools[name] ?? [])[0]);
  } catch {
    // It does not name this tool, or mise could not read it either.
    return undefined;
  }
}

export function byAsdf(name: string): Chooser {
  return (places) =>
    inToolVersions(`${inProject(places, '.tool-versions')}\n${inHome(places, '.tool-versions')}`, [name]);
}

/** mise also knows each tool by asdf's name for it. */
export function byMise(...names: string[]): Chooser {
  return (places) =>
    [
      ...['mise.local.toml', '.mise.toml', 'mise.toml'].map((name) => inMiseFile(inProject(places, name), names)),
      inToolVersions(inProject(places, '.tool-versions'), names),
      inMiseFile(inHome(places, '.config/mise/config.toml'), names),
      inToolVersions(inHome(places, '.tool-versions'), names),
    ].find(Boolean);
}

/** An alias may name another, as `lts/*` does. */
export const byNvm: Chooser = ({ root }) => {
  let name = 'default';
  for (let hops = 0; hops < 8 && tryLstat(join(root, 'alias', name))?.isFile(); hops++) {
    name = readText(join(root, 'alias', name))?.trim() ?? '';
  }
  return name;
};

export const byFnm: Chooser = ({ root }) => basename(dirname(realPath(join(root, 'aliases', 'default'))));

export const byVolta: Chooser = (places) => {
  const pinned = z.object({ volta: z.object({ node: someText }) });
  const usual = z.object({ node: z.object({ runtime: someText }) });
  return (
    pinned.safeParse(parseJson(inProject(places, 'package.json'))).data?.volta.node ??
    usual.safeParse(parseJson(readText(join(places.root, 'tools/user/platform.json')) ?? '')).data?.node.runtime
  );
};

/** The folder that has this name, or the newest whose name starts with it, or else the newest of all. */
export function findVersion(folder: string, wanted = ''): string | undefined {
  const names = listDir(folder).filter((name) => isDirectory(join(folder, name)));
  const bare = (version: string) => `${version.replace(/^v/, '')}.`;
  const newestFirst = names
    .filter((name) => /\d/.test(name))
    .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
  return (
    names.find((name) => name === wanted) ??
    newestFirst.find((name) => bare(name).startsWith(bare(wanted))) ??
    newestFirst[0]
  );
}
