import { formatHostPort, isWebUrl, urlHostPort } from '../base/hosts.ts';
import { expandPath } from '../base/paths.ts';
import type { ToolAuthority } from '../gate/rules.ts';
import { originAddress } from '../workspace/git.ts';
import { allEntries, type HostGit, isInWorkspace } from '../workspace/host-git.ts';
import type { Workspace } from '../workspace/workspace.ts';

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
