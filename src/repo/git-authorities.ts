import { expandPath } from '../base/paths.ts';
import type { ToolAuthority } from '../model/rules.ts';
import type { Workspace } from '../model/workspace.ts';
import { formatHostPort, isWebUrl, urlHostPort } from '../net/hosts.ts';
import { originAddress } from './git.ts';
import { allEntries, type HostGit, isInWorkspace } from './host-git.ts';

/** `http.URL.sslCAInfo` is for that URL's host, and `http.sslCAInfo` for the origin's. */
export function gitAuthorities(git: HostGit, workspace: Workspace | undefined, home: string): ToolAuthority[] {
  return [...new Map(allEntries(git))].flatMap(([key, named]) => {
    const match = /^http\.(?:(.+)\.)?sslcainfo$/.exec(key);
    if (!match) return [];
    const file = expandPath(named, home, workspace?.worktree ?? '/');
    if (isInWorkspace(file, workspace)) return [];
    const [, url] = match;
    const address = url ? isWebUrl(url) && urlHostPort(url) : git.remote && originAddress(git.remote);
    return { file, hosts: address ? [formatHostPort(address)] : [] };
  });
}
